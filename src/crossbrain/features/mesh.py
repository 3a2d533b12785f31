"""The temporal mesh (Velioğlu 2016): each column regressed on all the others."""

from functools import lru_cache
from typing import Any

import numpy as np

from crossbrain.core.errors import InputError
from crossbrain.core.linalg import Array, identity_like, namespace
from crossbrain.features.base import Rating, WindowFeatures, inner_products, over_sliding_windows, take_entries


def mesh_windows(x: Any, width: int, step: int = 1, alpha: float = 256.0) -> Array:
    """Mesh weights in sliding windows of a scans × columns array: windows × arcs, seed by seed.

    A seed's arcs are the ridge weights, with penalty `alpha`, of the other columns in their order. A column that
    holds a NaN has weights of 0.
    """
    return over_sliding_windows(Mesh(alpha), x, width, step)


class Mesh(WindowFeatures):
    """For each seed column, argmin ‖seed − others · w‖² + alpha ‖w‖² within the window, with no intercept."""

    def __init__(self, alpha: float = 256.0) -> None:
        self.alpha = alpha

    def compute(self, windows: Array) -> Array:
        """With Θ = (X'X + alpha I)⁻¹, the weight of j for seed s is −Θ[s, j] / Θ[s, s]: one inverse serves all."""
        if not 0 < self.alpha < np.inf:
            raise InputError(f"alpha must be a positive number, got {self.alpha!r}.")
        xp = namespace(windows)
        n_scans, n_columns = windows.shape[1:]
        x = xp.astype(windows, xp.float64)  # uncentred data can make the system too ill-conditioned for float32
        gram = inner_products(x.mT if n_scans < n_columns else x)
        precision = xp.linalg.inv(gram + self.alpha * identity_like(gram))
        if n_scans < n_columns:
            precision = x.mT @ (precision @ x)  # Woodbury; the factor −alpha cancels below
            precision -= identity_like(precision)
        precision = xp.astype(precision, windows.dtype)
        return take_entries(precision / -xp.linalg.diagonal(precision)[..., None], _off_diagonal(n_columns))

    def describe(self) -> str:
        return f"the temporal mesh (alpha {self.alpha:g})"

    @classmethod
    def tune(cls, rate: Rating, n_scans: int, thorough: bool) -> None:
        # The diagonal of X'X is the window's length for standardised columns, so that sets the scale.
        for factor in (0.25, 1, 4, 16, 64) if thorough else (1, 4, 16):
            rate(cls(float(factor * n_scans)))


@lru_cache(maxsize=8)
def _off_diagonal(size: int) -> np.ndarray:
    return np.flatnonzero(~np.eye(size, dtype=bool))
