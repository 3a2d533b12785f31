"""Deep Hyperalignment (Yousefnezhad and Zhang 2017): ridge CCA on the outputs of a network for each subject."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from crossbrain.align import checks
from crossbrain.align.incremental import KEPT_RANK, incremental_template, truncated_whitener
from crossbrain.align.kernels import reciprocal, ridge
from crossbrain.align.maps import LinearMap
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import COPIES, each
from crossbrain.align.trained import FEWEST_ROWS, Outcome, TrainedAligner, known_rows
from crossbrain.align.weighted_cca import WeightedCCA
from crossbrain.core.errors import InputError, check_choice, check_count, check_number
from crossbrain.core.linalg import mean_eigenvalue
from crossbrain.core.resources import require_memory
from crossbrain.core.shelf import shelved
from crossbrain.core.storable import Storable

ACTIVATIONS = ("gelu", "relu", "sigmoid", "silu", "tanh")


@dataclass(frozen=True, eq=False)
class SubjectNetwork(Storable):
    """A trained network. Its last layer, less `mean` and times `gain`, is centred and as strong as the columns."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activation: str
    skip: bool
    mean: np.ndarray | float = 0.0
    gain: float = 1.0

    def features(self, rows: np.ndarray) -> np.ndarray:
        from crossbrain.align.deep_network import last_layer

        hidden = (last_layer(rows, self.weights, self.biases, self.activation) - self.mean) * self.gain
        return np.hstack([rows, hidden]) if self.skip else hidden


@dataclass(frozen=True, eq=False)
class DeepMap(Storable):
    """`readout` leads from the network's features, or from the columns if there is none, and back to the columns."""

    network: SubjectNetwork | None
    readout: LinearMap

    def forward(self, rows: np.ndarray) -> np.ndarray:
        return self.readout.forward(rows if self.network is None else self.network.features(rows))

    def backward(self, shared: np.ndarray) -> np.ndarray:
        return self.readout.backward(shared)


@dataclass(frozen=True, eq=False)
class DeepTemplate(Storable):
    """`guide` is the template that columns are weighted by."""

    rows: np.ndarray
    taper: np.ndarray
    guide: np.ndarray | None
    outcome: Outcome | None = None

    @property
    def is_deep(self) -> bool:
        return self.outcome is not None and not self.outcome.in_vain


