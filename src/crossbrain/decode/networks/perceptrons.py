"""The fully connected classifiers of Velioğlu (2016), with and without pretraining."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from crossbrain.core.dense import ACTIVATIONS, Layer, through
from crossbrain.core.errors import InputError, check_choice, check_count, check_number
from crossbrain.core.linalg import Array
from crossbrain.core.schedule import OPTIMISERS, Schedule
from crossbrain.core.storable import Storable
from crossbrain.decode.networks.base import Examples, Network, Trained
from crossbrain.decode.networks.crops import spread
from crossbrain.decode.networks.probe import ridge_loss
from crossbrain.decode.networks.scaling import Scaling
from crossbrain.features.activity import Activity
from crossbrain.features.autoencoder import StackedAutoencoder
from crossbrain.features.base import WindowFeatures

_USUAL_WEIGHTS = 2**21  # at most, in the first layer
_MOST_PRETRAINED_VALUES = 2**25

# The thesis gives both penalties as 0.1, at a scale that it does not state. They are read here as added to the loss
# summed over its 130,000 training windows, rounded.
_THESIS = {
    "activation": "prelu",
    "optimiser": "adadelta",
    "input_dropout": 0.9,
    "dropout": 0.1,
    "mixing": 0.0,
    "whiten": False,
    "l1": 1e-6,
    "l2": 1e-6,
    "decay": 0.0,
    "batch_size": 128,
    "max_steps": 200,
    "patience": 20,
}
PRESETS: dict[str, dict[str, Any]] = {
    "thesis-correlation": _THESIS | {"widths": (3000, 2000, 1000)},
    "thesis-mesh": _THESIS | {"widths": (400, 300, 200, 100)},
    "thesis-activity": _THESIS | {"widths": (500, 500), "input_dropout": 0.1},
}


class MLP(Network):
    """Blocks of dropout → linear → batch norm → activation, and a softmax.

    Parameters
    ----------
    widths : the units of each hidden layer; by default 256 and 128, and fewer on over 8,192 features.
    start : trained `Layer`s to begin from, which take the raw features. `widths` are then added on top of them.
    start_rate : the share of the learning rate that pretrained layers take. With few labels, keep it small.
    activation : "prelu", "relu", "tanh", "sigmoid" or "linear".
    optimiser : "adam", "adadelta", "momentum" or "sgd". By default `learning_rate` suits it. The rate falls along
        a cosine, except for Adadelta.
    input_dropout, dropout : the share of the features, and of the hidden units, that training drops. By default the
        first grows with the number of features, up to the thesis's 0.9.
    mixing : the largest share of a training sample, and of its label, that is taken from another sample.
    whiten : whether to decorrelate correlations, and any features that are few beside the samples, for training.
    l1, l2 : the penalties l1 ‖W‖₁ + l2 ‖W‖² / 2, added to the mean loss of a batch.
    decay : weight decay, as in AdamW.
    batch_size : samples in an update; by default up to 256.
    max_steps, patience : a step is an epoch, held between 8 and 100 updates. Training stops after `max_steps`, or
        after `patience` steps with no gain on held-out subjects.
    precision : "auto", "float32" or "bfloat16".
    """

    def __init__(
        self,
        widths: Sequence[Any] | None = None,
        *,
        start: Sequence[Layer] = (),
        start_rate: float = 1.0,
        activation: str = "prelu",
        optimiser: str = "adam",
        learning_rate: float | None = None,
        input_dropout: float | None = None,
        dropout: float = 0.3,
        mixing: float = 0.5,
        whiten: bool = True,
        batch_norm: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        decay: float = 0.2,
        batch_size: int | None = None,
        max_steps: int = 30,
        patience: int = 12,
        precision: str = "auto",
    ) -> None:
        self.widths = widths
        self.start = start
        self.start_rate = start_rate
        self.activation = activation
        self.optimiser = optimiser
        self.learning_rate = learning_rate
        self.input_dropout = input_dropout
        self.dropout = dropout
        self.mixing = mixing
        self.whiten = whiten
        self.batch_norm = batch_norm
        self.l1 = l1
        self.l2 = l2
        self.decay = decay
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.patience = patience
        self.precision = precision

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """The thesis's settings: "thesis-correlation", "thesis-mesh" or "thesis-activity"."""
        check_choice("preset", name, PRESETS)
        return cls(**PRESETS[name] | changes)

    def check(self) -> None:
        super().check()
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("optimiser", self.optimiser, OPTIMISERS)
        check_number("start_rate", self.start_rate, 0)
        check_number("l1", self.l1, 0)
        check_number("l2", self.l2, 0)
        if not isinstance(self.start, list | tuple) or not all(isinstance(layer, Layer) for layer in self.start):
            raise InputError("start must be a list of layers, such as the layers_ of a fitted StackedAutoencoder.")
        if not isinstance(widths := self.new_widths(1), list | tuple) or not (widths or self.start):
            raise InputError(f"widths must list the units of each hidden layer, as (256, 128); got {self.widths!r}.")
        self._check_widths(widths)

    def new_widths(self, n_features: int) -> Sequence[Any]:
        """The widths of the hidden layers that `start` does not give."""
        if self.widths is not None or self.start:
            return () if self.widths is None else self.widths
        first = next((width for width in (256, 128, 64) if width * n_features <= _USUAL_WEIGHTS), 32)
        return first, first // 2

    def schedule(self, seed: int, device: str) -> Schedule:
        return replace(super().schedule(seed, device), annealed=self.optimiser != "adadelta")

    def features_for(self, given: WindowFeatures | None) -> WindowFeatures:
        return Activity() if given is None else clone(given)

    def scaling(self, features: WindowFeatures, typical: np.ndarray) -> Scaling:
        if self.start and (expected := len(self.start[0].weights)) != typical.shape[1]:
            raise InputError(
                f"The first layer of start takes {expected} features, but there are {typical.shape[1]}. "
                "Use the features and the columns that it was trained on."
            )
        return Scaling.fit(features, typical, self.whiten and not self.start)

    def train(self, examples: Examples, schedule: Schedule) -> Trained:
        assert examples.scaling is not None
        start = [examples.scaling.on_scaled(self.start[0]), *self.start[1:]] if self.start else []
        return self._fine_tune(examples, schedule, start, self.new_widths(examples.x.shape[1]))

    def _check_widths(self, widths: Sequence[Any]) -> None:
        for width in widths:
            check_count("A width", width)

    def _fine_tune(
        self, examples: Examples, schedule: Schedule, start: Sequence[Layer], widths: Sequence[int]
    ) -> Trained:
        from crossbrain.decode.networks.perceptron_training import train_perceptron

        assert examples.scaling is not None
        (first, *rest), history = train_perceptron(self, examples, schedule, start, widths)
        net = Perceptron([examples.scaling.on_raw(first), *rest], bool(start))
        return Trained(net, history.table(stage="training"), history.kept_step)


