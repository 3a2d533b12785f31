"""Checksums of files and values. A mismatch is a `ValueError`, which `reading_stored` words for the user."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_crc32(path: Path) -> str:
    """Finds accidental damage in a quarter of the time of SHA-256. It is too short to name a file by its content."""
    value = 0
    with path.open("rb") as file:
        while piece := file.read(2**18):
            value = isal_zlib.crc32(piece, value)
    return f"{value:08x}"


def tree_checksum(tree: Any) -> str:
    """Of a JSON tree, however its file is laid out."""
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def parts_checksum(*parts: object) -> str:
    """Of arrays and plain values."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(repr((part.shape, part.dtype.str)).encode())
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(repr(part).encode())
    return hashed.hexdigest()


def check_file(path: Path, expected: str, checksum: Callable[[Path], str] = file_checksum) -> None:
    if checksum(path) != expected:
        raise ValueError(f"{path.name} does not match its checksum")


def check_tree(tree: Any, expected: str) -> None:
    if tree_checksum(tree) != expected:
        raise ValueError("its description does not match its checksum")
