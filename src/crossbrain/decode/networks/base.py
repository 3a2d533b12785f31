"""What all networks share: their parameters of training, and what they are given to train on."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from crossbrain.core.errors import check_count, check_number
from crossbrain.core.linalg import Array
from crossbrain.core.resources import current
from crossbrain.core.schedule import Schedule, check_rate, check_share
from crossbrain.core.storable import Storable
from crossbrain.decode.networks.scaling import Scaling
from crossbrain.features.base import WindowFeatures


class Net(Protocol):
    """A trained network, as a `Storable`."""

    def __call__(self, x: Array) -> Array:
        """The logits of samples × features, in the library that they came in."""

    def hidden(self, x: np.ndarray) -> list[np.ndarray]:
        """The outputs of each hidden layer."""

    def describe(self) -> str: ...


class Trained(NamedTuple):
    """`settled` has the settings that a search chose, if there was one."""

    net: Net
    curves: pd.DataFrame
    kept_step: int
    settled: "Network | None" = None


@dataclass(frozen=True, eq=False)
class Examples:
    """Example i has the class `y[i]`, and is row `row[i]` of `x`, or the window of `width` rows that starts there.

    `train` and `held_out` number examples. A step of training draws `n_per_step`. The held-out ones are worth
    `n_independent` that do not overlap. If `x` holds features, they have been through `scaling`.
    """

    x: np.ndarray
    row: np.ndarray
    width: int
    y: np.ndarray
    n_classes: int
    train: np.ndarray
    held_out: np.ndarray
    n_per_step: float
    n_independent: float
    scaling: Scaling | None = None

    def rows_in(self, chosen: np.ndarray, span: int = 1) -> np.ndarray:
        """The rows of `x` at which a stretch of `span` starts that lies within one of these examples."""
        first, size = self.row[chosen], len(self.x) + 1
        changes = np.bincount(first, minlength=size) - np.bincount(first + self.width - span + 1, minlength=size)
        return np.flatnonzero(np.cumsum(changes))


class Network(BaseEstimator, Storable):
    """The parameters of a network. It is trained by passing it to `Decoder(classifier=...)`."""

    reads_series: ClassVar[bool] = False

    input_dropout: float | None
    dropout: float
    mixing: float
    learning_rate: float | None
    decay: float
    batch_size: int | None
    max_steps: int
    patience: int
    precision: str

    def check(self) -> None:
        check_share("dropout", self.dropout)
        check_share("mixing", self.mixing)
        if self.input_dropout is not None:
            check_share("input_dropout", self.input_dropout)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, 2)
        check_rate(self.learning_rate)
        check_number("decay", self.decay, 0)
        check_count("max_steps", self.max_steps)
        self.schedule(0, "auto")

    def schedule(self, seed: int, device: str) -> Schedule:
        settings = {name: getattr(self, name) for name in ("max_steps", "patience", "precision")}
        return Schedule(device=device, random_state=seed, checkpoint=current().resume, annealed=True, **settings)

    def features_for(self, given: Any) -> WindowFeatures:
        """What the network is to read, unfitted."""
        raise NotImplementedError

    def scaling(self, features: WindowFeatures, typical: np.ndarray) -> Scaling:
        """For a network that reads features: their scaling, from typical rows."""
        raise NotImplementedError

    def train(self, examples: Examples, schedule: Schedule) -> Trained:
        raise NotImplementedError
