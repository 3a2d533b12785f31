"""The files of a saved model: a JSON tree, and its arrays, which are written and read one at a time."""

import hashlib
import json
from pathlib import Path
from typing import Any

from crossbrain import __version__
from crossbrain.core.checksums import Crc32, check_tree, tree_checksum
from crossbrain.core.codec import TreeEncoder, decode
from crossbrain.core.errors import InputError
from crossbrain.core.format import MODEL_VERSION, read_versioned, reading_stored
from crossbrain.core.paths import as_path
from crossbrain.core.tensor_file import read_arrays, write_arrays

DESCRIPTION, ARRAYS = MODEL_FILES = "model.json", "arrays.safetensors"

# By the format's version. SHA-256 took longer than writing and reading together.
_ARRAY_CHECKSUMS: dict[int, tuple[str, Any]] = {1: ("arrays_sha256", hashlib.sha256), 2: ("arrays_crc32", Crc32)}


def write_model(fitted: Any, folder: Path) -> None:
    encoder, (key, kind) = TreeEncoder(transposing=True), _ARRAY_CHECKSUMS[MODEL_VERSION]
    tree = encoder.encode(fitted)
    description = {
        "format_version": MODEL_VERSION,
        "crossbrain": __version__,
        key: write_arrays(encoder.arrays, folder / ARRAYS, kind()),
        "model_sha256": tree_checksum(tree),
        "model": tree,
    }
    (folder / DESCRIPTION).write_text(json.dumps(description, allow_nan=False), encoding="utf-8")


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
        key, kind = _ARRAY_CHECKSUMS[description["format_version"]]
        model = decode(description["model"], read_arrays(folder / ARRAYS, kind(), description[key]))
        if description["format_version"] > 1 or "model_sha256" in description:  # the first files of version 1 lack it
            check_tree(description["model"], description["model_sha256"])
        return model
