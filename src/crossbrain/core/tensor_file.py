"""A safetensors file, written or read in one pass with its checksum, and with no copy of an array.

The library's writers hold all arrays in memory at once, and its readers cannot feed a checksum.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossbrain.core.shelf import about_to_read, shelved

_PIECE = 2**20  # bytes, which the processor's cache still holds when the checksum wants them
_TYPES = {"BOOL": np.dtype(bool), "C64": np.dtype("<c8")}
_TYPES |= {f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}") for kind in "iuf" for size in (2, 4, 8)}
_TYPES |= {"I8": np.dtype("i1"), "U8": np.dtype("u1")}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path, checksum: Any) -> str:
    """Returns the file's checksum. `checksum` is a new object with hashlib's `update` and `hexdigest`."""
    arrays = dict(sorted(arrays.items(), key=lambda pair: -pair[1].itemsize))  # so that each starts aligned
    header, end = {}, 0
    for key, array in arrays.items():
        kind = _NAMES[array.dtype.newbyteorder("<")]
        header[key] = {"dtype": kind, "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(start := len(text).to_bytes(8, "little") + text)
        checksum.update(start)
        for array in arrays.values():
            for piece in _pieces(np.ascontiguousarray(about_to_read(array), array.dtype.newbyteorder("<"))):
                checksum.update(piece)
                file.write(piece)
    return checksum.hexdigest()


def read_arrays(path: Path, checksum: Any, expected: str) -> dict[str, np.ndarray]:
    """The arrays, or a `ValueError` if the file does not have the `expected` checksum."""
    size, arrays = path.stat().st_size, {}
    with path.open("rb") as file:
        length = file.read(8)
        text = file.read(min(int.from_bytes(length, "little"), size))
        checksum.update(length + text)
        entries = sorted(json.loads(text).items(), key=lambda pair: pair[1]["data_offsets"])
        for key, entry in entries:
            shape, dtype = list(map(int, entry["shape"])), _TYPES[entry["dtype"]]
            if math.prod(shape) * dtype.itemsize > size - file.tell():
                raise ValueError(f"{path.name} is cut short")
            array = np.empty(shape, dtype)
            for piece in _pieces(array):
                file.readinto(piece)
                checksum.update(piece)
            arrays[key] = shelved(array)
        if file.tell() != size or checksum.hexdigest() != expected:
            raise ValueError(f"{path.name} does not match its checksum")
    return arrays


def _pieces(array: np.ndarray) -> Iterator[memoryview]:
    content = array.reshape(-1).view(np.uint8).data
    return (content[start : start + _PIECE] for start in range(0, len(content), _PIECE))
