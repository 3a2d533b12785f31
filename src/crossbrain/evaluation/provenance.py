"""What is recorded beside a result, so that it can be judged and repeated."""

import os
import platform
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from crossbrain import __version__
from crossbrain.core.errors import listing
from crossbrain.core.identity import library_versions
from crossbrain.core.names import subject_title
from crossbrain.core.run import Run


def versions() -> dict[str, str]:
    return {"crossbrain": __version__, "python": platform.python_version(), **library_versions()}


def parameters_of(estimator: BaseEstimator) -> dict[str, Any]:
    """Its parameters as JSON can hold them."""
    return {name: as_json(value) for name, value in estimator.get_params(deep=False).items()}


def as_json(value: Any) -> str | int | float | None:
    """A number or a path as JSON can hold it, and any other object as its description."""
    value = value.item() if isinstance(value, np.generic) else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return value if isinstance(value, str | int | float | None) else " ".join(str(value).split())


def left_out(runs: Sequence[Run]) -> list[str]:
    """Sentences on the columns and scans of these runs that could not be used."""
    dead: Counter[str] = Counter()
    for run in runs:
        dead[run.subject] = max(dead[run.subject], run.recording.health.n_dead_columns)
    counts = [f"{subject_title(subject)} ({count})" for subject, count in dead.most_common() if count]
    censored = sum(run.recording.n_scans - run.recording.health.n_present_rows for run in runs)
    contested = sum(int(run.labelling.contested.sum()) for run in runs)
    notes = [
        (
            counts,
            f"Constant or NaN columns were left out for {len(counts)} of the subjects: {listing(counts)}.",
        ),
        (censored, f"{censored} scans are censored or missing."),
        (contested, f"{contested} scans were left out because two classes claim them."),
    ]
    return [note for applies, note in notes if applies]


def not_decoded(given: Sequence[Run], used: Collection[Run]) -> list[str]:
    """Sentences on the runs of a study that a decoder had no use for, and on the scans that belong to no class."""
    idle = [run for run in given if run not in used]
    labellings = [run.labelling for run in given if run in used and run.is_labelled]
    rest = sum(int((pd.isna(own.label) & ~own.contested).sum()) for own in labellings)
    total = sum(len(own.label) for own in labellings)
    notes = [
        (idle, f"Not used, as they have no labels and calibrate nothing: {listing(idle, 3)}."),
        (rest, f"{rest:,} of the {total:,} scans of the labelled runs are rest, or of no chosen class."),
    ]
    return [note for applies, note in notes if applies]


def not_scored(subjects: Sequence[str], scored: Collection[str]) -> list[str]:
    unscored = [subject_title(subject) for subject in subjects if subject not in scored]
    return [f"Not scored: {listing(unscored)}."] * bool(unscored)
