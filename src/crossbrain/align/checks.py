"""Checking what users hand to an aligner."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.align.lazy import LazyRows, lazily, loaded
from crossbrain.align.responses import ColumnScale, Responses
from crossbrain.core.dataset import sort_labels
from crossbrain.core.errors import TRANSPOSED, InputError, check_count, listing
from crossbrain.core.metrics import class_codes
from crossbrain.core.names import natural_sorted, subject_title
from crossbrain.core.recording import as_matrix, read_only
from crossbrain.core.scaling import present_rows
from crossbrain.core.shelf import about_to_read
from crossbrain.core.space import Space

USE_LOCAL = "Align in parcels or searchlights with Local(aligner, coordinates=...), or use fewer columns."


def by_name(data: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(data, Mapping) or not data:
        raise InputError("Give a dict with a samples × features array for each subject, such as {'01': x, '02': y}.")
    named = {str(name): rows for name, rows in data.items()}
    if len(named) < len(data):
        raise InputError(f"Two of the subjects {listing(map(repr, data))} have the same name as text. Rename one.")
    return named


def read_table(name: str, rows: Any, like: Space | None = None) -> tuple[np.ndarray, Space]:
    """The values and their columns. A table that has the column names of `like` is put in that order."""
    values = as_matrix(about_to_read(loaded(lazily(rows, subject_title(name)))), subject_title(name))
    names = getattr(rows, "columns", None)
    numbered = names is None or list(names) == list(range(values.shape[1]))
    space = Space(values.shape[1], None if numbered else names)
    if like is None or like.names is None or space.names is None or set(like.names) != set(space.names):
        return values, space
    order = space.locate(like, subject_title(name))
    return values if order is None else values[:, order], like


def read_tables(
    data: Mapping[str, Any], like: Space | None = None, lazy: bool = False
) -> tuple[dict[str, Any], dict[str, Space]]:
    """Everyone's values and columns, in the order of their names, so that the order given changes nothing.

    If `lazy`, values on disk stay there, as `LazyRows`.
    """
    named, arrays, spaces = by_name(data), dict[str, Any](), dict[str, Space]()
    for name in natural_sorted(named):
        rows = lazily(named[name], subject_title(name))
        waits = lazy and isinstance(rows, LazyRows)
        arrays[name], spaces[name] = (rows, Space(rows.shape[1])) if waits else read_table(name, rows, like)
        like = spaces[name] if like is None or like.names is None else like
    return arrays, spaces


def check_same_rows(arrays: Mapping[str, np.ndarray], n_rows: int | None = None) -> None:
    """Refuse subjects that differ in length, from each other or from the `n_rows` of a template."""
    first, reference = next(iter(arrays.items()))
    expected = n_rows or len(reference)
    for name, rows in arrays.items():
        if len(rows) != expected:
            turned = rows.shape[1] == expected or (n_rows is None and rows.shape[1] == reference.shape[1])
            raise InputError(
                f"{subject_title(name)} has {len(rows)} rows, but {'the template' if n_rows else subject_title(first)} "
                f"has {expected}. Row i must be the same stimulus in everyone; fill a missing row with NaN."
                + " If these are features × samples, transpose them."
                * turned
            )


def check_common_columns(spaces: Mapping[str, Space], reference: Space, method: str) -> None:
    for name, space in spaces.items():
        if not have_same_columns(space, reference):
            difference = "other column names" if space.size == reference.size else f"{space.size} columns"
            raise InputError(
                f"{method} needs the same {reference.size} columns in everyone, but {subject_title(name)} has "
                f"{difference}. Use one mask or atlas, or a method that takes any columns, such as auto, srm or gcca."
            )


def have_same_columns(first: Space, second: Space) -> bool:
    return first.size == second.size and (first.names is None or second.names is None or first.names == second.names)


def check_coordinates(coordinates: Any, n_rows: int, width: int) -> np.ndarray:
    if isinstance(coordinates, Mapping):
        raise InputError("coordinates must be one columns × 3 array, common to all subjects.")
    places = as_matrix(coordinates, "coordinates").astype(float)
    if places.shape != (width, 3):
        turned = TRANSPOSED * (places.shape == (n_rows, 3))
        raise InputError(
            f"The data have {width} columns, so coordinates must be {width} × 3, not {places.shape}.{turned}"
        )
    if not np.isfinite(places).all():
        raise InputError("coordinates hold NaN or infinity. Give every column a place, or drop those that have none.")
    return places


def encode_labels(
    labels: Any, arrays: Mapping[str, np.ndarray], classes: list | None = None
) -> tuple[np.ndarray, list]:
    """Each row's place in `classes` (-1 for none, and for a class that is not among them), and the classes."""
    given = np.asarray(labels, dtype=object)
    for name, rows in arrays.items():
        if given.shape != (len(rows),):
            turned = TRANSPOSED * (given.shape == rows.shape[1:])
            raise InputError(
                f"labels has shape {given.shape}, but {subject_title(name)} has {len(rows)} rows. "
                f"Give one label for each row, and None where there is none.{turned}"
            )
    if classes is None:
        distinct = pd.factorize(given)[1]
        classes = sort_labels({label.item() if isinstance(label, np.generic) else label for label in distinct})
    return class_codes(given, classes), classes


