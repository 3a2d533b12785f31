"""The outer splits: which runs train, which are scored, and the proof that they share nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from crossbrain.core.dataset import Dataset, sort_labels
from crossbrain.core.errors import InputError, check_count, listing
from crossbrain.core.names import natural_sorted, subject_title
from crossbrain.core.run import Run, copies
from crossbrain.core.splits import deal, families

ONE_OUT = ("loo", "loso", "subject", "run")
THESIS = "80/10/10"
_THESIS_REPEATS = 5
_USUAL_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """`calibration` is the scored subjects' calibration runs; `validation` names subjects among those of `train`."""

    name: str
    train: Sequence[Run]
    scored: Sequence[Run]
    calibration: Sequence[Run] = ()
    validation: Sequence[str] = ()

    def check_classes(self) -> None:
        learned = labels_of([run for run in self.train if run.subject not in self.validation])
        if unlearned := sort_labels(labels_of(self.scored) - learned):
            raise InputError(
                f"The training set of {self.name} has no {listing(unlearned)}, so that could never be predicted. "
                "Each class must occur in at least two of the held-out units. Leave it out with --classes."
            )
        if len(learned) < 2:
            raise InputError(f"The training set of {self.name} has only the class {listing(learned)}.")

    def prove_disjoint(self) -> None:
        """Refuse a split in which a scored scan is also among those that anything is fitted on, by content."""
        fitted = [*self.train, *self.calibration]
        marks = np.concatenate([run.recording.scan_marks for run in self.scored])
        shared = np.intersect1d(marks, np.concatenate([run.recording.scan_marks for run in fitted]))
        both = {
            run.fingerprint for run, first in copies([*fitted, *self.scored]) if run in self.scored and first in fitted
        }
        if len(shared) or both:
            scored, other = (
                next(
                    run
                    for run in side
                    if run.fingerprint in both or np.isin(run.recording.scan_marks, shared[:1]).any()
                )
                for side in (self.scored, fitted)
            )
            raise InputError(
                f"{scored} is scored in {self.name}, but shares scans with {other}, which is fitted on. "
                "Give each scan once: whole runs, not overlapping pieces."
            )


def labels_of(runs: Sequence[Run]) -> set:
    return {label for run in runs for label in run.labels}


def across_subjects(
    study: Dataset,
    cv: int | str | None,
    trained: Collection[Run],
    scored: Collection[Run],
    calibration: Collection[Run],
    seed: int,
) -> tuple[list[Split], str]:
    """Splits that hold out whole subjects or groups, and their name."""
    family = families(study.runs)
    members: dict[str, list[Run]] = {}
    for runs in study.by_subject().values():
        members.setdefault(family[runs[0].subject], []).extend(runs)
    labels = {unit: found for unit, runs in members.items() if (found := labels_of([r for r in runs if r in scored]))}
    units = "groups" if len(members) < len(family) else "subjects"
    if len(members) < 2:
        raise InputError(
            f"Holding out {units} needs at least two, but there is only {listing(map(subject_title, study.subjects))}. "
            "To hold out runs within a subject, pass --protocol within."
        )
    if cv == THESIS:
        parts, name = _thesis_parts(list(labels), labels, seed), f"{_THESIS_REPEATS} random 80/10/10 splits"
    else:
        n_folds = _n_folds(cv, _USUAL_FOLDS, len(labels), f"{units} to score")
        parts = [(fold, []) for fold in deal(labels, n_folds)]
        name = f"one {units[:-1]} out" if n_folds == len(labels) else f"{n_folds} folds"
    splits = []
    for index, (tested, validating) in enumerate(parts, 1):
        inside = [run for unit in tested for run in members[unit]]
        train = [
            run for run in study.runs if family[run.subject] not in tested and (run in trained or run in calibration)
        ]
        split = Split(
            f"fold {index}",
            train,
            [run for run in inside if run in scored],
            [run for run in inside if run in calibration],
            natural_sorted({run.subject for run in train if family[run.subject] in validating}),
        )
        splits.append(split)
    return splits, f"across {units}, {name}"


def within_subjects(
    study: Dataset, cv: int | str | None, trained: Collection[Run], scored: Collection[Run]
) -> tuple[list[Split], str]:
    """Splits that hold out whole runs of one subject, and their name."""
    if cv == THESIS:
        raise InputError("80/10/10 splits subjects. Within a subject, give a number of folds or loo.")
    splits, crossed = [], not any(run in trained for run in scored)
    for subject, runs in study.by_subject().items():
        own, title = {run: labels_of([run]) for run in runs if run in scored}, subject_title(subject)
        if not own:
            continue
        if len(own) < 2 and not crossed:
            raise InputError(f"{title} has one labelled run, so none can be held out. Leave it out with --exclude.")
        folds = [list(own)] if crossed else deal(own, _n_folds(cv, len(own), len(own), f"labelled runs of {title}"))
        for index, fold in enumerate(folds, 1):
            splits.append(Split(f"{title} fold {index}", [r for r in runs if r in trained and r not in fold], fold))
    how = "trained on other runs" if crossed else "one run out" if cv in (None, *ONE_OUT) else f"{cv} folds of runs"
    return splits, f"within subjects, {how}"


def _n_folds(cv: int | str | None, usual: int, n_units: int, units: str) -> int:
    if cv is None:
        return min(usual, n_units)
    if cv in ONE_OUT:
        return n_units
    if isinstance(cv, str) and not cv.isdecimal():
        raise InputError(f"folds (cv) must be a number, loo or {THESIS}; got {cv!r}.")
    n_folds = check_count("folds (cv)", int(cv) if isinstance(cv, str) else cv, minimum=2)
    if n_folds > n_units:
        raise InputError(f"{n_folds} folds are more than the {n_units} {units}.")
    return n_folds


def _thesis_parts(units: list[str], labels: dict[str, set], seed: int) -> list[tuple[list[str], list[str]]]:
    """For each repeat, a tenth of the units to score and a tenth to validate on."""
    if len(units) < 5:
        raise InputError(f"80/10/10 needs at least 5 subjects or groups, and there are {len(units)}. Use loo.")
    rng, parts = np.random.default_rng(seed), []
    for _ in range(_THESIS_REPEATS):
        shuffled = {units[index]: labels[units[index]] for index in rng.permutation(len(units))}
        tenths = deal(shuffled, 10)
        parts.append((tenths[min(4, len(tenths) - 2)], tenths[min(5, len(tenths) - 1)]))
    return parts
