"""The version of the stored formats, and the errors for files that cannot be opened."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from crossbrain.core.errors import InputError

FORMAT_VERSION = 1
MODEL_VERSION = 2


def check_format_version(version: int, where: Path, newest: int = FORMAT_VERSION) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{where} is damaged: its format version is {version!r}. Copy or make it again.")
    if version > newest:
        raise InputError(
            f"{where} has format version {version}, and this crossbrain reads up to {newest}. Upgrade crossbrain."
        )


def read_versioned(path: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """A stored JSON file, if this release can read its format."""
    content = json.loads(path.read_text(encoding="utf-8"))
    check_format_version(content["format_version"], path.parent, newest)
    return content


@contextmanager
def reading_stored(what: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError) as error:
        raise InputError(f"The {what} in {folder} is missing or damaged ({error}). Copy or make it again.") from error
