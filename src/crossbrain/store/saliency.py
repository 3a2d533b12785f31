"""Saliency and patterns as tables and brain maps."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from crossbrain.core.checksums import check_file, check_tree, file_checksum, tree_checksum
from crossbrain.core.codec import TreeEncoder, decode
from crossbrain.core.format import FORMAT_VERSION, read_versioned, reading_stored
from crossbrain.core.models import write_arrays
from crossbrain.core.names import subject_stems
from crossbrain.core.progress import track
from crossbrain.core.space import Space
from crossbrain.decode.saliency import Patterns, Saliency
from crossbrain.decode.saliency.summary import TABLES, column_names
from crossbrain.io.tables import write_table
from crossbrain.io.writing import write_map

SALIENCY, PATTERNS = "saliency", "patterns"
_DESCRIPTION, _ARRAYS, _CLASSES = "saliency.json", "saliency.safetensors", "classes.tsv"


def write_saliency(saliency: Saliency, folder: Path) -> None:
    """Write into `folder`/saliency. The tables and maps are for people; `read_saliency` needs the other two files."""
    (folder := folder / SALIENCY).mkdir(exist_ok=True)
    for name in TABLES:
        if len(table := getattr(saliency, name)):
            write_table(table, folder / f"{name}.tsv")
    if saliency.space is not None:
        _write_classes(saliency.classes, saliency.space, folder)
        for method, maps in saliency.maps.items():
            _write_maps(saliency.space, maps, saliency.classes, folder / f"map-{method}")
    encoder = TreeEncoder()
    tree = encoder.encode(saliency)
    write_arrays(encoder.arrays, folder / _ARRAYS)
    checksums = {"arrays_sha256": file_checksum(folder / _ARRAYS), "saliency_sha256": tree_checksum(tree)}
    description = {"format_version": FORMAT_VERSION, **checksums, "saliency": tree}
    (folder / _DESCRIPTION).write_text(json.dumps(description, allow_nan=False), encoding="utf-8")


def read_saliency(folder: Path) -> Saliency | None:
    """What `write_saliency` wrote, or None if the folder has none."""
    if not (folder / SALIENCY / _DESCRIPTION).is_file():
        return None
    with reading_stored("saliency", folder := folder / SALIENCY):
        description = read_versioned(folder / _DESCRIPTION)
        check_file(folder / _ARRAYS, description["arrays_sha256"])
        check_tree(description["saliency"], description["saliency_sha256"])
        return decode(description["saliency"], safetensors.numpy.load((folder / _ARRAYS).read_bytes()))


def write_patterns(patterns: Patterns, folder: Path) -> None:
    """Write into `folder`/patterns, one subject at a time."""
    (folder := folder / PATTERNS).mkdir(exist_ok=True)
    reference, stems = patterns.space(patterns.reference), subject_stems(patterns.subjects)
    _write_classes(patterns.classes, reference, folder)
    for subject in track(patterns.subjects, "Writing patterns"):
        space, stem = patterns.space(subject), stems[subject]
        maps = {"pattern": (space, patterns.pattern(subject))}
        if patterns.has_responses:
            maps["response"] = space, patterns.before(subject)
            if patterns.aligned:
                maps[f"response-aligned_in-{stems[patterns.reference]}"] = reference, patterns.after(subject)
        for name, (columns, values) in maps.items():
            _write_maps(columns, values, patterns.classes, folder / f"{stem}_{name}")
    if patterns.agreement[["before", "after"]].notna().any(axis=None):
        write_table(patterns.agreement, folder / "agreement.tsv")


def _write_maps(space: Space, maps: np.ndarray, classes: list[Any], stem: Path) -> None:
    """An image with a map for each class or, where there is no way back to one, a table with a column for each."""
    if space.geometry is not None:
        write_map(space, maps, stem)
        return
    places = {"region": column_names(space, np.arange(space.size))}
    places |= {} if space.coordinates is None else dict(zip("xyz", space.coordinates.T, strict=True))
    values = {f"class_{label}": row for label, row in zip(classes, maps, strict=True)}
    write_table(pd.DataFrame(places | values), f"{stem}.tsv")


def _write_classes(classes: list[Any], space: Space, folder: Path) -> None:
    if space.geometry is not None:
        write_table(pd.DataFrame({"map": range(1, len(classes) + 1), "label": classes}), folder / _CLASSES)
