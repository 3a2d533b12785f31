"""From a table of events to a label for each scan."""

from collections.abc import Mapping
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

DEFAULT_LAG = 5.0
REST = "rest"

_LONGEST_GAP = 5.0  # seconds between two events of one block
_SHORTEST_BLOCK = 8.0  # seconds; a lone event of this length is a block
_FEWEST_IN_BLOCK = 3  # shorter streaks are common in a random order
_TOLERANCE = 1e-4  # scans; an onset that falls on a scan must not miss it by rounding


class Trials(NamedTuple):
    """The blocks of a blocked design or the trials of an event-related one, in seconds and not yet lagged."""

    onset: np.ndarray
    end: np.ndarray
    label: np.ndarray
    blocked: bool


def find_trials(events: pd.DataFrame, classes: Mapping[Any, Any] | None) -> Trials:
    """Keep and rename the events of `classes` (by default all but rest); if the design is blocked, merge them."""
    names = events["trial_type"].tolist()
    if classes is None:
        classes = {name: name for name in set(names) if not pd.isna(name) and not is_rest(name)}
    onset, end = _spans(events)
    kept = [index for index in np.argsort(onset, kind="stable").tolist() if names[index] in classes]
    onset, end = onset[kept], end[kept]
    label = np.array([names[index] for index in kept], dtype=object)
    renamed = np.array([classes[name] for name in label], dtype=object)
    if not kept:
        return Trials(onset, end, renamed, blocked=False)

    # Streaks go by the original names: merging classes must not make a random order look blocked.
    first = _starts((label[1:] != label[:-1]) | (onset[1:] - end[:-1] > _LONGEST_GAP))
    sizes = np.diff(first, append=len(label))
    blocked = all(
        median(sizes[label[first] == name].tolist()) >= _FEWEST_IN_BLOCK
        or median((end - onset)[label == name].tolist()) >= _SHORTEST_BLOCK
        for name in set(label)
    )
    if blocked:
        return Trials(onset[first], np.maximum.reduceat(end, first), renamed[first], blocked=True)
    # A stimulus and the response to it are often two lines with one onset and label. They are one trial.
    first = _starts((renamed[1:] != renamed[:-1]) | (onset[1:] != onset[:-1]))
    return Trials(onset[first], np.maximum.reduceat(end, first), renamed[first], blocked=False)


def is_rest(name: object) -> bool:
    return str(name).lower() == REST


def scan_spans(onset: np.ndarray, end: np.ndarray, tr: float, lag: float) -> tuple[np.ndarray, np.ndarray]:
    """The first scan of each lagged event, and one past its last. One that falls between scans gets the nearest."""
    start, stop = (np.ceil((times + lag) / tr - _TOLERANCE).astype(int) for times in (onset, end))
    nearest = np.floor(((onset + end) / 2 + lag) / tr + 0.5).astype(int)
    return np.where(stop > start, start, nearest), np.where(stop > start, stop, nearest + 1)


def label_scans(
    events: pd.DataFrame, trials: Trials, classes: Mapping[Any, Any] | None, n_scans: int, tr: float, lag: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each scan: its label or None, its trial or -1, and whether two labels claim it (it then has neither).

    `trials` are those of these `events` and `classes`.
    """
    label = np.full(n_scans, None, dtype=object)
    trial = np.full(n_scans, -1)
    contested = np.zeros(n_scans, dtype=bool)
    reached = 0
    for index, span in enumerate(_slices(trials.onset, trials.end, tr, lag)):
        if span.start < reached:
            contested[span] |= (trial[span] >= 0) & (label[span] != trials.label[index])
        label[span], trial[span], reached = trials.label[index], index, max(reached, span.stop)

    if classes is not None and REST in classes and events["trial_type"].notna().any():
        idle = trial < 0
        named, unnamed = find_trials(events, None), _spans(events[events["trial_type"].isna()])
        for span in _slices(named.onset, named.end, tr, lag) + _slices(*unnamed, tr, lag):
            idle[span] = False
        label[idle] = classes[REST]
        trial[idle] = len(trials.label) + np.cumsum(~idle)[idle]
    label[contested], trial[contested] = None, -1
    return label, trial, contested


def overrun(events: pd.DataFrame, n_scans: int, tr: float) -> str | None:
    """What is wrong if the events run well past the scan. A last block that the scanner cut short is common."""
    end, length = _spans(events)[1].max(initial=0), n_scans * tr
    if end <= length + max(0.1 * length, 15.0):
        return None
    return (
        f"events end at {end:g} s but the scan lasts {length:g} s ({n_scans} scans, TR {tr:g} s). "
        "Check the TR and that onsets are in seconds, or pass --tr."
    )


def _spans(events: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    onset = events["onset"].to_numpy(dtype=float)
    return onset, np.fmax(onset, onset + events["duration"].to_numpy(dtype=float))  # a duration may be missing


def _starts(changes: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], changes]).nonzero()[0]


def _slices(onset: np.ndarray, end: np.ndarray, tr: float, lag: float) -> list[slice]:
    return list(map(slice, *np.maximum(scan_spans(onset, end, tr, lag), 0).tolist()))
