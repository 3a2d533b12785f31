"""Putting a run into a model's columns and units."""

from collections.abc import Sequence

import numpy as np

from crossbrain.core.errors import InputError, listing
from crossbrain.core.run import Run
from crossbrain.core.scaling import present_rows, zscore
from crossbrain.core.space import Space
from crossbrain.features.base import as_windows
from crossbrain.features.plan import Plan


def in_columns(run: Run, space: Space) -> np.ndarray:
    columns = run.space.locate(space, str(run))
    return run.data if columns is None else run.data[:, columns]


def standardised(run: Run, space: Space, centre: bool = True) -> np.ndarray:
    """The run's rows in the columns of `space`, in float32, with 0 for what is missing.

    Columns are z-scored within the run. Without `centre`, the run is only scaled as a whole.
    """
    values = in_columns(run, space)
    if centre:
        return zscore(values).astype(np.float32, copy=False)
    values = np.where(np.isnan(values) | missing_columns(values), 0, values)
    return (values / (np.sqrt(np.mean(np.square(values, dtype=float))) or 1)).astype(np.float32)


def missing_columns(values: np.ndarray) -> np.ndarray:
    """Which columns hold a NaN in a row that is not missing as a whole."""
    gaps = np.isnan(values)
    return gaps[present_rows(values)].any(axis=0) if gaps.any() else np.zeros(values.shape[1], dtype=bool)


def whole_columns(runs: Sequence[Run], space: Space) -> np.ndarray:
    whole = np.ones(space.size, dtype=bool)
    for run in runs:
        if run.recording.health.has_nan:
            whole &= ~missing_columns(in_columns(run, space))
    return whole


def refuse_new_gaps(gaps: np.ndarray, whole_at_fit: np.ndarray, space: Space, where: str) -> None:
    if len(columns := np.flatnonzero(gaps & whole_at_fit).tolist()):
        names = columns if space.names is None else [space.names[column] for column in columns]
        raise InputError(
            f"{where}: NaN in column {listing(names, 4)}, which was whole in all the training data. "
            "Mend the data, or fit the model without those columns (--drop-columns)."
        )


def checked_windows(windows: np.ndarray, plan: Plan, space: Space, whole_at_fit: np.ndarray) -> np.ndarray:
    """Windows that a user cut, in float32 and with 0 for the columns that they lack."""
    windows = as_windows(windows)
    if plan.kind == "blocks":
        windows = windows.mean(axis=1, keepdims=True)
    if windows.shape[1:] != (expected := (plan.width, space.size)):
        raise InputError(f"Expected windows × {expected[0]} scans × {expected[1]} features, got shape {windows.shape}.")
    if not np.isfinite(windows).all():
        if np.isinf(windows).any():
            raise InputError("The windows hold infinity. Mend them.")
        gaps = np.isnan(windows).any(axis=1, keepdims=True)
        refuse_new_gaps(gaps.any(axis=(0, 1)), whole_at_fit, space, "windows")
        windows = np.where(gaps, 0, windows)
    if plan.centre:
        check_standardised(windows)
    return windows.astype(np.float32, copy=False)


def check_standardised(windows: np.ndarray) -> None:
    """A window cannot be standardised without its run, so units that are plainly raw are refused."""
    if (largest := max(windows.max(), -windows.min())) > 100 or 0 < largest < 0.01:
        raise InputError(
            f"The windows reach {largest:.3g}, so they are not from standardised runs. "
            "Z-score each run's columns before cutting it, or call predict, which does."
        )


def common_space(runs: Sequence[Run], space: Space | None = None) -> Space | None:
    """The columns that every run has (`space`, or else the first run's), or None if subjects have their own."""
    space = runs[0].space if space is None else space
    try:
        for other in {run.space for run in runs}:
            other.locate(space, "")
    except InputError:
        return None
    return space


def check_orientation(runs: Sequence[Run]) -> None:
    """Runs of one length that differ in width within a subject are features × samples."""
    widths: dict[str, set[int]] = {}
    for run in runs:
        if run.space.names is None:
            widths.setdefault(run.subject, set()).add(run.space.size)
    if len({run.recording.n_scans for run in runs}) == 1 and any(len(sizes) > 1 for sizes in widths.values()):
        raise InputError(
            f"Every run has {runs[0].recording.n_scans} rows, while a subject's runs differ in their columns. "
            "The arrays look transposed: they must be samples × features."
        )