def check_overlap(group: Mapping[str, Responses], others: np.ndarray | None = None) -> None:
    """Refuse subjects whom no shared rows tie to the rest, or to `others`, the rows that a template has."""
    waiting = dict(group)
    reached = waiting.pop(next(iter(waiting))).present if others is None else others
    while tied := [name for name, responses in waiting.items() if (responses.present & reached).sum() >= 2]:
        presences = [waiting.pop(name).present for name in tied]
        reached = np.any([reached, *presences], axis=0) if others is None else reached
    if waiting:
        raise InputError(
            f"{listing(map(subject_title, waiting))}: fewer than 2 rows in common with the other subjects. "
            "People with no stimulus in common can be aligned by connectivity."
        )


def standardise_new_rows(name: str, rows: Any, space: Space, scale: ColumnScale) -> tuple[np.ndarray, np.ndarray]:
    """Rows to be transformed, in the units of the subject's calibration, and which of them are present.

    Rows that need no change are not copied, and are then read-only.
    """
    title = subject_title(name)
    values, columns = read_table(name, rows, space)
    if columns.size != space.size:
        turned = TRANSPOSED * (len(values) == space.size)
        raise InputError(f"{title} has {columns.size} columns, but was fitted with {space.size}.{turned}")
    if not have_same_columns(columns, space):
        raise InputError(f"{title} has other column names than it was fitted with. Use the same atlas or mask.")
    present = present_rows(values)
    with np.errstate(invalid="ignore", over="ignore"):
        whole = values if present.all() else values[present]
        suspect = ~np.isfinite(np.ones(len(whole), whole.dtype) @ whole)
    refuse_infinity(title, values, suspect)
    if (broken := suspect & scale.live).any():
        raise InputError(
            f"{title}: column {listing(np.flatnonzero(broken), 4)} holds NaN, but was whole when the aligner was "
            "fitted. Mend it, or calibrate again with that column set to NaN."
        )
    return scale.scores(read_only(values), present).astype(scale.mean.dtype, copy=False), present


def refuse_infinity(title: str, rows: np.ndarray, suspect: np.ndarray) -> None:
    if not suspect.any():
        return
    columns = np.flatnonzero(suspect)
    values = np.abs(rows[:, columns])
    if len(infinite := columns[(values > np.sqrt(np.finfo(rows.dtype).max / 4 / len(rows))).any(axis=0)]):
        raise InputError(
            f"{title}: column {infinite[0]} holds infinity, or values too large to square. "
            "Mend it, or mark missing values as NaN."
        )


def check_components(n_components: Any, n_rows: int, widths: Sequence[int]) -> None:
    limit = min(n_rows - 1, *widths)
    if n_components is not None and check_count("n_components", n_components) > limit:
        cause = f"{n_rows} centred rows" if limit == n_rows - 1 else f"a subject with {limit} columns"
        raise InputError(f"n_components is {n_components}, but {cause} can give at most {limit}. Lower it.")
