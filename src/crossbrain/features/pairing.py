"""Pairing the rows of different subjects by what they saw."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, listing
from crossbrain.core.names import natural_sorted, subject_title
from crossbrain.core.run import Run
from crossbrain.core.scaling import present_rows
from crossbrain.core.storable import Storable


class NothingInCommon(InputError):
    """Some subject saw nothing that another saw."""


@dataclass(frozen=True, eq=False)
class Pairing(Storable):
    """The rows that subjects have in common, in the order that an aligner gets them.

    Runs that showed the same thing are paired by time; `schedules` names each such showing with the order of its
    labels. Where orders differ, the k-th trial of a condition is paired with the k-th, scan by scan, and rest is
    left out. `places` finds a row under either name, so a newcomer need not have the others' order.
    Sessions are often named by date, so they count (`by_session`) only if someone repeats a task and run in another.
    Where no one's runs differ in their label, it is the person's (`by_person`), such as patient, and has no say.
    """

    places: dict[str, int]
    labels: list[Any]
    schedules: dict[str, str | None]
    by_condition: bool
    by_session: bool
    by_person: bool = False

    @classmethod
    def of(cls, subjects: Mapping[str, Sequence[Run]]) -> "Pairing":
        by_session = any(len({run.showing for run in _placed(runs, False)}) < len(runs) for runs in subjects.values())
        by_person = all(len({run.label for run in runs}) == 1 for runs in subjects.values())
        subjects = {name: _placed(runs, by_session, by_person) for name, runs in subjects.items()}
        orders = defaultdict(set)
        for runs in subjects.values():
            for run in runs:
                orders[run.showing].add(_order(run))
        schedules = {showing: max(found, key=bool) for showing, found in orders.items() if len(found - {None}) < 2}
        keyed = [list(_keyed_rows(runs, schedules)) for runs in subjects.values()]
        votes = Counter(key for rows in keyed for keys, _, _ in rows for key in keys if key is not None)
        places: dict[str, int] = {}
        labels: list[Any] = []
        for keys, aliases, row_labels in (run_rows for rows in keyed for run_rows in rows):
            for key, alias, label in zip(keys, aliases, row_labels, strict=True):
                if key is not None and votes[key] > 1 and key not in places:
                    places[key] = len(labels)
                    labels.append(label)
                if key in places and alias is not None:
                    places.setdefault(alias, places[key])
        if not labels:
            raise NothingInCommon(
                "No two subjects saw the same thing in the calibration runs. Name what each run showed in the "
                "manifest's `stimulus` column, or use --align connectivity, which needs nothing in common."
            )
        return cls(places, labels, schedules, len(schedules) < len(orders), by_session, by_person)

    def rows_of(self, runs: Sequence[Run], values: Callable[[Run], np.ndarray]) -> np.ndarray:
        """One subject's rows in the common order, with NaN for those that it missed. They are not to be changed."""
        paired, runs = None, _placed(runs, self.by_session, self.by_person)
        for run, (keys, _, _) in zip(runs, _keyed_rows(runs, self.schedules), strict=True):
            rows, places = values(run), np.array([self.places.get(key or "", -1) for key in keys])
            kept = (places >= 0) & present_rows(run.data)
            if len(runs) == 1 and kept.all() and np.array_equal(places, np.arange(len(self.labels))):
                return rows
            paired = np.full((len(self.labels), rows.shape[1]), np.nan, rows.dtype) if paired is None else paired
            paired[places[kept]] = rows if kept.all() else rows[kept]
        if paired is None or not present_rows(paired).any():
            raise NothingInCommon(
                f"{subject_title(runs[0].subject)} saw nothing in its calibration runs "
                f"({listing(run.showing for run in runs)}) that the others saw ({listing(self.schedules)}). "
                "Calibrate on the same task, or name what each run showed in the manifest's `stimulus` column."
            )
        return paired

    def describe(self) -> str:
        return f"{len(self.labels)} calibration rows were paired by {'condition' if self.by_condition else 'time'}."


def _placed(runs: Sequence[Run], by_session: bool, by_person: bool = False) -> list[Run]:
    """The runs in the order of their showings, where a run with no number is the first."""
    kept = ("session", "task", "run") if by_session else ("task", "run")
    runs = [replace(run, entities={"run": "1"} | {k: v for k, v in run.entities.items() if k in kept}) for run in runs]
    runs = [replace(run, label=None) for run in runs] if by_person else runs
    rank = {name: index for index, name in enumerate(natural_sorted(run.showing for run in runs))}
    return sorted(runs, key=lambda run: rank[run.showing])


def _is_named(run: Run) -> bool:
    return run.stimulus is not None or (run.row_table is not None and "stimulus" in run.row_table)


def _order(run: Run) -> str | None:
    """A digest of when each label comes, or None if labels have no say in the pairing."""
    if _is_named(run) or not run.given_labels():
        return None
    order: list[Any] = [str(run.label)]
    if run.events is not None and run.tr:
        events = run.events.dropna(subset="trial_type").sort_values("onset", kind="stable")
        order = list(zip(np.round(events["onset"] / run.tr).astype(int), map(str, events["trial_type"]), strict=True))
    elif run.row_table is not None and "label" in run.row_table:
        order = [str(label) for label in run.row_table["label"]]
    return hashlib.sha256(repr(order).encode()).hexdigest()[:16]


def _keyed_rows(
    runs: Sequence[Run], schedules: Mapping[str, str | None]
) -> Iterator[tuple[list[str | None], list[str | None], list[Any]]]:
    """For each run: the name of each row, its name by condition, and its label."""
    seen: dict[Any, int] = {}

    def numbered(name: Any) -> str:
        seen[name] = count = seen.get(name, 0) + 1
        return f"{name} #{count}"

    for run in runs:
        labels, scans, trials, _ = (replace(run, classes=None) if run.classes is not None else run).labelling
        by_condition: list[str | None] = [None] * len(scans)
        started: dict[int, tuple[str, int]] = {}
        for row in np.flatnonzero(trials >= 0).tolist():
            trial, scan = int(trials[row]) if run.row_table is None else row, int(scans[row])
            if trial not in started:
                started[trial] = numbered(f"condition {labels[row]}"), scan
            by_condition[row] = f"{started[trial][0]} +{scan - started[trial][1]}"
        keys, order = by_condition, _order(run)
        if order is None or (run.showing in schedules and schedules[run.showing] in (None, order)):
            stimuli = run.stimuli()
            names = zip(stimuli.tolist(), pd.isna(stimuli).tolist(), strict=True)
            keys = [None if missing else numbered(name) for name, missing in names]
        yield keys, by_condition, labels.tolist()
