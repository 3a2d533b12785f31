"""Deciding what one sample is, from the design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError, check_choice, listing
from crossbrain.core.run import Run
from crossbrain.core.scaling import zscore
from crossbrain.core.storable import Storable
from crossbrain.core.thinning import evenly_spaced
from crossbrain.core.units import to_scans

KINDS = ("scans", "windows", "blocks", "epochs", "betas")

_USUAL_WINDOW = 45.0  # seconds; about the shortest in which connectivity can be estimated
_SHORTEST_EPOCH = 6.0  # seconds; the width of the response to an impulse
_RAPID = 12.0  # seconds between onsets under which responses overlap
_FEWEST_FOR_POWER = 8  # columns; with fewer, scaling a sample to unit power would remove much of its signal
_ALIKE = 0.85  # ratio of lengths above which standardising treats two runs alike
_LEAST_MEMORY = 0.15  # autocorrelation from one scan to the next
_SAME = 0.01  # relative difference under which two TRs are one


@dataclass(frozen=True)
class Plan(Storable):
    """How runs become samples.

    `span` is the length in scans of a window, an epoch or a usual block. `betas` is "trial" or "condition".
    `centre` is false where each run holds estimates of one condition, whose mean is the signal. `unit_power` is
    true where some classes' samples average more scans than others', so that their noise would give them away.
    `piece` is set where the length of a run goes with its class: runs are then standardised in pieces of that length.
    `from_values` says that the design left open whether rows are a time series, so that their values decided.
    """

    kind: str
    span: int = 1
    step: int = 1
    tr: float | None = None
    betas: str = "trial"
    centre: bool = True
    unit_power: bool = False
    whole_runs: bool = False
    piece: int | None = None
    reason: str = ""
    from_values: bool = False

    @property
    def width(self) -> int:
        """The rows in one sample."""
        return self.span if self.kind in ("windows", "epochs") else 1

    def describe(self) -> str:
        seconds = f" ({self.span * self.tr:.3g} s)" if self.tr else ""
        what = {
            "scans": "a single row",
            "windows": f"a window of {self.span} scans{seconds}; they start {self.step} apart",
            "blocks": "the mean of a block",
            "epochs": f"an epoch of {self.span} scans{seconds} from a trial's lagged onset",
            "betas": f"a GLM estimate for each {self.betas}",
        }[self.kind]
        return f"One sample is {what}.{f' This was chosen because {self.reason}.' if self.reason else ''}"

    def at_equal_power(self, rows: np.ndarray) -> np.ndarray:
        if not self.unit_power or rows.shape[1] < _FEWEST_FOR_POWER:
            return rows
        return rows / (np.sqrt((rows**2).mean(axis=1, keepdims=True)) + 1e-12)

    def check_tr(self, run: Run) -> None:
        if self.width > 1 and trs_differ(run.tr, self.tr):
            raise InputError(
                f"{run} has a TR of {run.tr:g} s, but windows are {self.span} scans at {self.tr:g} s. "
                "Resample the run, or correct its TR with --tr."
            )


class _Lengths(NamedTuple):
    """For each block or trial: its place in `classes`, the scans from its first to its last, and those of its run."""

    y: np.ndarray
    classes: np.ndarray
    scans: np.ndarray
    run_scans: np.ndarray

    def by_class(self, summary: Callable[[np.ndarray], Any], values: np.ndarray) -> np.ndarray:
        return np.array([summary(values[self.y == code]) for code in range(len(self.classes))])


def plan_samples(
    runs: Sequence[Run], kind: str | None, window: int | str | None, step: int | str | None, betas: str
) -> Plan:
    """The plan for these labelled runs; what the user left open is chosen to suit the design."""
    check_choice("betas", betas, ("trial", "condition"))
    whole_runs = all(run.events is None and len(run.labels) == 1 for run in runs)
    tr = common_tr(runs)
    from_values = whole_runs and tr is None and window is None and kind in (None, "auto", "scans")
    estimates, reason = from_values and not _are_time_series(runs), ""
    if kind in (None, "auto"):
        kind, reason = _default_kind(runs, window, whole_runs, estimates)
    check_choice("samples", kind, KINDS)
    if window is not None and kind not in ("windows", "epochs"):
        raise InputError(f"A window does not apply to samples={kind}. Leave one of the two out.")
    if step is not None and kind not in ("windows", "scans"):
        raise InputError(f"A step does not apply to samples={kind}. Leave it out, or pass a window.")
    if kind == "blocks" and whole_runs:
        raise InputError("Each run is one block, whose mean standardising removes. Pass --window instead.")
    if kind == "betas" and (bare := [run for run in runs if run.events is None]):
        raise InputError(f"GLM estimates need events, and {listing(bare, 3)} has none. Use other samples.")

    lengths = _trial_lengths(runs)
    span = 1 if kind in ("scans", "betas") else _span(kind, window, lengths, tr)
    default_step = max(1, span // 4) if kind == "windows" else 1
    plan = Plan(kind, span, default_step if step is None else to_scans("step", step, tr), tr, betas, reason=reason)
    for run in runs:
        plan.check_tr(run)
    if kind == "windows":
        _check_window_fits(span, lengths, runs[0].space.size if whole_runs else 0)
    amounts = lengths.by_class(np.sum if kind == "betas" and betas != "trial" else np.mean, lengths.scans)
    run_lengths = lengths.by_class(np.median, lengths.run_scans)
    telling = not estimates and kind not in ("blocks", "betas") and run_lengths.min() < _ALIKE * run_lengths.max()
    return replace(
        plan,
        centre=not estimates,
        from_values=from_values,
        piece=max(int(run_lengths.min()), span, 2) if telling else None,
        unit_power=kind in ("blocks", "betas") and bool(amounts.max() > 1.25 * amounts.min()),
        whole_runs=whole_runs,
    )


def _are_time_series(runs: Sequence[Run]) -> bool:
    """Whether each row resembles the one before it, as scans do and estimates of separate trials do not."""
    scores = [zscore(run.data) for run in evenly_spaced(runs, 20)]
    return bool(np.median([np.vdot(z[1:], z[:-1]) / max(np.vdot(z, z), 1) for z in scores]) > _LEAST_MEMORY)


def trs_differ(own: float | None, wanted: float | None) -> bool:
    """False if either is unknown."""
    return bool(own and wanted and abs(own / wanted - 1) > _SAME)


def common_tr(runs: Sequence[Run]) -> float | None:
    known = [run.tr for run in runs if run.tr]
    return sorted(known)[len(known) // 2] if known else None


def _default_kind(runs: Sequence[Run], window: int | str | None, whole_runs: bool, estimates: bool) -> tuple[str, str]:
    trials = [run.trials for run in runs if run.trials is not None and len(run.trials.onset)]
    blocked = 2 * sum(trial.blocked for trial in trials) >= len(trials)
    if window is not None:
        return ("windows", "") if blocked else ("epochs", "the design is event-related")
    if trials and blocked:
        return "blocks", "the design is blocked"
    if trials:
        gaps = np.concatenate([np.diff(trial.onset) for trial in trials])
        if len(trials) == len(runs) and len(gaps) and np.median(gaps) < _RAPID:
            return "betas", "trials follow too closely for their responses to part"
        return "epochs", "trials are brief and far apart"
    if estimates:
        return "scans", "there is no TR, and the rows do not behave like a time series"
    return ("windows", "each run has one label") if whole_runs else ("scans", "each row has its own label")


def _trial_lengths(runs: Sequence[Run]) -> _Lengths:
    labels, scans = [], []
    for run in runs:
        first, last = stretches(run.labelling.trial)
        labels.append(run.labelling.label[first])
        scans.append(run.labelling.scan[last] - run.labelling.scan[first] + 1)
    run_scans = np.repeat([run.recording.n_scans for run in runs], [len(found) for found in labels])
    y, classes = pd.factorize(np.concatenate(labels))
    return _Lengths(y, classes, np.concatenate(scans), run_scans)


def stretches(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each unbroken stretch of one trial; -1 is no trial."""
    edges = np.concatenate([[True], trial[1:] != trial[:-1], [True]]).nonzero()[0]
    labelled = trial[edges[:-1]] >= 0
    return edges[:-1][labelled], edges[1:][labelled] - 1


def _span(kind: str, window: int | str | None, lengths: _Lengths, tr: float | None) -> int:
    if window is not None:
        return to_scans("window", window, tr)
    usual = int(np.median(lengths.scans))
    if kind == "blocks":
        return usual
    if kind == "epochs":
        return max(usual, round(_SHORTEST_EPOCH / tr) if tr else 1)
    shortest_class = int(lengths.by_class(np.median, lengths.scans).min())
    return max(1, min(round(_USUAL_WINDOW / tr) if tr else 30, shortest_class // 2))


def _check_window_fits(span: int, lengths: _Lengths, n_columns: int) -> None:
    longest = lengths.by_class(np.max, lengths.scans)
    if len(short := lengths.classes[longest < span]):
        turned = " Arrays must be samples × features: are these transposed?" * bool(longest.max() < span <= n_columns)
        raise InputError(
            f"A window of {span} scans is longer than every run or block of {listing(short)}. "
            f"The limit is {longest.min()} scans. Use a shorter window, or samples=epochs, which may run into rest."
            + turned
        )
