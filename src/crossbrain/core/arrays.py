"""Runs from arrays in memory."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.errors import TRANSPOSED, InputError, listing
from crossbrain.core.names import subject_title
from crossbrain.core.recording import ArrayRecording, as_matrix
from crossbrain.core.run import Run
from crossbrain.core.space import Space
from crossbrain.core.units import to_seconds

_BOXES = np.generic, np.ndarray


def runs_from_arrays(
    arrays: Iterable[Any],
    per_run: Mapping[str, Any],
    lag: float | str,
    names: Sequence[str] | None,
    coordinates: np.ndarray | None,
) -> list[Run]:
    """The runs of `Dataset.from_arrays`; `per_run` holds its arguments that have an entry for each run."""
    if getattr(arrays, "ndim", None) == 2 or isinstance(arrays, Mapping | str) or not isinstance(arrays, Iterable):
        raise InputError("arrays must be a list with one samples × features array for each run.")
    arrays = list(arrays)
    entries = {what: _one_for_each(what, values, len(arrays)) for what, values in per_run.items()}
    spaces: dict[tuple[int, tuple[str, ...] | None], Space] = {}
    counts: Counter[tuple[str, Any]] = Counter()
    runs = []
    for index, array in enumerate(arrays):
        given = {what: values[index] for what, values in entries.items()}
        if given["subjects"] is None:
            raise InputError(f"arrays[{index}] has no subject.")
        subject = str(given["subjects"])
        where = f"arrays[{index}] ({subject_title(subject)})"
        values = as_matrix(array, where).copy()  # later changes to the caller's array must not reach the study
        key = values.shape[1], _column_names(array, names)
        if key not in spaces:
            spaces[key] = _space(values.shape, key[1], coordinates, where)
        counts[subject, given["tasks"]] += 1
        number = counts[subject, given["tasks"]] if given["runs"] is None else given["runs"]
        entities = {
            name: str(value) for name, value in (("task", given["tasks"]), ("run", number)) if value is not None
        }
        by_row = {"label": given["labels"], "stimulus": given["stimuli"]}
        by_run = {name: by_row.pop(name) for name in list(by_row) if np.ndim(by_row[name]) == 0}
        runs.append(
            Run(
                subject,
                ArrayRecording(values, where),
                spaces[key],
                entities,
                tr=None if given["tr"] is None else to_seconds("tr", given["tr"]),
                label=_python_value(by_run.get("label")),
                row_table=_row_table(by_row, where),
                events=_events(given["events"], where),
                lag=to_seconds("lag", lag),
                stimulus=None if by_run.get("stimulus") is None else str(by_run["stimulus"]),
                group=None if given["groups"] is None else str(given["groups"]),
                motion=_motion(given.get("motion"), len(values), where),
            )
        )
    return runs


def _one_for_each(what: str, values: Any, n_runs: int) -> list[Any]:
    if isinstance(values, str | pd.DataFrame) or not isinstance(values, Iterable):
        return [values] * n_runs
    values = [None if pd.api.types.is_scalar(value) and pd.isna(value) else value for value in values]
    if len(values) != n_runs:
        raise InputError(f"{what} has {len(values)} entries for {n_runs} arrays; give one for each array.")
    return values


def _motion(motion: Any, n_scans: int, where: str) -> Callable[[], np.ndarray] | None:
    if motion is None:
        return None
    values = as_matrix(motion, f"The motion of {where}").copy()
    if values.shape != (n_scans, 6) or not np.isfinite(values).all():
        raise InputError(f"{where}: motion must be {n_scans} scans × 6 finite numbers; its shape is {values.shape}.")
    return values.copy


def _unboxed(value: Any) -> Any:
    return value.item() if isinstance(value, _BOXES) else value


def _python_value(value: Any) -> Any:
    return None if pd.isna(value := _unboxed(value)) else value


def _column_names(array: Any, names: Sequence[str] | None) -> tuple[str, ...] | None:
    if names is not None:
        return tuple(names)
    named = isinstance(array, pd.DataFrame) and not isinstance(array.columns, pd.RangeIndex)
    return tuple(array.columns) if named else None


def _space(shape: tuple[int, ...], names: Sequence[str] | None, coordinates: np.ndarray | None, where: str) -> Space:
    for what, described in (("names", names), ("coordinates", coordinates)):
        if described is not None and len(described) != shape[1]:
            turned = TRANSPOSED * (len(described) == shape[0])
            raise InputError(f"{where} has {shape[1]} columns, but there are {len(described)} {what}.{turned}")
    return Space(shape[1], names, coordinates)


def _row_table(columns: Mapping[str, Any], where: str) -> pd.DataFrame | None:
    if any(np.ndim(values) != 1 for values in columns.values()) or len({len(v) for v in columns.values()}) > 1:
        raise InputError(f"{where}: labels and stimuli must be one value, or a flat list with one for each row.")
    if not columns:
        return None
    cells = np.array([[*map(_unboxed, np.asarray(values, dtype=object))] for values in columns.values()], dtype=object)
    cells[pd.isna(cells)] = None
    return pd.DataFrame(cells.T, columns=pd.Index(list(columns), dtype=object), dtype=object, copy=False)


def _events(events: Any, where: str) -> pd.DataFrame | None:
    if events is None:
        return None
    if isinstance(events, str | os.PathLike):
        raise InputError(f"{where}: events must be a table, not a file's name. Read it with pandas, or use cb.load.")
    table = pd.DataFrame(events)
    if missing := [name for name in ("onset", "duration", "trial_type") if name not in table]:
        raise InputError(f"{where}: the events lack {listing(missing)}. They need onset, duration and trial_type.")
    times = table[["onset", "duration"]].apply(pd.to_numeric, errors="coerce")
    unreadable = (times.isna() & table[["onset", "duration"]].notna()) | np.isinf(times)
    if unreadable.any(axis=None) or (times["duration"] < 0).any():
        raise InputError(f"{where}: onsets and durations must be numbers of seconds, and no duration negative.")
    return table.assign(**times).dropna(subset="onset")
