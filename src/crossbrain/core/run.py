"""One recording of one subject, with what is known of its rows and columns."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crossbrain.core.errors import TRANSPOSED
from crossbrain.core.events import DEFAULT_LAG, Trials, find_trials, label_scans, overrun
from crossbrain.core.names import plain, run_title
from crossbrain.core.recording import ColumnSubset, Recording
from crossbrain.core.space import Space


class Labelling(NamedTuple):
    """Columns of `Run.rows` as plain arrays, which are much quicker to make and to read than a table."""

    label: np.ndarray
    scan: np.ndarray
    trial: np.ndarray
    contested: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A samples × features array, read when first needed.

    Labels come from at most one of `label` (the whole run), `row_table` (a line for each scan, with `label`,
    `stimulus` or both) and `events` (`onset`, `duration` and `trial_type`, in seconds from the first scan).
    `classes` keeps only the labels among its keys, and renames them to its values. Runs with one `stimulus`
    showed the same thing, scan for scan. Subjects of one `group` share a fold. `motion` gives the head's
    position in every scan, if it can; only the confound check reads it.
    """

    subject: str
    recording: Recording
    space: Space
    entities: Mapping[str, str] = field(default_factory=dict)
    tr: float | None = None
    label: Any = None
    row_table: pd.DataFrame | None = None
    events: pd.DataFrame | None = None
    lag: float = DEFAULT_LAG
    classes: Mapping[Any, Any] | None = None
    stimulus: str | None = None
    group: str | None = None
    motion: Callable[[], np.ndarray | None] | None = None

    @property
    def task(self) -> str | None:
        return self.entities.get("task")

    @property
    def run(self) -> str | None:
        return self.entities.get("run")

    @property
    def data(self) -> np.ndarray:
        """Rows × columns, read-only. Censored scans are absent: `rows["scan"]` says which remain."""
        return self.recording.values

    @property
    def fingerprint(self) -> str:
        return self.recording.fingerprint

    @cached_property
    def rows(self) -> pd.DataFrame:
        """A line for each row of `data`.

        `label` is None where there is none. `stimulus` is equal in rows that saw the same thing. `scan` counts
        from 0. `trial` numbers the blocks or trials, and is -1 outside them. `contested` marks a scan that lost
        its label because two classes claim it.
        """
        label, scans, trial, contested = self.labelling
        texts = {"label": pd.Series(label, dtype=object), "stimulus": pd.Series(self.stimuli(), dtype=object)}
        return pd.DataFrame({**texts, "scan": scans, "trial": trial, "contested": contested})

    def stimuli(self) -> np.ndarray:
        """What each row saw."""
        scans, showing = self.labelling.scan, self.showing
        if self.row_table is not None and "stimulus" in self.row_table:
            return self.row_table["stimulus"].to_numpy(dtype=object)[scans]
        return np.array([f"{showing} scan-{scan}" for scan in scans.tolist()], dtype=object)

    @cached_property
    def labelling(self) -> Labelling:
        scans = self.recording.kept_scans()
        label, trial, contested = (column[scans] for column in self.labelled_scans())
        return Labelling(label, scans, trial, contested)

    @cached_property
    def labels(self) -> frozenset[Any]:
        """The labels that some row carries."""
        return frozenset(self.labelling.label.tolist()) - {None}

    @property
    def is_labelled(self) -> bool:
        return bool(self.labels)

    @property
    def showing(self) -> str:
        """The name of what was shown: `stimulus` if given, else the session, task and run."""
        parts = [f"{key}-{plain(self.entities[key])}" for key in ("session", "task", "run") if key in self.entities]
        return self.stimulus or "_".join(parts)

    @cached_property
    def trials(self) -> Trials | None:
        return None if self.events is None else find_trials(self.events, self.classes)

    def given_labels(self) -> set[Any]:
        """Every label that the run names, before `classes` is applied."""
        if self.events is not None:
            return set(self._event_labels)
        if (labels := self._row_labels) is not None:
            return set(labels[pd.notna(labels)])
        return set() if self.label is None else {self.label}

    def entity(self, name: str) -> Any:
        """The value by which the run is selected: its subject, group, label, stimulus or a BIDS entity."""
        return getattr(self, name) if name in ("subject", "group", "label", "stimulus") else self.entities.get(name)

    def with_columns(self, columns: np.ndarray, space: Space) -> "Run":
        return replace(self, recording=ColumnSubset(self.recording, columns), space=space)

    def without_labels(self) -> "Run":
        return replace(self, label=None, events=None, row_table=None)

    def problems(self) -> Iterator[str]:
        """What is wrong with the run, as far as headers show."""
        n_scans = self.recording.n_scans
        if sum(source is not None for source in (self.label, self.events, self._row_labels)) > 1:
            yield f"{self}: give labels in one way only: for the run, for each row, or as events."
        if self.row_table is not None and len(self.row_table) != n_scans:
            turned = TRANSPOSED * (len(self.row_table) == self.space.size)
            yield f"{self}: {len(self.row_table)} labels for {n_scans} rows; give one for each row.{turned}"
        if self.tr is not None and not (math.isfinite(self.tr) and self.tr > 0):
            yield f"{self}: the TR must be a positive number of seconds, got {self.tr:g}."
        elif self.events is not None and self.tr is None:
            yield f"{self}: events need a TR, and there is none. Pass --tr."
        elif self.events is not None and self.tr is not None and (problem := overrun(self.events, n_scans, self.tr)):
            yield f"{self}: {problem}"

    @cached_property
    def _event_labels(self) -> list[Any]:
        names = () if self.events is None else set(self.events["trial_type"].tolist())
        return [name for name in names if not pd.isna(name)]

    @cached_property
    def _row_labels(self) -> np.ndarray | None:
        labels = None if self.row_table is None else self.row_table.get("label")
        return None if labels is None else labels.to_numpy(dtype=object)

    def labelled_scans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The label, the trial and whether it is contested, for every scan, censored ones included."""
        n_scans = self.recording.n_scans
        if self.events is not None and self.trials is not None and self.tr is not None:
            return label_scans(self.events, self.trials, self.classes, n_scans, self.tr, self.lag)
        given = self._row_labels
        codes, names = (np.zeros(n_scans, dtype=int), [self.label]) if given is None else pd.factorize(given)
        renamed = [name if self.classes is None else self.classes.get(name) for name in names]
        label = np.array([*renamed, None], dtype=object)[codes]
        trial = np.cumsum(np.concatenate([[0], codes[1:] != codes[:-1]]))
        return label, np.where(pd.isna(label), -1, trial), np.zeros(n_scans, dtype=bool)

    def __str__(self) -> str:
        return run_title(self.subject, self.entities)

    def __repr__(self) -> str:
        return f"Run({self}, {self.recording.n_scans} scans × {self.space.size} columns)"


def copies(runs: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """Each run that holds the same data as an earlier one, and the first that does."""
    alike, first = Counter(run.recording.glance for run in runs), dict[str, Run]()
    for run in runs:
        if alike[run.recording.glance] > 1:
            if run.fingerprint in first:
                yield run, first[run.fingerprint]
            first.setdefault(run.fingerprint, run)
