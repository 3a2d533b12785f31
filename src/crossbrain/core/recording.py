"""The loader behind a run."""

import hashlib
import threading
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from crossbrain.core.errors import InputError
from crossbrain.core.once import once
from crossbrain.core.resources import spare_memory, thriftily
from crossbrain.core.scaling import live_columns, present_rows

_FEWEST_VALUES_IN_MARK = 32
_SKETCHED = 64  # values
_MOST_TASKS = 500


def as_floats(values: object, where: str) -> np.ndarray:
    """`values` in float32, or in float64 if that is what they are."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"they are of type {array.dtype}")
        return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} must hold real numbers in rows of one length: {error}.") from error


def as_matrix(values: object, where: str) -> np.ndarray:
    array = as_floats(values, where)
    if array.ndim != 2 or 0 in array.shape:
        raise InputError(f"{where} must be a samples × features array, but its shape is {array.shape}.")
    return array


class Health(NamedTuple):
    """`flaw` says why the values cannot be used, if they cannot. Dead columns are constant or hold a NaN."""

    flaw: str | None
    has_nan: bool
    n_dead_columns: int
    n_present_rows: int


class _Recent:
    """The recordings that hold their values. Those used longest ago let go, so that all fit in the spare memory."""

    def __init__(self) -> None:
        self._sizes, self._total, self._lock = OrderedDict[weakref.ref[Recording], int](), 0, threading.Lock()

    def hold(self, recording: "Recording", values: np.ndarray) -> None:
        key, limit = weakref.ref(recording), spare_memory()
        with self._lock:
            self._total += values.nbytes - self._sizes.pop(key, 0)
            self._sizes[key], recording._held = values.nbytes, values
            while self._total > limit and len(self._sizes) > 1:
                oldest, size = self._sizes.popitem(last=False)
                self._total -= size
                if (other := oldest()) is not None:
                    other._held = None


class Recording(ABC):
    """The values of one run, read when needed. `name` is its file, and `n_scans` comes from the header."""

    name: str
    n_scans: int
    travels = True  # whether it is light enough to send to a cluster's workers
    _held: np.ndarray | None = None
    _sketch: np.ndarray | None = None

    @abstractmethod
    def read(self) -> np.ndarray:
        """The kept scans × columns."""

    def kept_scans(self) -> np.ndarray:
        """The scan that each row of `read()` is. A loader that censors says so here, without reading the image."""
        return np.arange(self.n_scans)

    @property
    def values(self) -> np.ndarray:
        """Read-only. They are held while there is memory to spare, and then read again."""
        if (values := self._held) is None:
            values = read_only(as_matrix(self.read(), self.name))
            sketch = _sketch(values)
            if self._sketch is not None and not np.allclose(sketch, self._sketch, 1e-3, 0, equal_nan=True):
                raise InputError(f"{self.name} has changed since it was first read. Load the study again.")
            self._sketch = sketch
        _recent.hold(self, values)
        return values

    def identity(self) -> list[Any]:
        """All that the values depend on."""
        return [self.fingerprint, self.n_scans, self.kept_scans()]

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the values for itself."""
        return {name: item for name, item in vars(self).copy().items() if name != "_held"}

    @once
    def health(self) -> Health:
        values = self.values
        low, high = values.min(axis=0), values.max(axis=0)
        live, n_missing = high > low, 0
        if has_nan := bool(np.isnan(low).any()):
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            n_missing = int((~present_rows(values)).sum())
            live = live_columns(values) if n_missing < len(values) else live
        flaw = None
        if len(infinite := np.flatnonzero(np.isinf(low) | np.isinf(high))):
            flaw = f"column {infinite[0]} holds infinity. Mend it, or mark missing values as NaN."
        elif not (high > low if len(values) > 1 else np.abs(high) > 0).any():
            flaw = "every column is zero, constant or NaN. Mend the run, or leave it out with --exclude."
        return Health(flaw, has_nan, int((~live).sum()) * (len(values) > 1), len(values) - n_missing)

    @once
    def glance(self) -> bytes:
        """A few of the values. Recordings whose glances differ need no hash to tell them apart."""
        return _spread_values(self.values).astype(np.float32).tobytes()

    @once
    def fingerprint(self) -> str:
        """Names the content, whatever the file or its subject is called."""
        values = np.ascontiguousarray(self.values, dtype=np.float32)
        return hashlib.sha256(values.data).hexdigest()[:32]

    @once
    def scan_marks(self) -> np.ndarray:
        """A hash of each scan, by which runs that overlap in part are found.

        Narrow scans are hashed a few at a time, as they could agree by chance. Blank and repeated ones are left out.
        """
        values = np.ascontiguousarray(self.values, dtype=np.float32)
        span = min(len(values), -(-_FEWEST_VALUES_IN_MARK // values.shape[1]))
        odd = np.random.default_rng(0).integers(2**63, size=(values.shape[1], span), dtype=np.uint64) * 2 + 1
        sums = np.einsum("tv,vs->ts", values.view(np.uint32), odd)
        marks = sum(sums[lag : len(sums) - span + 1 + lag, lag] for lag in range(span))
        varied = (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)) | (values.shape[1] == 1)
        distinct, counts = np.unique(np.asarray(marks)[varied[: len(sums) - span + 1]], return_counts=True)
        return distinct[counts == 1]


_recent = _Recent()


def read_all(recordings: Sequence[Recording]) -> None:
    """Learn each one's health, fingerprint and marks in one reading; on a cluster, its workers do the reading."""
    from crossbrain.core.tasks import run_tasks

    unread = list({r: None for r in recordings if "health" not in vars(r) and not isinstance(r, ArrayRecording)})
    n_bytes = 0.0
    for some in (unread[:1], unread[1:]):  # the first shows how many fit in memory at once
        step = 1 + len(some) // _MOST_TASKS
        batches = [some[start : start + step] for start in range(0, len(some), step)]
        found = run_tasks(lambda batch: [*map(_facts, batch)], batches, "Reading runs", None, thriftily(3 * n_bytes))
        for recording, facts in zip(some, chain.from_iterable(found), strict=True):
            vars(recording).update(facts)
            n_bytes = 4 * facts["_sketch"][:2].prod()


def _facts(recording: Recording) -> dict[str, Any]:
    return {name: getattr(recording, name) for name in ("health", "glance", "fingerprint", "scan_marks", "_sketch")}


def read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


def _spread_values(values: np.ndarray) -> np.ndarray:
    return values.flat[np.arange(_SKETCHED) * (values.size - 1) // (_SKETCHED - 1)]


def _sketch(values: np.ndarray) -> np.ndarray:
    """A few numbers that tell a changed file from the rounding of another machine, for far less than a hash costs.

    They start with the shape.
    """
    with np.errstate(all="ignore"):
        picked = np.nan_to_num(_spread_values(values), posinf=0, neginf=0)
        shifted = picked + 2 * np.abs(picked).max()  # away from 0, where a relative tolerance is none
        return np.r_[values.shape, np.nansum(np.einsum("tv,tv->v", values, values)), picked.std(), shifted]


class ArrayRecording(Recording):
    """Values that are already in memory."""

    def __init__(self, values: np.ndarray, name: str) -> None:
        self.name, self._array = name, as_matrix(values, name)
        self.n_scans = len(self._array)

    def read(self) -> np.ndarray:
        return self._array

    @property
    def values(self) -> np.ndarray:
        return read_only(self._array)


class ColumnSubset(Recording):
    """Some columns of another recording. It keeps that one's fingerprint, as it holds the same scans."""

    def __init__(self, source: Recording, columns: np.ndarray) -> None:
        self.name, self.n_scans, self._source, self._columns = source.name, source.n_scans, source, columns

    def read(self) -> np.ndarray:
        return self._source.values[:, self._columns]

    def kept_scans(self) -> np.ndarray:
        return self._source.kept_scans()

    @once
    def glance(self) -> bytes:
        return self._source.glance

    @once
    def fingerprint(self) -> str:
        return self._source.fingerprint

    def identity(self) -> list[Any]:
        return [*self._source.identity(), self._columns]
