"""The files of a saved model: a JSON tree, and its arrays."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from crossbrain import __version__
from crossbrain.core.checksums import check_file, check_tree, file_crc32, tree_checksum
from crossbrain.core.codec import TreeEncoder, decode
from crossbrain.core.errors import InputError
from crossbrain.core.format import MODEL_VERSION, read_versioned, reading_stored
from crossbrain.core.paths import as_path
from crossbrain.core.shelf import shelved

DESCRIPTION, ARRAYS = MODEL_FILES = "model.json", "arrays.safetensors"


def write_model(fitted: Any, folder: Path) -> None:
    encoder = TreeEncoder(transposing=True)
    tree = encoder.encode(fitted)
    write_arrays(encoder.arrays, folder / ARRAYS)
    description = {
        "format_version": MODEL_VERSION,
        "crossbrain": __version__,
        "arrays_crc32": file_crc32(folder / ARRAYS),
        "model_sha256": tree_checksum(tree),
        "model": tree,
    }
    (folder / DESCRIPTION).write_text(json.dumps(description, allow_nan=False), encoding="utf-8")


def write_arrays(arrays: dict[str, np.ndarray], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Into a staged folder. The library hides a full disk in an error of its own, and makes its file private."""
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except SafetensorError as error:
        if system := re.search(r"I/O error: (.*) \(os error (\d+)\)", str(error)):
            number = int(system[2])
            raise OSError(number, system[1], None, number) from error  # on Windows, the last one counts
        raise
    path.chmod(path.parent.stat().st_mode & 0o666)


def model_folder(path: str | Path) -> Path | None:
    """Where the model is: at `path`, beside the file `path`, or in the output folder `path`."""
    given = as_path(path)
    folder = given.parent if given.name in MODEL_FILES else given
    return next((place for place in (folder, folder / "model") if (place / DESCRIPTION).is_file()), None)


def read_model(path: str | Path) -> Any:
    if (folder := model_folder(path)) is None:
        raise InputError(f"{path} is not a saved model: it has no {DESCRIPTION}.")
    with reading_stored("model", folder):
        description = read_versioned(folder / DESCRIPTION, MODEL_VERSION)
        if description["format_version"] == 1:
            check_file(folder / ARRAYS, description["arrays_sha256"])
        else:
            check_file(folder / ARRAYS, description["arrays_crc32"], file_crc32)
        with safe_open(folder / ARRAYS, "numpy") as stored:
            arrays = {key: shelved(stored.get_tensor(key)) for key in stored.keys()}  # noqa: SIM118  it is no dict
        model = decode(description["model"], arrays)
        if description["format_version"] > 1 or "model_sha256" in description:  # the first files of version 1 lack it
            check_tree(description["model"], description["model_sha256"])
        return model
