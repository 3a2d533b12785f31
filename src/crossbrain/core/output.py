"""Writing output so that a failure damages nothing and no file of the user's is lost."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crossbrain.core.errors import InputError, listing
from crossbrain.core.paths import as_path
from crossbrain.core.scratch import leaving_no_empty, make_moves, needing_room, scratch_folder, sweep
from crossbrain.core.seal import is_edited

LEDGER = ".crossbrain.json"


@contextmanager
def output_folder(folder: str | Path, kind: str, names: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to write in, whose files move into `folder` if the block ends without an error.

    They replace the earlier output of the same `kind`, which a ledger lists; any other file stays. If one of those
    is in the way, nothing is written. `names` are files that will be written, so that this is known before the work.
    """
    folder = as_path(folder).resolve()
    sweep(folder)
    sweep(folder.parent)
    _check_free(folder, kind, [*names, LEDGER], read_ledger(folder) if names else {})
    home = folder if folder.exists() else folder.parent
    with needing_room(folder), leaving_no_empty(home), scratch_folder(home) as scratch:
        staged = scratch / "new"
        staged.mkdir()
        yield staged
        written = sorted(path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file())
        ledger = read_ledger(folder)
        (staged / LEDGER).write_text(json.dumps(ledger | {kind: written}, indent=1), encoding="utf-8")
        _check_free(folder, kind, written, ledger)
        if folder.exists():
            _swap(staged, folder, [*ledger.get(kind, ()), LEDGER], [*written, LEDGER])
        else:
            staged.rename(folder)


@contextmanager
def output_file(path: str | Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends without an error."""
    path = as_path(path)
    sweep(path.parent)
    with needing_room(path), scratch_folder(path.parent) as scratch:
        (staged := scratch / "new").mkdir()
        yield staged / path.name
        (staged / path.name).replace(path)


def check_apart(study: Path, folder: Path) -> None:
    """Refuse to write a study over the one that is being read."""
    study, folder = as_path(study).resolve(), as_path(folder).resolve()
    if folder == (study if study.is_dir() else study.parent) and (folder / "runs.tsv").exists():
        raise InputError(f"{folder} holds the study that is being read. Choose another output folder.")


def read_ledger(folder: Path) -> dict[str, list[str]]:
    """The files of each kind of output. Entries that lead out of the folder do not count, nor an edited record."""

    def is_ours(path: Path) -> bool:
        return path.resolve().is_relative_to(folder) and not is_edited(path)

    try:
        kinds = json.loads((folder / LEDGER).read_text(encoding="utf-8")).items()
        return {kind: [name for name in names if is_ours(folder / name)] for kind, names in kinds}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}


def _check_free(folder: Path, kind: str, names: list[str], ledger: dict[str, list[str]]) -> None:
    owner = {name: other for other, listed in ledger.items() for name in listed} | {LEDGER: kind}
    taken = sorted(name for name in names if owner.get(name) != kind and (folder / name).exists())
    homes = {(folder / name).parent for name in names}
    files_for_folders = sorted(
        {place for home in homes if not home.is_dir() for place in (home, *home.parents) if place.is_file()}
    )
    if blockers := [*taken, *files_for_folders]:
        other = owner.get(str(blockers[0]))
        what = f"another kind of output ({other})" if other else "what crossbrain did not write there"
        raise InputError(
            f"Writing to {folder} would replace {what}: {listing(blockers, 3)}. "
            "Choose another output folder, or move these away."
        )


def _swap(staged: Path, folder: Path, earlier: list[str], written: list[str]) -> None:
    earlier = [name for name in dict.fromkeys(earlier) if (folder / name).is_file()]
    moves = [(folder / name, staged.parent / "old" / name) for name in earlier]
    moves += [(staged / name, folder / name) for name in reversed(written)]  # ledger first: no file is ever unlisted
    make_moves(moves, staged.parent)
    for parent in sorted({parent for name in earlier for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()  # if it is empty
