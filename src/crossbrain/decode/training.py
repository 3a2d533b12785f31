"""From the samples of labelled runs to a training set."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.core.dataset import Dataset, sort_labels
from crossbrain.core.errors import InputError, listing
from crossbrain.core.metrics import class_codes
from crossbrain.core.run import Run
from crossbrain.core.splits import family_codes
from crossbrain.features.samples import Samples


def decodable_runs(study: Dataset) -> list[Run]:
    """The labelled runs, if they hold classes to tell apart."""
    if not (runs := study.labelled_runs()):
        raise InputError("No row of the study has a label. Give labels or events, or name an entity with --label.")
    if len(classes := study.classes) < 2:
        hint = " To decode it from rest, pass --classes with rest." * any(run.events is not None for run in runs)
        raise InputError(f"Decoding needs at least two classes, but there is only {listing(classes)}.{hint}")
    if len(set(map(str, classes))) < len(classes):
        raise InputError(f"Some labels are given both as text and as numbers: {classes}. Use one kind.")
    return runs


def training_set(
    samples: Samples, runs: Sequence[Run], reserved: Collection[str], calibration: Collection[Run]
) -> tuple[Samples, list[Any]]:
    """The samples with the facts that `Validation` and `Templates` read, and the classes.

    `reserved` names subjects, and `calibration` holds the runs that an aligner was fitted on.
    """
    source = samples["source"]
    is_reserved = np.array([run.subject in reserved for run in runs])[source]
    classes = sort_labels(set(samples["label"][~is_reserved]))
    named = {label for run in runs if run.subject not in reserved for label in run.labels}
    if lost := sort_labels(named - set(classes)):
        raise InputError(
            f"No whole sample of {listing(lost)} is left: its scans are censored, or lie too near the end of a run. "
            "Use a shorter window, or leave it out with --classes."
        )
    if len(classes) < 2:
        raise InputError(f"Decoding needs at least two classes, but there is only {listing(classes)}.")
    y = class_codes(samples["label"], classes)
    samples = samples.with_facts(
        y=y,
        family=family_codes(runs)[source],
        reserved=is_reserved,
        trusted=np.array([run not in calibration for run in runs])[source],
        repeat=_repeats(runs)[source],
    )
    return samples.take(np.flatnonzero(y >= 0)), classes


def _repeats(runs: Sequence[Run]) -> np.ndarray:
    """A code for the version of its task that each run is: its stimulus, or else which repeat it is for its subject."""
    seen: Counter[Any] = Counter()
    versions = [""] * len(runs)
    for index in sorted(range(len(runs)), key=lambda index: (runs[index].showing, *runs[index].entities.values())):
        run = runs[index]
        seen[run.subject, run.label] += 1
        if run.label is not None:
            versions[index] = run.stimulus or f"repeat {seen[run.subject, run.label]}"
    return pd.factorize(np.array(versions))[0]
