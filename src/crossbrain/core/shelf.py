"""Arrays that pile up with the number of subjects. Past a share of the budget, they go to temporary files.

They stay ordinary arrays, mapped from the file. The files have no name, so a killed process leaves none behind.
"""

import copy
import dataclasses
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, TypeVar

import numpy as np

from crossbrain.core.resources import ResourceError, size_text, spare_memory
from crossbrain.core.spill import needing_temporary_room
from crossbrain.core.storable import Storable

Value = TypeVar("Value")

_SMALLEST = 1 << 15  # bytes
_FILE_SIZES = 1 << 28, 1 << 32  # each file costs a descriptor; its unwritten part takes no room


class _Pages(mmap.mmap):
    """A map whose changes go to its file, so that its pages can be dropped at any time."""


class _Shelf:
    def __init__(self) -> None:
        self.held = 0
        self.last_read: Callable[[], mmap.mmap | None] = lambda: None
        self.last_array: Callable[[], Any] = lambda: None
        self._counted: set[int] = set()
        self._file: IO[bytes] | None = None
        self._pages: Callable[[], _Pages | None] = lambda: None
        self._process, self._end, self._lock = 0, 0, threading.RLock()  # a finalizer can run at any moment

    def put(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):  # a tensor stays on its device
            return array
        if array.nbytes < _SMALLEST or array.dtype.hasobject or _pages_of(array) is not None:
            return array
        with self._lock:
            if id(array) in self._counted:
                return array
            # The largest go at once, and leave the memory to the many small ones, which are used more often.
            if max(self.held + array.nbytes, 8 * array.nbytes) <= shelf_memory():
                self._count(id(array), array.nbytes)
                weakref.finalize(array, self._count, id(array), -array.nbytes).atexit = False
                return array
            with needing_temporary_room():
                return self._written(array.T).T if np.isfortran(array) else self._written(array)

    def _count(self, key: int, n_bytes: int) -> None:
        with self._lock:
            self.held += n_bytes
            self._counted ^= {key}

    def _written(self, array: np.ndarray) -> np.ndarray:
        pages = self._pages() if self._process == os.getpid() else None  # a forked process must not write over ours
        if self._file is None or pages is None or self._end + array.nbytes > len(pages):
            size = max(array.nbytes, int(np.clip(16 * array.nbytes, *_FILE_SIZES)))
            self._file = file = tempfile.TemporaryFile(prefix="crossbrain-")  # noqa: SIM115  it closes with its map
            file.truncate(size)
            pages, self._end = _Pages(file.fileno(), size), 0
            self._pages, self._process = weakref.ref(pages), os.getpid()
            weakref.finalize(pages, file.close)
        # A plain write, as a full disk would kill the process if it went through the map.
        start = self._file.seek(self._end)
        self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self._file.flush()
        self._end += -(-array.nbytes // 64) * 64
        return np.ndarray(array.shape, array.dtype, pages, start)


_shelf = _Shelf()


def shelf_memory() -> int:
    return spare_memory() // 2


def shelved(value: Value) -> Value:
    """`value`, with each of its large arrays either counted against the budget or moved to a file."""
    return with_arrays(_shelf.put, value)


def require_shelf(n_bytes: float, job: str) -> None:
    """Refuse a job whose working data fit neither in memory nor in the folder for temporary files."""
    if n_bytes > shelf_memory() and n_bytes > (free := shutil.disk_usage(tempfile.gettempdir()).free):
        raise ResourceError(
            f"{job} needs about {size_text(n_bytes)} for working data in {tempfile.gettempdir()}, where "
            f"{size_text(free)} are free. Free some space, or name another folder in the environment variable TMPDIR."
        )


def about_to_read(array: Value) -> Value:
    """`array`. If it is mapped from a file, the pages of the last such array are handed back to the system.

    The system would take them when it needs them, but schedulers kill a process by its resident size.
    """
    pages = _pages_of(array)
    if pages is not None and hasattr(pages, "madvise") and array is not _shelf.last_array():
        if (last := _shelf.last_read()) is not None and not last.closed:
            last.madvise(mmap.MADV_DONTNEED)
        if isinstance(pages, _Pages) or memoryview(pages).readonly:  # the changes to a private map would be lost
            _shelf.last_read, _shelf.last_array = weakref.ref(pages), weakref.ref(array)
    return array


def with_arrays(change: Callable[[Any], Any], value: Any, seen: dict[int, Any] | None = None) -> Any:
    """`value` with each array or tensor in it changed, through lists, tuples, dicts and storable dataclasses."""
    seen = {} if seen is None else seen
    if isinstance(value, np.ndarray) or hasattr(value, "requires_grad"):
        return seen[id(value)] if id(value) in seen else seen.setdefault(id(value), change(value))
    if type(value) in (list, tuple):
        items = [with_arrays(change, item, seen) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if type(value) is dict:
        items = with_arrays(change, before := list(value.values()), seen)
        return value if items is before else dict(zip(value, items, strict=True))
    if isinstance(value, Storable) and dataclasses.is_dataclass(value):
        state = with_arrays(change, vars(value), seen)
        if state is not vars(value):
            vars(value := copy.copy(value)).update(state)
    return value


def _pages_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None