class DeepHyperalignment(TrainedAligner):
    """Minimises Σ ‖G − f(X) R‖² + ε ‖R‖² over a template G, and a network f and a map R for each subject.

    - `layers` are the widths of each network's layers. With none, f is the identity.
    - `skip` puts the columns beside the last layer. Then the networks are kept only if they clearly beat the linear
      solution on held-out calibration rows.
    - `penalty` is ε over the mean squared singular value of f(X), and `rank` the m of its rank-m SVD.
    - `weighted` weights the components, and the rows and columns of linear maps, as `WeightedCCA` does. With
      neither it nor layers, this is `RidgeCCA`.
    - `n_components` is by default 40 with it and 20 without, or as many as the data allow.
    - A step solves for G and R, then runs `epochs_per_step` passes of Adam over the rows.
    - `stopping` is `"held_out"`; `"rising"`, the published rule, under which all rows are trained on; or `"never"`.
    - `checkpoint` is a folder, from which a fit of the same data and settings resumes.

    A new subject trains only its own network and map, against the frozen template.
    """

    title = "Deep hyperalignment"

    def __init__(
        self,
        n_components: int | None = None,
        layers: Sequence[int] = (64, 64),
        activation: str = "gelu",
        skip: bool = True,
        penalty: float = 0.5,
        rank: int | None = None,
        weighted: bool = True,
        dropout: float = 0.1,
        learning_rate: float = 0.005,
        batch_size: int = 128,
        epochs_per_step: int = 3,
        max_steps: int = 60,
        patience: int = 4,
        stopping: str = "held_out",
        chunk: int = 12,
        device: str = "auto",
        precision: str = "auto",
        checkpoint: str | Path | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_components = n_components
        self.layers = layers
        self.activation = activation
        self.skip = skip
        self.penalty = penalty
        self.rank = rank
        self.weighted = weighted
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs_per_step = epochs_per_step
        self.max_steps = max_steps
        self.patience = patience
        self.stopping = stopping
        self.chunk = chunk
        self.device = device
        self.precision = precision
        self.checkpoint = checkpoint
        self.random_state = random_state

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        self.check_training()
        check_choice("activation", self.activation, ACTIVATIONS)
        if not isinstance(self.layers, list | tuple):
            raise InputError(f"layers must list the width of each layer, such as (64, 64), got {self.layers!r}.")
        sizes = [check_count("Each width in layers", size) for size in self.layers]
        check_count("epochs_per_step", self.epochs_per_step)
        check_number("penalty", self.penalty, 0, above=True)
        checks.check_components(self.n_components, n_rows, widths)
        for cause, limit in self._limits().items():
            if check_count(cause, limit) < (self.n_components or 0):
                raise InputError(f"n_components is {self.n_components}, but {cause} is {limit}. Change one of them.")
        inputs, n_trained = min(max(widths), 3 * n_rows // 2), min(len(widths), self.chunk) * bool(sizes)
        features, weights = inputs + max(sizes, default=0), np.dot([inputs, *sizes][:-1], np.array(sizes, float))
        training = n_trained * (6 * n_rows * features + 3 * features**2 + 6 * weights + n_rows * sum(sizes))
        side = min(n_rows, 3 * KEPT_RANK + features)
        remedy = "Lower chunk or the widths of the layers, or calibrate on fewer rows."
        require_memory(
            4 * (training + 4 * n_rows * side + 2 * COPIES * n_rows * max(widths)),
            f"{self.title} of {n_rows:,} rows",
            remedy,
        )

    def describe_template(self, template: DeepTemplate) -> str:
        if (outcome := template.outcome) and template.is_deep:
            return f"{self.title} (layers of {'-'.join(map(str, self.layers))}, from step {outcome.kept_step})"
        if outcome:
            return f"{self.title} (linear, as the networks did not clearly beat that on held-out calibration rows)"
        return f"{self.title} (linear{', as there are too few rows to train networks' * bool(self.layers)})"

    def fit_group(self, group: Sequence[Responses]) -> tuple[DeepTemplate, list[DeepMap]]:
        k = min(self.n_components or (40 if self.weighted else 20), group[0].n_rows - 1, *self._limits().values())
        narrowest = min(responses.width for responses in group)
        k = min(k, narrowest + (self.layers[-1] if self.layers else 0))
        first, *others = self.chunks(group)
        networks: list[SubjectNetwork | None] = [None] * len(group)
        trained, outcome = self._train([group[i] for i in first], k, None)
        if outcome and not outcome.in_vain:
            goal = self._template([group[i] for i in first], trained, k).rows if others else None
            for chunk in others:
                trained += self._train([group[i] for i in chunk], k, goal)[0]
            networks = [trained[i] for i in np.argsort(np.concatenate([first, *others]))]
        else:
            k = min(k, narrowest)
        template = replace(self._template(group, networks, k), outcome=outcome)
        return template, each(lambda i: self._map(group[i], networks[i], template), group, 2 * COPIES)

    def fit_map(self, responses: Responses, template: DeepTemplate) -> DeepMap:
        if not template.is_deep:
            return self._map(responses, None, template)
        return self._map(responses, self._train([responses], template.rows.shape[1], template.rows)[0][0], template)

    def _limits(self) -> dict[str, int]:
        limits = {} if self.rank is None else {"rank": self.rank}
        return limits | ({"the last layer's width": self.layers[-1]} if self.layers and not self.skip else {})

    def _train(
        self, group: Sequence[Responses], k: int, goal: np.ndarray | None
    ) -> tuple[list[SubjectNetwork | None], Outcome | None]:
        """The subjects' networks, where they are kept. They make their own template without a `goal`."""
        rows = self.split_rows(known_rows(group, goal))
        if rows is None and self.layers and not self.skip:
            raise InputError(
                f"With skip=False, {self.title.lower()} needs at least {FEWEST_ROWS} shared calibration rows, to hold "
                'some out and stop on them. Set skip=True or stopping="rising".'
            )
        if rows is None or not self.layers:
            return [None] * len(group), None
        from crossbrain.align.deep_network import SubjectNetworks, column_size

        group = [replace(responses) for responses in group]  # what they cache then goes with the chunk
        build = partial(SubjectNetworks, self, group, rows, k, goal)
        learner, outcome = self.trained(build, "linear" if goal is None and self.skip else None)
        if outcome.in_vain:
            return [None] * len(group), outcome
        networks: list[SubjectNetwork | None] = []
        for index, responses in enumerate(group):
            weights, biases = ([responses.like(a) for a in part] for part in learner.arrays_of(index))
            weights[0] = responses.expand(weights[0] / column_size(responses))
            network = SubjectNetwork(weights, biases, self.activation, False)
            hidden = network.features(responses.values[responses.present])
            gain = column_size(responses) / (float(hidden.var(axis=0).mean()) ** 0.5 or 1)
            networks.append(shelved(replace(network, skip=bool(self.skip), mean=hidden.mean(axis=0), gain=gain)))
        return networks, outcome

    def _template(self, group: Sequence[Responses], networks: Sequence[SubjectNetwork | None], k: int) -> DeepTemplate:
        def whitened(guide: np.ndarray | None) -> Iterator[np.ndarray]:
            for responses, network in zip(group, networks, strict=True):
                weighted, _, root = self._factored(_features(responses, network), guide, linear)
                yield weighted.compact @ root

        counts, linear = sum(responses.mask for responses in group), self.weighted and not any(networks)
        guide = incremental_template(whitened(None), counts, k)[0] if linear else None
        return DeepTemplate(*incremental_template(whitened(guide), counts, k), guide)

    def _factored(
        self, features: Responses, guide: np.ndarray | None, level_rows: bool
    ) -> tuple[Responses, np.ndarray, np.ndarray]:
        """The weighted features, the weights of their columns, and their whitener."""
        weighted, weights, _ = WeightedCCA(level_rows=level_rows, column_weights="signal").weigh(features, guide)
        return weighted, weights, truncated_whitener(weighted.compact, self.penalty * weighted.power, self.rank)

    def _map(self, responses: Responses, network: SubjectNetwork | None, template: DeepTemplate) -> DeepMap:
        features = _features(responses, network)
        weighted, column_weights, root = self._factored(features, template.guide, template.guide is not None)
        weights = weighted.expand(root @ (root.T @ (weighted.compact.T @ template.rows))) * column_weights[:, None]
        mapped, taper = features.values @ weights, template.taper if self.weighted else np.ones_like(template.taper)
        gain = reciprocal(mapped[responses.present].var(axis=0)) ** 0.5 if self.weighted else taper
        mapped *= gain
        patterns = ridge(mapped, replace(responses).values, 1e-4 * mean_eigenvalue(mapped.T @ mapped)).T
        return DeepMap(network, LinearMap(weights * gain * taper, patterns * reciprocal(taper)))


def _features(responses: Responses, network: SubjectNetwork | None) -> Responses:
    """f(X), made anew for each use so that memory does not grow with the subjects."""
    responses = replace(responses)
    if network is None:
        return responses
    return Responses(responses.mask * network.features(responses.values), responses.present)