class SDAE(MLP):
    """An `MLP` whose hidden layers are first trained as a stacked denoising autoencoder, on the training samples.

    Parameters
    ----------
    widths, corruption : as in `StackedAutoencoder`. Candidates are chosen greedily, by how well ridge decodes the
        held-out subjects from the layer's output.
    pretraining_steps : the most epochs of each layer's autoencoder.

    The others are those of `MLP`.
    """

    def __init__(
        self,
        widths: Sequence[Any] | None = None,
        *,
        corruption: Any = (0.3, 0.1),
        pretraining_steps: int = 2,
        start_rate: float = 1.0,
        activation: str = "prelu",
        optimiser: str = "adam",
        learning_rate: float | None = None,
        input_dropout: float | None = None,
        dropout: float = 0.3,
        mixing: float = 0.5,
        whiten: bool = True,
        batch_norm: bool = True,
        l1: float = 0.0,
        l2: float = 0.0,
        decay: float = 0.2,
        batch_size: int | None = None,
        max_steps: int = 30,
        patience: int = 12,
        precision: str = "auto",
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in MLP._get_param_names() if name != "start"})
        self.corruption = corruption
        self.pretraining_steps = pretraining_steps

    def train(self, examples: Examples, schedule: Schedule) -> Trained:
        most = min(int(examples.n_per_step), max(1000, _MOST_PRETRAINED_VALUES // max(examples.x.shape[1], 2048)))
        train, held_out = spread(examples.train, most), spread(examples.held_out, max(256, most // 4))
        chosen = np.r_[train, held_out]
        y, is_held_out = examples.y[chosen], np.arange(len(chosen)) >= len(train)

        def judge(codes: np.ndarray) -> float:
            split = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
            return ridge_loss(codes, y, [split], examples.n_independent)

        stack = self._autoencoder(self.new_widths(examples.x.shape[1]), schedule).fit(
            examples.x[chosen], held_out=is_held_out, judge=judge if len(held_out) else None
        )
        trained = self._fine_tune(examples, schedule, stack.layers_, ())
        curves = stack.curves_.assign(stage="pretraining layer " + stack.curves_["layer"].astype(str))
        curves = pd.concat([curves[trained.curves.columns], trained.curves], ignore_index=True)
        chosen = {"widths": [layer.width for layer in stack.layers_], "corruption": stack.corruption_}
        return trained._replace(curves=curves, settled=clone(self).set_params(**chosen))

    def _check_widths(self, widths: Sequence[Any]) -> None:
        check_count("pretraining_steps", self.pretraining_steps)
        self._autoencoder(widths, Schedule()).candidates()

    def _autoencoder(self, widths: Sequence[Any], schedule: Schedule) -> StackedAutoencoder:
        return StackedAutoencoder(
            widths,
            self.corruption,
            activation=self.activation,
            principal=False,  # what varies most is seldom what tells the classes apart
            optimiser=self.optimiser,
            max_steps=self.pretraining_steps,
            **{name: getattr(schedule, name) for name in ("device", "precision", "checkpoint", "random_state")},
        )


@dataclass(frozen=True, eq=False)
class Perceptron(Storable):
    """Trained layers, with the scaling of the features and the batch norm folded in. The last gives the logits."""

    layers: list[Layer]
    pretrained: bool

    def describe(self) -> str:
        widths = "-".join(str(layer.width) for layer in self.layers[:-1])
        return f"a {'pretrained and fine-tuned' if self.pretrained else 'fully connected'} network ({widths} units)"

    def __call__(self, x: Array) -> Array:
        return through(self.layers, x)

    def hidden(self, x: np.ndarray) -> list[np.ndarray]:
        return list(accumulate(self.layers[:-1], lambda values, layer: layer(values), initial=x))[1:]
