"""Pearson correlation of every pair of columns."""

from functools import lru_cache
from typing import Any

import numpy as np

from crossbrain.core.linalg import Array, namespace
from crossbrain.features.base import WindowFeatures, inner_products, mean_over_scans, over_sliding_windows, take_entries


def pearson_windows(x: Any, width: int, step: int = 1) -> Array:
    """Pearson's r in sliding windows of a scans × columns array: windows × pairs, the upper triangle by rows.

    A column that is constant in a window, or holds a NaN, correlates 0 with the others.
    """
    return over_sliding_windows(Correlation(), x, width, step)


class Correlation(WindowFeatures):
    """Pearson's r of every pair of columns within the window, unshrunk."""

    fewest_scans = 2

    def compute(self, windows: Array) -> Array:
        xp = namespace(windows)
        centred = windows - windows[:, :1]  # exact for constant columns and for scanner units
        centred -= mean_over_scans(centred)
        norms = xp.sqrt(windows.shape[1] * mean_over_scans(centred * centred))
        centred /= xp.where(norms > 0, norms, 1.0)
        return take_entries(inner_products(centred), upper_triangle(windows.shape[2], 1))

    def describe(self) -> str:
        return "correlation"


@lru_cache(maxsize=8)
def upper_triangle(size: int, offset: int) -> np.ndarray:
    return np.flatnonzero(np.triu(np.ones((size, size), dtype=bool), offset))
