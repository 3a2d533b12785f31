"""The networks that read a window's time series: temporal convolutions, and a recurrent network."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from crossbrain.core.errors import InputError, check_count
from crossbrain.core.linalg import Array, beside
from crossbrain.core.schedule import Schedule
from crossbrain.core.storable import Storable
from crossbrain.decode.networks.base import Examples, Network, Trained
from crossbrain.decode.networks.resolution import Resolution
from crossbrain.features.base import WindowFeatures


class Series(WindowFeatures):
    """The window itself, scan after scan."""

    pairwise = False

    def compute(self, windows: Array) -> Array:
        return array_namespace(windows).reshape(windows, (windows.shape[0], -1))

    def describe(self) -> str:
        return "the time series"


class SequenceNetwork(Network):
    """Whitens each scan, passes the series through `depth` layers of `width` units, and averages over time.

    Parameters
    ----------
    input_dropout, dropout : the share of a window's columns, and of a layer's units, that training drops.
    mixing : the largest share of a training window, and of its label, that is taken from another window.
    learning_rate, decay : AdamW's. The rate, 0.015 by default, falls along a cosine.
    batch_size : windows in an update; by default from 16 to 256, by their length.
    max_steps, patience : a step draws about as many scans as there are. Training stops after `max_steps`, or after
        `patience` steps with no gain on held-out subjects.
    precision : "auto", "float32" or "bfloat16".
    """

    reads_series = True
    title: ClassVar[str]

    def __init__(
        self,
        width: int = 64,
        depth: int = 3,
        *,
        input_dropout: float = 0.25,
        dropout: float = 0.1,
        mixing: float = 0.5,
        learning_rate: float | None = None,
        decay: float = 0.2,
        batch_size: int | None = None,
        max_steps: int = 80,
        patience: int = 40,
        precision: str = "auto",
    ) -> None:
        self.width = width
        self.depth = depth
        self.input_dropout = input_dropout
        self.dropout = dropout
        self.mixing = mixing
        self.learning_rate = learning_rate
        self.decay = decay
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.patience = patience
        self.precision = precision

    def check(self) -> None:
        super().check()
        check_count("width", self.width)
        check_count("depth", self.depth)

    def features_for(self, given: WindowFeatures | None) -> WindowFeatures:
        if given is not None and not isinstance(given, Series):
            raise InputError(
                f"{type(self).__name__.lower()} reads the time series themselves, so it takes no features. "
                "Leave the features to auto, or choose mlp or sdae."
            )
        return Series()

    def train(self, examples: Examples, schedule: Schedule) -> Trained:
        from crossbrain.decode.networks.sequence_training import train_sequence

        resolution, means = Resolution.fit(examples)
        weights, history = train_sequence(self, replace(examples, x=means), resolution, schedule)
        return Trained(SequenceNet(self, resolution, weights), history.table(stage="training"), history.kept_step)


class TCN(SequenceNetwork):
    __doc__ = f"Residual temporal convolutions whose dilation doubles with each layer.\n\n{SequenceNetwork.__doc__}"
    title = "a temporal convolutional network"


class RNN(SequenceNetwork):
    __doc__ = f"Gated recurrent units (Cho et al. 2014).\n\n{SequenceNetwork.__doc__}"
    title = "a recurrent network"


@dataclass(frozen=True, eq=False)
class SequenceNet(Storable):
    """A trained `network`."""

    network: SequenceNetwork
    resolution: Resolution
    weights: dict[str, np.ndarray]

    def describe(self) -> str:
        means = f", on means of {self.resolution.span} scans" * (self.resolution.span > 1)
        return f"{self.network.title} ({self.network.depth} × {self.network.width} units{means})"

    def __call__(self, x: Array) -> Array:
        return beside(self._outputs(x)[-1], x)

    def hidden(self, x: np.ndarray) -> list[np.ndarray]:
        return [output.transpose(0, 1).numpy() for output in self._outputs(x)[:-1]]

    def _outputs(self, x: Array) -> list[Array]:
        from crossbrain.decode.networks.sequence_layers import run_trained

        return run_trained(self, x)
