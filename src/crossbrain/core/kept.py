"""Finished pieces of a job on disk, from which it resumes. They are arrays and JSON, with nothing to unpickle."""

import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crossbrain.core.codec import TreeEncoder, decode
from crossbrain.core.errors import InputError
from crossbrain.core.identity import digest, software
from crossbrain.core.paths import as_path
from crossbrain.core.resources import ResourceError, current, using
from crossbrain.core.scratch import leaving_no_empty, needing_room

Value = TypeVar("Value")

UNFINISHED = ".crossbrain-unfinished"
MISSING: Any = object()
DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)


@contextmanager
def resuming(out: str | Path) -> Iterator[Path]:
    """Keeps the block's finished pieces in a hidden folder in `out`, which goes once the block has succeeded."""
    folder = as_path(out).resolve() / UNFINISHED
    with leaving_no_empty(folder), using(resume=folder):
        yield folder
    shutil.rmtree(folder, ignore_errors=True)


def place_of(identity: Callable[[], Any]) -> Path | None:
    """The file for the answer that depends on `identity()`, if answers are being kept and this one can be named."""
    if (folder := current().resume) is None or (key := digest([software(), identity()])) is None:
        return None
    return folder / f"{key}.npz"


def recall(path: Path | None) -> Any:
    """The answer in this file, or `MISSING`. The archive's checksums show one that is damaged or half written."""
    if path is None:
        return MISSING
    with suppress(*DAMAGE), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        key, tree = json.loads(archive["tree"].tobytes())
        if key == path.stem:
            return decode(tree, {name: archive[name] for name in archive})
    return MISSING


def keep(path: Path | None, answer: Value) -> Value:
    """Writes the answer, and returns it as `recall` would, so that an unbroken job equals a resumed one."""
    if path is None:
        return answer
    encoder = TreeEncoder(transposing=True)
    try:
        tree = encoder.encode(answer)
    except ResourceError:
        raise
    except InputError:  # it holds an object of the user's
        return answer
    arrays: dict[str, Any] = {"tree": np.frombuffer(json.dumps([path.stem, tree]).encode(), np.uint8), **encoder.arrays}
    with needing_room(path.parent):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            np.savez(path, **arrays)
        except OSError:
            path.unlink(missing_ok=True)
            raise
    return decode(tree, encoder.arrays)


def remembered(identity: Callable[[], Any], compute: Callable[[], Value]) -> Value:
    """`compute()`, or what an earlier attempt at the job kept of it. `identity()` holds all that it depends on."""
    path = place_of(identity)
    return keep(path, compute()) if (answer := recall(path)) is MISSING else answer
