"""The stacked denoising autoencoder (Vincent et al. 2010), as Velioğlu (2016) uses it on fMRI features."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from crossbrain.core.dense import ACTIVATIONS, Layer, through
from crossbrain.core.errors import InputError, check_choice, check_count
from crossbrain.core.recording import as_matrix
from crossbrain.core.resources import require_memory
from crossbrain.core.schedule import OPTIMISERS, Schedule, check_rate, check_share, usual_rate
from crossbrain.core.storable import Storable
from crossbrain.features.base import in_batches

Judge = Callable[[np.ndarray], float]


class _Trained(NamedTuple):
    error: float
    layer: Layer
    corruption: float
    curve: pd.DataFrame


class StackedAutoencoder(TransformerMixin, BaseEstimator, Storable):
    """Layers that are trained one at a time, each to rebuild the output of the last from a corrupted copy.

    Parameters
    ----------
    widths : the units of each layer. An entry that is a list holds candidates.
    corruption : the share of a layer's inputs that is masked: one number, or an entry for each layer, of which the
        last serves any further layers. An entry that is a list holds candidates.
    activation : "prelu", "relu", "tanh", "sigmoid" or "linear".
    principal : whether a narrow layer starts near its input's strongest axes, from where it learns sooner.
    optimiser : "adam", "adadelta", "momentum" or "sgd". By default `learning_rate` suits it and the layer.
    max_steps, patience : the most epochs of a layer, and how many may pass with no gain on the held-out rows.
    checkpoint : a folder from which an interrupted fit resumes.

    Attributes
    ----------
    layers_, corruption_ : the chosen layers, of which the first takes the raw features, and their corruption.
    curves_ : `layer`, `step`, the errors `training` and `held_out`, and whether the step was `kept`.
    search_ : `layer`, `width`, `corruption`, `error` and `chosen` of each candidate.
    """

    principal = False  # in those that were saved without it

    def __init__(
        self,
        widths: Sequence[int | Sequence[int]] = (256, 128),
        corruption: float | Sequence[float | Sequence[float]] = (0.3, 0.1),
        *,
        activation: str = "prelu",
        principal: bool = True,
        optimiser: str = "adam",
        learning_rate: float | None = None,
        batch_size: int = 128,
        max_steps: int = 20,
        patience: int = 3,
        device: str = "auto",
        precision: str = "auto",
        checkpoint: str | Path | None = None,
        random_state: int = 0,
    ) -> None:
        self.widths = widths
        self.corruption = corruption
        self.activation = activation
        self.principal = principal
        self.optimiser = optimiser
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.patience = patience
        self.device = device
        self.precision = precision
        self.checkpoint = checkpoint
        self.random_state = random_state

    def candidates(self) -> list[list[tuple[int, float]]]:
        """The widths and corruptions to try at each layer. It also checks the parameters."""
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("optimiser", self.optimiser, OPTIMISERS)
        check_rate(self.learning_rate)
        check_count("batch_size", self.batch_size)
        self._schedule(stops=False)
        widths, shares = _entries("widths", self.widths), _entries("corruption", self.corruption)
        shares += shares[-1:] * (len(widths) - len(shares))
        return [
            [(check_count("A width", width), check_share("corruption", share)) for width, share in product(*entries)]
            for entries in zip(widths, shares, strict=False)
        ]

    def fit(self, x: Any, y: Any = None, *, held_out: np.ndarray | None = None, judge: Judge | None = None) -> Self:
        """Train on samples × features.

        `held_out` marks the rows, of whole subjects, that only stop the training and choose between candidates.
        The choice is greedy, a layer at a time: by how well masked values of those rows are rebuilt, or by the
        loss that `judge` gives to the layer's output for all rows.
        """
        candidates, x = self.candidates(), as_matrix(x, "x")
        held_out = np.zeros(len(x), dtype=bool) if held_out is None else np.asarray(held_out)
        if held_out.dtype != bool or held_out.shape != (len(x),) or held_out.all():
            raise InputError(f"held_out must be True or False for each of the {len(x)} rows, and leave some to train.")
        if not (held_out.any() or judge) and max(map(len, candidates)) > 1:
            raise InputError("A search needs held-out subjects or runs. Give one width and corruption for each layer.")
        if not np.isfinite([x.min(), x.max()]).all():
            raise InputError("x holds NaN or infinity. Mend it.")
        for n_in, n_out in pairwise([x.shape[1], *(max(options)[0] for options in candidates)]):
            require_memory(32 * n_in * n_out, f"A layer of {n_in} × {n_out} weights", "Use narrower layers.")
        n_features, chosen, tried = x.shape[1], [], []
        for number, options in enumerate(candidates, 1):
            best = None
            for width, corruption in options:
                trained = self._train(x, held_out, width, corruption, judge if len(options) > 1 else None)
                tried.append((number, width, corruption, trained.error))
                best = trained if best is None or trained.error < best.error else best
            assert best is not None
            chosen.append(best._replace(curve=best.curve.assign(layer=number)))
            x = encoded([best.layer], x)
        self.n_features_in_ = n_features
        self.layers_, self.corruption_ = [best.layer for best in chosen], [best.corruption for best in chosen]
        self.curves_ = pd.concat([best.curve for best in chosen], ignore_index=True)
        self.search_ = pd.DataFrame(tried, columns=["layer", "width", "corruption", "error"])
        self.search_["chosen"] = self.search_.index.isin(self.search_.groupby("layer")["error"].idxmin())
        return self

    def transform(self, x: Any, layer: int | None = None) -> np.ndarray:
        """The output of layer 1, 2, …; by default, of the top one."""
        if not hasattr(self, "layers_"):
            raise InputError("This autoencoder is not fitted yet. Call fit first.")
        if layer is not None and check_count("layer", layer) > len(self.layers_):
            raise InputError(f"layer must be from 1 to {len(self.layers_)}, got {layer}.")
        if (x := as_matrix(x, "x")).shape[1] != self.n_features_in_:
            raise InputError(f"Expected samples × {self.n_features_in_} features, got shape {x.shape}.")
        return encoded(self.layers_[:layer], x)

    def _schedule(self, stops: bool) -> Schedule:
        names = "max_steps", "patience", "device", "precision", "random_state", "checkpoint"
        settings = {name: getattr(self, name) for name in names}
        return Schedule(stopping="held_out" if stops else "never", annealed=self.optimiser != "adadelta", **settings)

    def _train(self, x: np.ndarray, held_out: np.ndarray, width: int, share: float, judge: Judge | None) -> _Trained:
        from crossbrain.core.optimisers import Optimiser
        from crossbrain.core.training import train
        from crossbrain.features.autoencoder_network import Denoiser

        schedule = self._schedule(stops=bool(held_out.any()))
        learner = Denoiser(x, held_out, width, share, self.activation, self.principal, self.batch_size, schedule)
        rate = self.learning_rate or usual_rate(self.optimiser, min(0.01, 0.1 / x.shape[1] ** 0.5))
        history = train(learner, Optimiser([(learner, rate)], self.optimiser), schedule)
        layer, kept = learner.layer(), history.curve.iloc[history.kept_step]
        error = judge(encoded([layer], x)) if judge else kept.get("held_out", kept["training"])
        return _Trained(float(error), layer, share, history.table(layer=0))


def encoded(layers: Sequence[Layer], x: np.ndarray) -> np.ndarray:
    """`through`, a batch of rows at a time."""
    return in_batches(lambda rows: through(layers, rows), x.__getitem__, len(x), size=512) if layers else x


def _entries(what: str, value: Any) -> list[list[Any]]:
    """A number, or a list of numbers and lists, as a list of lists."""

    def listed(entry: Any) -> list[Any]:
        return list(entry) if isinstance(entry, list | tuple | range | np.ndarray) else [entry]

    entries = [listed(entry) for entry in listed(value)]
    if not entries or not all(entries):
        raise InputError(f"{what} must hold a number, or a list of candidates, for each layer; got {value!r}.")
    return entries
