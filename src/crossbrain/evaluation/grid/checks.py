"""Preparing every cell of a grid before any is fitted, and finding those that cannot apply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from crossbrain.core.errors import InputError, listing
from crossbrain.core.names import natural_sorted, subject_title
from crossbrain.core.progress import track
from crossbrain.core.reading import parse_criteria
from crossbrain.core.run import Run
from crossbrain.decode.cleaning import common_space
from crossbrain.decode.cohort import calibration_runs, configured_aligner
from crossbrain.decode.decoder import Decoder
from crossbrain.evaluation.grid.cells import Cell
from crossbrain.evaluation.grid.splits import first_scans, with_fewer_subjects, with_runs_replaced
from crossbrain.evaluation.setup import Setup
from crossbrain.features import FEATURES, WindowFeatures
from crossbrain.features.plan import Plan


def checked_setups(
    cells: Sequence[Cell], prepare: Callable[[Decoder], Setup]
) -> tuple[dict[Cell, Setup], dict[Cell, str], list[str]]:
    """The setup of each cell that applies, the reason for each that does not, and notes on what is scored."""
    setups, left_out, scored = {}, {}, dict[Plan, set[tuple[str, str]]]()
    shortened = cache(first_scans)  # so that cells hold the same runs, which are read once
    for cell in track(cells, "Checking cells"):
        try:
            whole = prepare(cell.decoder)
            setup = _narrowed(whole, cell, shortened)
            _check_features(setup)
            if setup.aligned:
                _check_aligner(setup)
            if setup.plan not in scored:
                scored[setup.plan] = _scored_classes(whole)
            setups[cell] = setup
        except InputError as reason:
            left_out[cell] = str(reason)

    notes, everything = [], set().union(*scored.values())
    for cell, setup in list(setups.items()):
        own = scored[setup.plan]
        if absent := {subject for subject, _ in everything} - {subject for subject, _ in own}:
            names = listing(map(subject_title, natural_sorted(absent)))
            left_out[cell] = f"No sample of this length fits in the runs of {names}, whom other cells score."
            del setups[cell]
        elif lost := sorted(f"{label} of {subject_title(subject)}" for subject, label in everything - own):
            notes.append(f"With samples of {setup.plan.span} scans, none is left to score for {listing(lost, 5)}.")
    return setups, left_out, notes


def _narrowed(setup: Setup, cell: Cell, shortened: Callable[..., dict[Run, Run | None]]) -> Setup:
    splits = setup.splits
    if (count := cell.training_subjects) is not None:
        if count < 2 and setup.aligned:
            raise InputError("Alignment needs at least 2 training subjects.")
        seed = setup.decoder.random_state
        splits = [with_fewer_subjects(split, count, (seed, index)) for index, split in enumerate(splits)]
    if cell.calibration_length is not None:
        if not setup.aligned:
            raise InputError("calibration_length shortens the runs that an aligner is fitted on. Give align too.")
        left = shortened(calibration_runs(setup.study, setup.calibrate).runs, cell.calibration_length)
        splits = [with_runs_replaced(split, left) for split in splits]
        setup = _without_the_rest(setup, left)
    for split in splits:
        split.check_classes()
    return replace(setup, splits=splits)


def _without_the_rest(setup: Setup, left: Mapping[Run, Run | None]) -> Setup:
    """`calibrate` may name only runs that remain, and a model knows whom it has calibrated by the study's origin."""
    study = setup.study
    remains = np.array([left.get(run) is not None for run in study.runs])
    calibrate = {
        entity: [value for value in values if (study.matching({entity: value}) & remains).any()]
        for entity, values in parse_criteria(setup.calibrate).items()
    }
    return replace(setup, calibrate=calibrate, study=replace(study, origin=[*filter(None, left.values())]))


def _check_features(setup: Setup) -> None:
    decoder = setup.decoder
    kind: Any = FEATURES.get(decoder.features) if isinstance(decoder.features, str) else decoder.features
    if isinstance(kind, WindowFeatures) or kind in FEATURES.values():
        reduced = setup.aligned or any(part is not None for part in (decoder.parcels, decoder.voxels, decoder.encoder))
        for n_columns in {2} if reduced else {run.space.size for run in setup.labelled_runs}:
            kind.check_shape(setup.plan.width, n_columns)


def _check_aligner(setup: Setup) -> None:
    decoder, space = setup.decoder, common_space(setup.study.runs)
    places = None if space is None else space.coordinates
    aligner = configured_aligner(
        decoder.aligner or "auto", places, decoder.effort, decoder.random_state, decoder.device
    )
    subjects = calibration_runs(setup.study, setup.calibrate).by_subject().values()
    if aligner.needs_common_columns and space is None:
        raise InputError(f"{aligner.title} needs the same columns in everyone, and these subjects have their own.")
    if aligner.supervised and not any(run.given_labels() for runs in subjects for run in runs):
        raise InputError(f"{aligner.title} needs labels, and the calibration runs have none.")
    n_rows = max(sum(run.recording.n_scans for run in runs) for runs in subjects)
    aligner.check_settings(n_rows, [runs[0].space.size for runs in subjects])


def _scored_classes(setup: Setup) -> set[tuple[str, str]]:
    """Each subject and class that has a sample to score."""
    runs, scored = setup.labelled_runs, {run for split in setup.splits for run in split.scored}
    samples = setup.design()
    pairs = set(zip(samples["source"].tolist(), samples["label"], strict=True))
    return {(runs[source].subject, str(label)) for source, label in pairs if runs[source] in scored}
