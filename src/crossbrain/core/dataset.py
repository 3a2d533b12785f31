"""A study: runs of several subjects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.arrays import runs_from_arrays
from crossbrain.core.display import counted, counted_subjects, notebook_card, task_table
from crossbrain.core.errors import InputError, listing, raise_all, unknown
from crossbrain.core.events import DEFAULT_LAG, REST, is_rest
from crossbrain.core.names import as_list, entity_name, natural_sorted, plain
from crossbrain.core.recording import read_all
from crossbrain.core.run import Run, copies


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Runs, which may differ in length and width and may have no labels. Every method returns a new dataset.

    `reading` holds the options of `cb.load` that gave these runs, so that a model can read new files the same way.
    `notes` says what reading chose or left out. `origin` is the runs before any selection, by which a model tells
    that two selections hold the same person.
    """

    runs: Sequence[Run]
    name: str = "study"
    reading: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    simulated: bool = False
    origin: Sequence[Run] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "runs", tuple(self.runs))
        object.__setattr__(self, "origin", self.origin or self.runs)
        if not self.runs:
            raise InputError("A study needs at least one run.")
        if not all(isinstance(run, Run) for run in self.runs):
            raise InputError("Dataset takes Run objects. For files use cb.load, and for arrays cb.Dataset.from_arrays.")

    @classmethod
    def from_arrays(
        cls,
        arrays: Iterable[Any],
        subjects: Sequence[Any],
        labels: Sequence[Any] | None = None,
        tr: float | Sequence[float] | None = None,
        *,
        tasks: Sequence[str] | str | None = None,
        runs: Sequence[Any] | None = None,
        events: Sequence[pd.DataFrame | None] | pd.DataFrame | None = None,
        lag: float | str = DEFAULT_LAG,
        stimuli: Sequence[Any] | None = None,
        groups: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        coordinates: np.ndarray | None = None,
        motion: Sequence[np.ndarray | None] | None = None,
    ) -> "Dataset":
        """A study from samples × features arrays, with one entry of each argument for each run.

        `labels[i]` and `stimuli[i]` are one value for run i, one for each of its rows, or None. `tr`, `tasks` and
        `events` may be one for all runs. Runs are numbered from 1 within each subject and task unless `runs` is
        given. `names` and `coordinates` describe the columns of every run; a data frame brings its own names.
        `motion[i]` is scans × 6 parameters of head motion, for the confound check.
        """
        per_run = {"subjects": subjects, "labels": labels, "tr": tr, "tasks": tasks, "runs": runs}
        per_run |= {"events": events, "stimuli": stimuli, "groups": groups, "motion": motion}
        built = runs_from_arrays(arrays, per_run, lag, names, coordinates)
        raise_all(problem for run in built for problem in run.problems())
        return cls(built)

    @property
    def subjects(self) -> list[str]:
        return natural_sorted({run.subject for run in self.runs})

    @property
    def classes(self) -> list[Any]:
        """The labels that some row carries, sorted."""
        return sort_labels({label for run in self.runs for label in run.labels})

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}: {len(self.subjects)} subjects, {len(self.runs)} runs)"

    def _repr_html_(self) -> str:
        """From headers and tables alone: no values are read."""
        people = counted_subjects(len(self.subjects), self.simulated)
        sizes = sorted({run.space.size for run in self.runs})
        columns = f"{sizes[0]:,} to " * (len(sizes) > 1) + counted(sizes[-1], "column")
        lists = [f"Subjects: {listing(self.subjects)}", f"Classes: {listing(self.classes, 20) or 'none'}"]
        sentence = f"{self.name}: {people}, {counted(len(self), 'run')}, {columns}"
        return notebook_card(sentence, task_table(self.runs), [*lists, *self.notes])

    def with_runs(self, runs: Iterable[Run]) -> "Dataset":
        return replace(self, runs=tuple(runs))

    def labelled_runs(self) -> list[Run]:
        return [run for run in self.runs if run.is_labelled]

    def by_subject(self) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = {subject: [] for subject in self.subjects}
        for run in self.runs:
            runs[run.subject].append(run)
        return runs

    def matching(self, criteria: Mapping[str, Any]) -> np.ndarray:
        """Which runs meet every criterion, each an entity with one value or several. A value must occur."""
        try:
            return matching(self.runs, criteria)
        except InputError as error:
            if not (selected := self.reading.get("select")):
                raise
            raise InputError(
                f"{error} Only {' '.join(selected)} was read; if that left these runs out, add them to --select."
            ) from None

    def select(self, **criteria: Any) -> "Dataset":
        """The runs that meet every criterion: `select(subject=["01", "02"], run=1)`."""
        return self._keep(self.matching(criteria), f"No run has {describe_criteria(criteria)}.")

    def exclude(self, **criteria: Any) -> "Dataset":
        """Without the runs that meet every criterion: `exclude(subject="07", run=2)` drops one run."""
        if not criteria:
            return self
        return self._keep(~self.matching(criteria), f"Excluding {describe_criteria(criteria)} leaves no run.")

    def select_classes(self, classes: str | Sequence[Any] | Mapping[Any, Any]) -> "Dataset":
        """Keep these classes: `["face", "house"]`, `{"place": ["house", "scene"]}` or `"face,place=house+scene"`.

        Other rows lose their label, but stay, as they count when a run is standardised. Naming `rest` labels the
        scans between events.
        """
        current = [
            {label: label for label in run.given_labels()} if run.classes is None else run.classes for run in self.runs
        ]
        known = {label for mapping in current for label in mapping.values()}
        merges = _parse_classes(classes, {str(label) for label in known})
        rest_in_gaps = any(run.events is not None and run.classes is None for run in self.runs)
        renaming: dict[Any, Any] = {}
        for new, sources in merges.items():
            for source in sources:
                olds = [old for old in known if str(old) == str(source) or (is_rest(old) and is_rest(source))]
                olds = olds or [old for old in known if plain(old) == plain(source)]
                olds += [REST] if is_rest(source) and rest_in_gaps and REST not in olds else []
                if not olds:
                    raise unknown("class", source, sort_labels(known))
                if any(old in renaming for old in olds):
                    raise InputError(f"The class {source!r} is named twice; it can go into one class only.")
                renaming |= {old: old if sources == [new] and not is_rest(old) else new for old in olds}

        def narrowed(run: Run, mapping: Mapping[Any, Any]) -> Run:
            mapping = {REST: REST, **mapping} if run.events is not None and run.classes is None else mapping
            return replace(run, classes={given: renaming[now] for given, now in mapping.items() if now in renaming})

        return self.with_runs(map(narrowed, self.runs, current))

    def select_columns(
        self, keep: str | Sequence[str] | None = None, drop: str | Sequence[str] | None = None
    ) -> "Dataset":
        """Keep and drop columns by name, with `*` as a wildcard: `select_columns(drop="Cerebelum*")`."""
        narrowed = {}
        for space in {run.space for run in self.runs}:
            wanted = space.find(keep) if keep else np.ones(space.size, dtype=bool)
            columns = np.flatnonzero(wanted & ~space.find(drop) if drop else wanted)
            if not len(columns):
                raise InputError(f"Dropping {listing(as_list(drop))} leaves no column.")
            narrowed[space] = columns, space.take(columns)
        return self.with_runs(run.with_columns(*narrowed[run.space]) for run in self.runs)

    def verify(self) -> None:
        """Read every run, and refuse copies, infinities and runs without signal."""
        read_all([run.recording for run in self.runs])
        flaws = [f"{run}: {flaw}" for run in self.runs if (flaw := run.recording.health.flaw)]
        twins = copies([run for run in self.runs if not run.recording.health.flaw])
        raise_all([*flaws, *(f"{run} holds the same data as {first}. Remove one of the two." for run, first in twins)])

    def _keep(self, kept: np.ndarray, message_if_none: str) -> "Dataset":
        if not kept.any():
            raise InputError(message_if_none)
        return self.with_runs(run for run, keep in zip(self.runs, kept, strict=True) if keep)


