"""Trained fully connected layers. They hold plain arrays, and run on NumPy or, with gradients, on PyTorch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from crossbrain.core.linalg import Array, beside
from crossbrain.core.storable import Storable

ACTIVATIONS = ("prelu", "relu", "tanh", "sigmoid", "linear")


@dataclass(frozen=True, eq=False)
class Layer(Storable):
    """activation(x @ weights + bias). `slope` is PReLU's below zero."""

    weights: np.ndarray
    bias: np.ndarray
    activation: str = "linear"
    slope: float = 0.0

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def __call__(self, x: Array) -> Array:
        xp = array_namespace(x)
        sums = x @ beside(self.weights, x) + beside(self.bias, x)
        match self.activation:
            case "linear":
                return sums
            case "tanh":
                return xp.tanh(sums)
            case "sigmoid":
                return (1 + xp.tanh(sums / 2)) / 2  # exp would overflow
        return xp.where(sums > 0, sums, self.slope * sums)

    def after(self, centre: np.ndarray, scale: float) -> "Layer":
        """The layer that does to x what this one does to (x − centre) · scale."""
        weights = np.ascontiguousarray(scale * self.weights, dtype=np.float32)
        return replace(self, weights=weights, bias=(self.bias - centre.astype(float) @ weights).astype(np.float32))


def through(layers: Iterable[Layer], x: Array) -> Array:
    for layer in layers:
        x = layer(x)
    return x


def centre_and_scale(x: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of each feature, and the one factor that brings their mean variance to 1."""
    centre = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = x - centre
    variance = float(np.vecdot(centred, centred).sum(dtype=np.float64)) / x.size
    return centre, variance**-0.5 if variance > 0 else 1.0
