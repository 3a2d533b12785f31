"""The activity of each column."""

from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from crossbrain.core.errors import InputError
from crossbrain.core.linalg import Array, like, namespace
from crossbrain.features.base import Rating, WindowFeatures, as_windows, batches, mean_over_scans
from crossbrain.features.samples import Samples

_MOST_BINS = 6


class Activity(WindowFeatures):
    """The mean of each column in each of `bins` equal parts of the window.

    With `weighted`, each feature is scaled by the root of its F ratio between the training classes, which mutes
    columns that carry only noise.
    """

    pairwise = False

    def __init__(self, bins: int = 1, weighted: bool = False) -> None:
        self.bins = bins
        self.weighted = weighted

    @property
    def supervised(self) -> bool:
        return self.weighted

    def fit_transform(self, windows: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        """Reads the windows once."""
        means = Activity(self.bins).fit(windows := as_windows(windows)).transform(windows)
        self.window_shape_ = windows.shape[1:]
        if self.weighted:
            self.weights_ = _weights(means, y)
            means *= self.weights_
        return means

    def fit_samples(self, samples: Samples, chosen: np.ndarray) -> Self:
        self.window_shape_ = Activity(self.bins).fit(samples.windows()(chosen[:1])).window_shape_
        if self.weighted:
            self.weights_ = np.sqrt(f_ratio_of_means(samples.take(chosen), samples["y"][chosen], self.bins))
        return self

    def compute(self, windows: Array) -> Array:
        return self._means(windows) * like(self.weights_, windows) if self.weighted else self._means(windows)

    def describe(self) -> str:
        parts = f" in {self.bins} parts of the window" if self.bins > 1 else ""
        return f"activity{parts}{', weighted by F ratio' if self.weighted else ''}"

    @classmethod
    def tune(cls, rate: Rating, n_scans: int, thorough: bool) -> None:
        best = min((cls(bins) for bins in sorted({1, min(n_scans, _MOST_BINS)})), key=rate)
        rate(cls(best.bins, weighted=True))

    def _learn(self, windows: np.ndarray, y: np.ndarray | None) -> None:
        if not 1 <= self.bins <= windows.shape[1]:
            raise InputError(f"bins must be from 1 to the window's {windows.shape[1]} scans, got {self.bins!r}.")
        if self.weighted:
            self.weights_ = _weights(self._means(windows), y)

    def _means(self, windows: Array) -> Array:
        xp, n_scans = namespace(windows), windows.shape[1]
        if self.bins == n_scans:
            return xp.reshape(windows, (windows.shape[0], -1))
        edges = [round(part * (n_scans / self.bins)) for part in range(self.bins + 1)]
        means = [mean_over_scans(windows[:, first:stop])[:, 0] for first, stop in pairwise(edges)]
        return xp.concat(means, axis=1) if self.bins > 1 else means[0]


def _weights(means: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    if y is None:
        raise InputError("Weighted activity needs the labels: call fit(windows, y).")
    return np.sqrt(f_ratio(means, y))


def group_means(x: np.ndarray, groups: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Groups × columns, where `groups` numbers the `rows` of x (by default all) from 0. No row is copied."""
    share, rows = (1 / np.bincount(groups)[groups]).astype(x.dtype), np.arange(len(x)) if rows is None else rows
    return sparse.csr_array((share, (groups, rows)), shape=(groups.max() + 1, len(x))) @ x


def f_ratio_of_means(samples: Samples, y: np.ndarray, bins: int = 1) -> np.ndarray:
    """`f_ratio` of the samples' activity. Samples of one row are read where they lie."""
    if samples.width == 1:
        return f_ratio(samples.scans, y, samples["row"])
    return f_ratio(Activity(bins).fit_samples(samples, np.arange(1)).of_samples(samples), y)


def f_ratio(x: np.ndarray, y: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Each column's variance between the class means over its variance within the classes, in `rows` or in all.

    A hundredth of the mean variance is added below the line, so that dead columns get 0 and noiseless ones stay finite.
    """
    codes = np.unique(y, return_inverse=True)[1]
    rows = np.arange(len(x)) if rows is None else rows
    means, within = group_means(x, codes, rows), np.zeros(x.shape[1], x.dtype)
    for batch in batches(len(rows), x.shape[1]):
        residuals = x[rows[batch]]
        residuals -= means[codes[batch]]
        within += np.einsum("nv,nv->v", residuals, residuals) / len(rows)
    between = means.var(axis=0)
    return between / (within + 0.01 * (within + between).mean() + np.finfo(x.dtype).tiny)
