"""Centring, whitening and scaling a network's features. All three are linear, and end up inside its first layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crossbrain.core.dense import Layer, centre_and_scale
from crossbrain.core.linalg import matrix_function
from crossbrain.decode.networks.crops import spread
from crossbrain.features.base import WindowFeatures, batches, in_batches, take_entries
from crossbrain.features.correlation import Correlation, upper_triangle

_SHRINKAGE = 0.1  # of the mean eigenvalue
_ROWS_FOR_EACH_FEATURE = 8  # with fewer, a covariance of the features is mostly noise
_ROWS_FOR_SCALE = 128

Symmetric = Callable[[np.ndarray], np.ndarray]  # multiplies rows by a symmetric matrix


@dataclass(frozen=True, eq=False)
class Scaling:
    """whiten(x − centre) · scale, which has a mean variance of 1."""

    centre: np.ndarray
    whiten: Symmetric
    scale: float

    @classmethod
    def fit(cls, features: WindowFeatures, typical: np.ndarray, whitened: bool) -> "Scaling":
        centre = typical.mean(axis=0)
        whiten: Symmetric = np.asarray
        if whitened and isinstance(features, Correlation):
            n_columns = features.window_shape_[1]
            usual = _matrices(centre[None] * _reliability(typical), n_columns)[0] + np.eye(n_columns)
            whiten = partial(_between, _inverse_root(usual))
        elif whitened and len(typical) >= _ROWS_FOR_EACH_FEATURE * len(centre):
            centred = typical - centre
            whiten = _inverse_root(centred.T @ centred).__rmatmul__
        return cls(centre, whiten, centre_and_scale(whiten(spread(typical, _ROWS_FOR_SCALE) - centre))[1])

    def apply_in_place(self, x: np.ndarray) -> None:
        for rows in batches(len(x), x.shape[1]):
            x[rows] = self.whiten(x[rows] - self.centre) * self.scale

    def on_raw(self, layer: Layer) -> Layer:
        """The layer that does to raw features what this one does to scaled ones."""
        return replace(layer, weights=self.whiten(layer.weights.T).T).after(self.centre, self.scale)

    def on_scaled(self, layer: Layer) -> Layer:
        """The reverse of `on_raw`, for features that are not whitened."""
        return layer.after(-self.centre * self.scale, 1 / self.scale)


def _reliability(rows: np.ndarray) -> float:
    """The share of the mean row's power that the earlier and the later rows, mostly other people's, agree on.

    Whitening by the rest would suit the training subjects alone.
    """
    early, late = rows[: -(-len(rows) // 2)].mean(axis=0), rows[len(rows) // 2 :].mean(axis=0)
    return max(0.0, float(4 * early @ late / (np.square(early + late).sum() + 1e-30)))


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    unit = covariance.astype(float) / (np.mean(covariance.diagonal()) or 1)
    return matrix_function(unit, lambda values: (values + _SHRINKAGE) ** -0.5).astype(np.float32)


def _matrices(pairs: np.ndarray, n_columns: int) -> np.ndarray:
    upper = np.zeros((len(pairs), n_columns, n_columns), dtype=np.float32)
    upper.reshape(len(pairs), -1)[:, upper_triangle(n_columns, 1)] = pairs
    return upper + upper.mT


def _between(root: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The pairs of root · C · root, for the matrix C of each row of pairs.

    The noise of sample correlations has about the covariance R ⊗ R, where R is their mean. So the inverse root of R,
    on both sides, whitens thousands of pairs, whose own covariance no study could estimate.
    """

    def kernel(rows: np.ndarray) -> np.ndarray:
        return take_entries(root @ _matrices(rows, len(root)) @ root, upper_triangle(len(root), 1))

    return in_batches(kernel, pairs.__getitem__, len(pairs), root.size)
