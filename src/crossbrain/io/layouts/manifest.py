"""A table with a line for each run."""

import re
from collections import Counter
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crossbrain.core.errors import InputError, listing, raise_all
from crossbrain.core.format import FORMAT_VERSION, check_format_version
from crossbrain.core.names import entity_name, is_whole_number
from crossbrain.core.reading import ReadSettings
from crossbrain.io.files import find_files, read_json, stem
from crossbrain.io.formats import IMAGE_FORMATS, format_of
from crossbrain.io.listing import Details, Entry, Listing
from crossbrain.io.tables import Table, folded, names, near_duplicates
from crossbrain.io.timing import sidecar_timing

_TABLES = ("rows", "columns", "confounds", "head_motion")
_FILES = ("path", "events", *_TABLES)
_COLUMNS = ("subject", "tr", "lag", "label", "stimulus", "group", "censored", *_FILES)
_ENTITIES = ("session", "task", "run")
_ENDINGS = (".tsv", ".csv", ".txt")


def find_runs(path: Path, settings: ReadSettings) -> Listing | None:
    if path.is_dir():
        found = [file for file in path.iterdir() if file.stem.lower() == "runs" and file.suffix.lower() in _ENDINGS]
        if len(found) > 1:
            raise InputError(f"{path} holds several manifests: {listing(sorted(found))}. Give one of them.")
        return find_runs(found[0], settings) if found else None
    if path.suffix.lower() not in _ENDINGS:
        return None
    table = Table.read(path, (*_COLUMNS, *_ENTITIES))
    table.require("subject", "path")
    for column in table.columns:
        if meant := get_close_matches(folded(column), [name for name in _COLUMNS if name not in table.columns], 1, 0.8):
            raise InputError(f"{path} has a column {column!r}. Name it {meant[0]!r}, or something unlike that.")
    if not table.lines:
        raise InputError(f"{path} lists no runs.")
    cells: dict[str, Any] = dict(table.columns)
    cells |= {column: names(cells[column]) for column in ("label", "stimulus", "group") if column in cells}
    cells |= {column: [_given(x) for x in table.numbers(column)] for column in ("tr", "lag") if column in cells}
    for column in {"subject", "session", "run"} & cells.keys():  # whole numbers that went through a float
        cells[column] = [cell and re.sub(r"^([0-9]+)[.,]0+$", r"\1", cell) for cell in cells[column]]
    lines = [dict(zip(cells, values, strict=True)) for values in zip(*cells.values(), strict=True)]
    raise_all(
        f"{path}, line {number}: the {column} is missing."
        for number, line in zip(table.lines, lines, strict=True)
        for column in ("subject", "path")
        if line[column] is None
    )
    about = _description(path)
    prepared = "format_version" in about
    counts: Counter[tuple] = Counter()
    entries = [_entry(line, path.parent, counts, prepared) for line in lines]
    name = path.resolve().parent.name if path.stem.lower() == "runs" else f"{path.resolve().parent.name}/{path.stem}"
    return Listing(
        str(about.get("name", name)),
        entries,
        problems=[] if prepared else [*_namesakes(path, entries, "subject"), *_namesakes(path, entries, "task")],
        simulated=about.get("simulated") is True,
        extraction=about.get("reading", {}),
    )


def _entry(line: dict[str, Any], folder: Path, counts: Counter[tuple], prepared: bool) -> Entry:
    extra = {entity_name(folded(key)): value for key, value in line.items() if key not in _COLUMNS and value}
    given = {key: extra[key] for key in (*_ENTITIES, *extra) if key in extra}
    variant: dict[str, str] = {key: given.pop(key) for key in ("space", "hemi", "echo") if key in given}
    if "run" not in given and not prepared:
        series = line["subject"], given.get("session"), given.get("task"), *variant.values()
        counts[series] += 1
        given["run"] = str(counts[series])
    files = find_files(line["path"], folder)
    details = partial(_details, line, files[0], folder, prepared)
    named = {key: line.get(key) for key in ("label", "stimulus", "group")}
    return Entry(line["subject"], given, files, details, variant, **named)


def _details(line: dict[str, Any], file: Path, folder: Path, prepared: bool) -> Details:
    files = {key: find_files(line[key], folder) for key in _TABLES if line.get(key)}
    if several := [key for key, found in files.items() if len(found) > 1]:
        raise InputError(f"{several[0]} must be one file, but {line[several[0]]!r} names several.")
    first = {key: found[0] for key, found in files.items()}
    sidecar = file.with_name(f"{stem(file)}.json")
    is_image = format_of(file) in IMAGE_FORMATS
    tr, start_time = sidecar_timing(read_json(sidecar), sidecar) if is_image and sidecar.exists() else (None, 0.0)
    return Details(
        tr=tr if line.get("tr") is None else line["tr"],
        start_time=start_time,
        lag=line.get("lag"),
        events=find_files(line["events"], folder) if line.get("events") else (),
        rows=first.get("rows"),
        columns=first.get("columns"),
        confounds=first.get("confounds"),
        head_motion=first.get("head_motion"),
        prepared=prepared,
        censor=partial(_kept, line["censored"]) if line.get("censored") else None,
    )


def _kept(censored: str, n_scans: int) -> np.ndarray:
    scans = re.split(r"[\s,;]+", censored)
    if not all(is_whole_number(scan) and int(scan) < n_scans for scan in scans):
        raise InputError(f"censored must list scans from 0 to {n_scans - 1} with spaces between, got {censored!r}.")
    return ~np.isin(np.arange(n_scans), [int(scan) for scan in scans])


def _given(number: float) -> float | None:
    return None if np.isnan(number) else float(number)


def _description(manifest: Path) -> dict[str, Any]:
    path = manifest.with_suffix(".json")
    about = read_json(path) if path.exists() else {}
    check_format_version(about.get("format_version", FORMAT_VERSION), path)
    try:
        dict(about.get("reading", {}).get("class_map", ()))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{path} is damaged: its 'reading' is no set of options. Extract the study again.") from None
    return about


def _namesakes(path: Path, entries: list[Entry], entity: str) -> list[str]:
    """One person under two spellings would end up on both sides of a split."""
    return [
        f"{path} has the {entity}s {' and '.join(alike)}, which may be one. Spell them alike, or rename one."
        for alike in near_duplicates(filter(None, (entry.entity(entity) for entry in entries)))
    ]
