"""Where subjects respond alike to one stimulus (Hasson et al. 2004)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from crossbrain.align import intersubject_correlation
from crossbrain.core.dataset import Dataset, as_dataset
from crossbrain.core.errors import InputError, check_count, listing
from crossbrain.core.linalg import on_device, require_device, to_numpy
from crossbrain.core.names import subject_title
from crossbrain.core.reading import Criteria, criteria_text, parse_criteria
from crossbrain.core.resources import memory_budget, require_memory
from crossbrain.core.run import Run
from crossbrain.core.space import Space
from crossbrain.core.tasks import run_tasks
from crossbrain.decode.cleaning import standardised
from crossbrain.decode.cohort import Cohort
from crossbrain.evaluation import provenance
from crossbrain.evaluation.maps.alignment import aligner_in
from crossbrain.evaluation.maps.columns import in_one_space
from crossbrain.evaluation.maps.places import find_places
from crossbrain.evaluation.maps.result import MapResult, plain_settings
from crossbrain.evaluation.maps.shifting import shifted_agreement, whitened
from crossbrain.evaluation.maps.significance import corrected_p_values, too_few
from crossbrain.evaluation.protocols import Split
from crossbrain.evaluation.shuffling import check_permutations
from crossbrain.features.base import joined
from crossbrain.features.pairing import NothingInCommon, Pairing

_COLUMNS_IN_TASK = 512
_FEWEST_ROWS = 3
_ALMOST_ONE = 1 - 1e-6  # Fisher's z of 1 is infinite


def isc(
    study: Dataset,
    *,
    permutations: int = 0,
    aligner: Any = None,
    calibrate: Criteria | None = None,
    radius: float | None = None,
    mesh: Any = None,
    device: str = "auto",
    random_state: int = 0,
) -> MapResult:
    """Each column's correlation between each subject and the mean of the others, over the rows that they share.

    Runs are standardised, and rows are paired by stimulus. The group map is the mean of Fisher's z, as a correlation.

    Parameters
    ----------
    permutations : shift the subjects in time this many times, for p-values that are corrected over the map.
    aligner, calibrate : first align the subjects in searchlights, on runs that are then left out of the map.
    radius, mesh : of those searchlights, as in `searchlight`.
    device : where the test runs: "auto", "cpu" or "cuda".
    """
    options = {name: value for name, value in locals().items() if name != "study"}
    permutations = check_permutations(permutations)
    check_count("random_state", random_state, minimum=0)
    require_device(device)
    study, criteria = as_dataset(study), parse_criteria(calibrate)
    if len(study.subjects) < 2:
        raise InputError(
            f"Inter-subject correlation needs two subjects, but there is only {subject_title(*study.subjects)}."
        )
    study, space = in_one_space(study, study.runs)
    require_memory(12 * len(study.subjects) * space.size, "Keeping each subject's map", "Use a smaller mask.")
    study.verify()
    values: Callable[[Run], np.ndarray] = partial(standardised, space=space)
    compared, method, protocol = study, list[str](), "each against the mean of the others"
    if criteria:
        compared, values, method = _aligned(study, space, criteria, aligner, radius, mesh, random_state)
        protocol += f", calibrated on {criteria_text(criteria)}"
    elif aligner is not None:
        raise InputError(
            "An aligner needs runs of its own, which the map leaves out. Name them, as in --calibrate run=1."
        )
    elif radius is not None or mesh is not None:
        raise InputError("Here a radius and a mesh serve only to align. Pass --calibrate too, or leave them out.")

    subjects = compared.by_subject()
    pairing, rows = _paired(subjects, values)
    filtered = _paired(subjects, lambda run: whitened(values(run)), pairing)[1] if permutations else None
    shifts = np.random.default_rng(random_state).integers(rows.shape[1], size=(1 + permutations, len(subjects)))
    shifts[0] = 0
    step = int(np.clip(memory_budget() // (64 * rows.shape[0] * rows.shape[1]), 1, _COLUMNS_IN_TASK))
    blocks = [slice(start, start + step) for start in range(0, space.size, step)]

    def correlate(block: slice) -> np.ndarray:
        found = intersubject_correlation(dict(zip(subjects, rows[..., block], strict=True)))
        return np.stack([found[name] for name in subjects])

    own = np.hstack(run_tasks(correlate, blocks, "Correlating"))
    n_live = np.isfinite(own).sum(axis=0)
    if not n_live.any():
        raise InputError("No column varies in two subjects. Check the mask.")
    group = np.tanh(
        np.nansum(np.arctanh(own.clip(-_ALMOST_ONE, _ALMOST_ONE)), axis=0) / np.where(n_live, n_live, np.nan)
    )
    how = "condition" if pairing.by_condition else "time"
    method.append(f"Runs were standardised, and {rows.shape[1]:,} rows were paired by {how}.")
    p_values = None
    if filtered is not None:
        p_values = np.where(n_live, _tested(filtered, shifts, blocks, device), np.nan)
        method.append(
            "P-values compare each column's mean pairwise correlation, after whitening in time, with the best column's "
            f"under each of {permutations:,} circular shifts of the subjects, which controls the family-wise error."
        )
    return MapResult(
        "isc",
        space,
        group.astype(np.float32),
        dict(zip(subjects, own, strict=True)),
        0.0,
        protocol,
        " ".join(method),
        p_values,
        permutations,
        notes=[*study.notes, *provenance.left_out(study.runs), *too_few(permutations)],
        study=study.name,
        simulated=study.simulated,
        settings=plain_settings({**study.reading, **options}),
        versions=provenance.versions(),
    )


def _aligned(
    study: Dataset, space: Space, criteria: dict, aligner: Any, radius: float | None, mesh: Any, seed: int
) -> tuple[Dataset, Callable[[Run], np.ndarray], list[str]]:
    """The runs that are not calibrated on, their values, and a sentence on the alignment."""
    calibration, compared = study.select(**criteria), study.exclude(**criteria)
    Split("the map", calibration.runs, compared.runs).prove_disjoint()
    local = aligner_in(find_places(space, radius, mesh, None), aligner, seed)
    if local is None:
        return compared, partial(standardised, space=space), []
    cohort = Cohort.fit(local, study, calibration, "quick", seed)
    people = cohort.identify(study)
    return compared, lambda run: cohort.shared_rows(people[run.subject], run), [local.describe()]


def _paired(
    subjects: dict[str, list[Run]], values: Callable[[Run], np.ndarray], pairing: Pairing | None = None
) -> tuple[Pairing, np.ndarray]:
    """Subjects × rows × columns, with NaN where a subject missed a row."""
    try:
        pairing = pairing or Pairing.of(subjects)
        parts = (pairing.rows_of(runs, values) for runs in subjects.values())
        rows = joined(parts, len(subjects) * len(pairing.labels), scratch=True)
    except NothingInCommon as error:
        showings = dict.fromkeys(f"{run.showing or 'a run'}" for runs in subjects.values() for run in runs)
        raise InputError(
            f"Some subjects saw nothing that the others saw (the runs are {listing(showings, 6)}). Leave them out with "
            "--exclude, or name what each run showed in the manifest's `stimulus` column."
        ) from error
    if len(pairing.labels) < _FEWEST_ROWS:
        raise InputError(f"The subjects share only {len(pairing.labels)} rows, too few for a correlation.")
    return pairing, rows.reshape(len(subjects), len(pairing.labels), -1)


def _tested(rows: np.ndarray, shifts: np.ndarray, blocks: list[slice], device: str) -> np.ndarray:
    def part(block: slice) -> tuple[np.ndarray, np.ndarray]:
        agreement = to_numpy(shifted_agreement(on_device(np.nan_to_num(rows[..., block]), device), shifts))
        return agreement[0], agreement[1:].max(axis=1)

    answers = run_tasks(part, blocks, "Shifting", lambda block: ("shifted subjects", rows[..., block], shifts))
    observed, maxima = zip(*answers, strict=True)
    return corrected_p_values(np.concatenate(observed), maxima)
