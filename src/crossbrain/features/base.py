"""What all features of windows share."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from array_api_compat import is_torch_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from crossbrain.core.errors import InputError, check_count
from crossbrain.core.linalg import Array, like, namespace, on_device, to_numpy, uses_torch
from crossbrain.core.recording import as_floats, as_matrix
from crossbrain.core.spill import is_large, stack_rows
from crossbrain.core.storable import Storable
from crossbrain.features.samples import Samples

MOST_CONNECTED_COLUMNS = 1024
_CACHED_VALUES = 2**18  # a batch of windows and its products should stay in the processor's cache
_VALUES_ON_DEVICE = 2**26
_MOST_ROWS_TO_LEARN_FROM = 20_000

Rating = Callable[["WindowFeatures"], float]


class WindowFeatures(TransformerMixin, BaseEstimator, Storable):
    """Turns windows × scans × columns into windows × features, each window on its own."""

    fewest_scans: ClassVar[int] = 1
    pairwise: ClassVar[bool] = True  # grows with the square of the number of columns
    portable: ClassVar[bool] = True  # `compute` takes tensors too

    @property
    def supervised(self) -> bool:
        return False

    def fit(self, windows: np.ndarray, y: np.ndarray | None = None) -> Self:
        windows = as_windows(windows)
        self.check_shape(*windows.shape[1:])
        self.window_shape_ = windows.shape[1:]
        self._learn(windows, y)
        return self

    def transform(self, windows: np.ndarray) -> np.ndarray:
        if not hasattr(self, "window_shape_"):
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        windows = as_windows(windows)
        if windows.shape[1:] != self.window_shape_:
            raise InputError(f"Expected windows of {self.window_shape_} scans × columns, got {windows.shape[1:]}.")
        return in_batches(self.compute, windows.__getitem__, len(windows), self.working_size())

    def fit_samples(self, samples: Samples, chosen: np.ndarray) -> Self:
        """`fit` on some samples, making no more windows than it needs."""
        if not self.supervised:
            chosen = chosen[:: -(-len(chosen) * samples.width // _MOST_ROWS_TO_LEARN_FROM)]
        return self.fit(samples.windows()(chosen), samples["y"][chosen])

    def of_samples(self, samples: Samples) -> np.ndarray:
        """`transform` of samples, on their device. Windows are made a batch at a time."""
        windows, where = samples.windows(), samples.device if self.portable else None
        budget = _VALUES_ON_DEVICE if where and uses_torch(where) else _CACHED_VALUES

        def compute(batch: slice) -> np.ndarray:
            return to_numpy(self.compute(on_device(windows(batch), where) if where else windows(batch)))

        return joined(map(compute, batches(len(samples), self.working_size(), budget)), len(samples), scratch=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def compute(self, windows: Array) -> Array:
        """The features of a small batch of windows that have been checked."""
        raise NotImplementedError

    def working_size(self) -> int:
        """About how many values `compute` holds for each window."""
        n_scans, n_columns = self.window_shape_
        return n_columns * (max(n_scans, n_columns) if self.pairwise else n_scans)

    def describe(self) -> str:
        raise NotImplementedError

    @classmethod
    def tune(cls, rate: Rating, n_scans: int, thorough: bool) -> None:
        """Call `rate`, which returns a validation loss, on each setting that is worth trying."""
        rate(cls())

    @classmethod
    def check_shape(cls, n_scans: int, n_columns: int) -> None:
        name = cls.__name__.lower()
        if n_scans < cls.fewest_scans:
            raise InputError(f"{name} features need a window of at least {cls.fewest_scans} scans. Pass --window.")
        if cls.pairwise and not 2 <= n_columns <= MOST_CONNECTED_COLUMNS:
            fewer = "Arrays are samples × features; voxels can be averaged with --atlas or --parcels."
            more = "Keep more columns or components (ldha keeps one fewer than the classes), or decode activity."
            remedy = more if n_columns < 2 else fewer
            raise InputError(f"{name} features take 2 to {MOST_CONNECTED_COLUMNS} columns, got {n_columns}. {remedy}")

    def _learn(self, windows: np.ndarray, y: np.ndarray | None) -> None:
        pass


def as_windows(windows: Any) -> np.ndarray:
    array = as_floats(windows, "windows")
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(f"windows must be a windows × scans × features array, but its shape is {array.shape}.")
    return array


def batches(count: int, size_of_each: int, budget: int = _CACHED_VALUES) -> Iterator[slice]:
    length = max(1, budget // size_of_each)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))


def in_batches(kernel: Callable[[Array], Array], windows: Callable[[slice], Array], count: int, size: int) -> Array:
    """`kernel` of `count` windows, which are made a batch at a time; it holds `size` values for each."""
    budget = _VALUES_ON_DEVICE if getattr(windows(slice(0, 1)), "is_cuda", False) else _CACHED_VALUES
    return joined((kernel(windows(batch)) for batch in batches(count, size, budget)), count)


def joined(parts: Iterator[Array], count: int, scratch: bool = False) -> Array:
    """`count` rows in all. Only a `scratch` matrix may lie in a file, as users expect results in memory."""
    first = next(parts)
    if scratch and is_large(count * first[0].nbytes):
        return stack_rows(chain([first], parts))
    rows, filled = namespace(first).empty((count, first.shape[1]), dtype=first.dtype, device=first.device), 0
    for part in chain([first], parts):
        rows[filled : (filled := filled + part.shape[0])] = part
    return rows


def over_sliding_windows(features: WindowFeatures, x: Any, width: int, step: int) -> Array:
    """`features` of the windows of one scans × columns run, for features that learn nothing."""
    x = x if is_torch_array(x) else as_matrix(x, "x")
    xp = namespace(x)
    width, step = check_count("width", width), check_count("step", step)
    if width > x.shape[0]:
        raise InputError(f"A window of {width} scans does not fit in {x.shape[0]} scans. Arrays are scans × columns.")
    if bool(xp.any(xp.isinf(x))):
        raise InputError("x holds infinity. Mend it, or mark missing values as NaN.")
    features.check_shape(width, x.shape[1])
    x = xp.where(xp.any(xp.isnan(x), axis=0), 0.0, x)
    starts, scans = xp.arange(0, x.shape[0] - width + 1, step, device=x.device), xp.arange(width, device=x.device)
    size = x.shape[1] * max(width, x.shape[1])
    return in_batches(features.compute, lambda batch: x[starts[batch, None] + scans], starts.shape[0], size)


def take_entries(matrices: Array, flat_positions: np.ndarray) -> Array:
    """The same entries of each matrix in a (batch, n, n) stack, as (batch, entries)."""
    xp = namespace(matrices)
    flat = xp.reshape(matrices, (matrices.shape[0], -1))
    return xp.take(flat, xp.asarray(flat_positions, device=flat.device), axis=1)


def mean_over_scans(windows: Array) -> Array:
    """Windows × 1 × columns, as a product, which is several times as fast as a sum along that axis."""
    return like(np.full((1, windows.shape[1]), 1 / windows.shape[1]), windows) @ windows


def inner_products(a: Array) -> Array:
    """A'A for each matrix in a (batch, rows, columns) stack."""
    return a.mT @ a  # NumPy sees that it is one array twice, and computes half
