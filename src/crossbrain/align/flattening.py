"""Shrinking the spatial patterns that dominate a group's responses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossbrain.align.kernels import reciprocal, unit_columns
from crossbrain.align.srm import spectral_start
from crossbrain.align.streaming import Remade
from crossbrain.core.storable import Storable

_FLATTENED = 100  # patterns, at most, that flattening shrinks


@dataclass(frozen=True, eq=False)
class Flattening(Storable):
    """Shrinks each of the group's strongest spatial patterns, `axes`, by its `shrinkage`."""

    axes: np.ndarray
    shrinkage: np.ndarray

    @classmethod
    def of(cls, patterns: np.ndarray, power: float) -> "Flattening":
        """Multiplies a pattern of variance v by (v / u)^−power, where u is the variance of the weakest one."""
        variances = np.sum(patterns**2, axis=0)
        floor = max(variances.min(), 1e-3 * variances.max())
        return cls(unit_columns(patterns), 1 - np.minimum(1, floor * reciprocal(variances)) ** power)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows - ((rows @ self.axes) * self.shrinkage) @ self.axes.T


def strongest_patterns(group: Sequence[np.ndarray]) -> np.ndarray:
    n_rows, width = group[0].shape
    k = max(1, min(_FLATTENED, len(group) * n_rows // 2, width // 2))
    return spectral_start(Remade(lambda i: group[i].T, len(group)), k)
