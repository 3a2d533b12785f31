"""Reduced runs, kept on disk under a hash of the files' content and of the reduction."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crossbrain import __version__
from crossbrain.core.checksums import file_checksum, parts_checksum
from crossbrain.core.errors import InputError
from crossbrain.core.kept import DAMAGE
from crossbrain.core.paths import as_path
from crossbrain.io.files import reading

_DEFAULT_GB = "10"
_OURS = re.compile(r"[0-9a-f]{64}\.npz(\..+)?")
_HASH = re.compile(r"[0-9a-f]{64}")
_SECOND = 10**9  # nanoseconds

_unchecked: defaultdict[Path, float] = defaultdict(lambda: float("inf"))  # bytes written since a folder was measured


@dataclass(frozen=True)
class Cache:
    """Holds about `limit` bytes, dropping what was used longest ago. Without a limit it keeps every run."""

    folder: Path
    limit: float | None

    @classmethod
    def of_user(cls) -> "Cache":
        home = Path(os.environ.get("XDG_CACHE_HOME") or as_path("~/.cache"), "crossbrain")
        size = os.environ.get("CROSSBRAIN_CACHE_GB") or _DEFAULT_GB
        if not re.fullmatch(r"[0-9]*\.?[0-9]+", size):
            raise InputError(f"CROSSBRAIN_CACHE_GB must be a number of gigabytes, or 0 for no cache; got {size!r}.")
        return cls(as_path(os.environ.get("CROSSBRAIN_CACHE") or home) / "runs", float(size) * 1e9)

    def fetch(self, files: Sequence[Path], settings: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """What `compute` makes of these files. A cache that is damaged, full or read-only only costs time."""
        if self.limit == 0 or not self._is_private():
            return compute()
        before = _stamps(files)
        path = self.folder / f"{parts_checksum(__version__, settings, *map(self._content, files))}.npz"
        with suppress(*DAMAGE), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            values = archive["values"]  # the archive's checksum shows damage, and a write that was cut short
            os.utime(path)
            return values
        values = compute()
        if _stamps(files) == before and (self.limit is None or values.nbytes < self.limit):
            with suppress(OSError):
                self._store(path, values)
        return values

    def _content(self, path: Path) -> str:
        """The file's hash. A note spares reading the file again, for as long as its size and times are the same."""
        (stamp,) = _stamps([path])
        note = self.folder / f"{parts_checksum(path.resolve(), stamp)}.npz.source"
        with suppress(*DAMAGE):
            if _HASH.fullmatch(content := note.read_text(encoding="ascii")):
                os.utime(note)
                return content
        settled = _is_settled(max(stamp[-2:]))
        with reading(path):
            content = file_checksum(path)
        if settled and _stamps([path]) == [stamp]:
            with suppress(OSError):
                note.touch(0o600)
                note.write_text(content, encoding="ascii")
        return content

    def _is_private(self) -> bool:
        """Whether the folder is this user's alone, so that no one else reads their data or plants results."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.folder.stat()
        except OSError:
            return False
        return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)

    def _store(self, path: Path, values: np.ndarray) -> None:
        try:
            path.touch(0o600)
            np.savez(path, values=values)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        _unchecked[self.folder] += values.nbytes
        if self.limit is not None and _unchecked[self.folder] > self.limit / 100:
            _unchecked[self.folder] = 0
            kept = [(entry.stat(), entry) for entry in self.folder.iterdir() if _OURS.fullmatch(entry.name)]
            total = 0
            for status, entry in sorted(kept, key=lambda pair: -pair[0].st_mtime_ns):
                total += status.st_size
                if total > self.limit:
                    entry.unlink(missing_ok=True)


def _is_settled(changed: int) -> bool:
    """Whether another change would show in the file's time. Clocks of files tick every 2 s, or every 16 ms or less."""
    return time.time_ns() - changed > (_SECOND // 10 if changed % _SECOND else 3 * _SECOND)


def _stamps(files: Sequence[Path]) -> list[tuple[int, ...]]:
    with reading(files[0]):
        return [
            (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(Path.stat, files)
        ]