def as_dataset(study: object) -> Dataset:
    if not isinstance(study, Dataset):
        raise InputError(f"Expected a Dataset, got a {type(study).__name__}. Use cb.load or cb.Dataset.from_arrays.")
    return study


def matching(runs: Sequence[Any], criteria: Mapping[str, Any]) -> np.ndarray:
    """`Dataset.matching` for anything with `entity` and `entities`, so that readers select before they open files."""
    matches = np.ones(len(runs), dtype=bool)
    for key, wanted in criteria.items():
        values = [run.entity(entity_name(key)) for run in runs]
        present = {str(value) for value in values if value is not None}
        if not present:
            raise unknown("entity", key, sorted({"subject"}.union(*(run.entities for run in runs))))
        chosen = set().union(*(_spellings(key, value, present) for value in as_list(wanted)))
        matches &= [value is not None and str(value) in chosen for value in values]
    return matches


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def describe_criteria(criteria: Mapping[str, Any]) -> str:
    return " and ".join(f"{key}={','.join(map(str, as_list(values)))}" for key, values in criteria.items())


def _spellings(key: str, value: object, present: set[str]) -> set[str]:
    """The entity values that `value` stands for. Subjects `1` and `01` may be two people; runs are one number."""
    if entity_name(key) == "subject" and str(value) in present:
        return {str(value)}
    if spellings := {name for name in present if plain(name) == plain(value)}:
        return spellings
    raise unknown(key, value, natural_sorted(present))


def _parse_classes(classes: str | Sequence[Any] | Mapping[Any, Any], known: set[str]) -> dict[Any, list[Any]]:
    """Each class to keep, with the labels that go into it."""
    if isinstance(classes, Mapping):
        return {new: as_list(sources) for new, sources in classes.items()}
    merges: dict[Any, list[Any]] = {}
    for item in classes.split(",") if isinstance(classes, str) and classes not in known else as_list(classes):
        item = item.strip() if isinstance(item, str) else item
        if isinstance(item, str) and item not in known and ("=" in item or "+" in item):
            new, _, sources = item.partition("=")
            merges[new.strip()] = [source.strip() for source in (sources or new).split("+")]
        else:
            merges[item] = [item]
    return merges
