"""Cutting standardised runs into samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from crossbrain.core.errors import InputError
from crossbrain.core.events import DEFAULT_LAG, Trials, find_trials, scan_spans
from crossbrain.core.run import Run
from crossbrain.core.scaling import present_rows, zscore
from crossbrain.core.spill import stack_rows
from crossbrain.features import glm
from crossbrain.features.plan import Plan, stretches
from crossbrain.features.samples import Samples

_LEAST_PRESENT = 0.75  # share of a window's scans that must not be censored


class _Timeline(NamedTuple):
    """A run with a row for every scan, censored ones included."""

    run: Run
    values: np.ndarray
    present: np.ndarray


class _Cut(NamedTuple):
    """One run's samples; the fields after `rows` are `Samples.facts`."""

    rows: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    label: np.ndarray
    origin: np.ndarray
    end: np.ndarray
    lead: np.ndarray


def cut_samples(plan: Plan, runs: Sequence[Run], values: Callable[[Run], np.ndarray]) -> Samples:
    """The samples of these runs, whose cleaned rows `values` gives.

    A run with labels gives its labelled samples. One without gives a sample for each of its events, or else
    windows over its whole length.
    """
    cuts: list[_Cut] = []

    def rows_of_each_run() -> Iterator[np.ndarray]:
        for run in runs:
            plan.check_tr(run)
            cut = _CUTTERS[plan.kind](plan, _timeline(run, values(run)))
            cut = _in_pieces(cut, plan.piece, plan.width) if plan.piece and len(cut.rows) > plan.piece else cut
            cuts.append(cut._replace(rows=np.empty((len(cut.rows), 0))))  # the values are let go, run by run
            yield plan.at_equal_power(cut.rows)

    scans = stack_rows(rows_of_each_run())
    counts = [len(cut.row) for cut in cuts]
    facts = {name: np.concatenate([getattr(cut, name) for cut in cuts]) for name in _Cut._fields[1:]}
    facts["label"] = facts["label"].astype(object, copy=False)
    facts["source"] = np.repeat(np.arange(len(runs)), counts)
    shift = np.repeat(np.cumsum([0, *(len(cut.rows) for cut in cuts[:-1])]), counts)
    for name in ("row", "origin", "end"):
        facts[name] += shift
    unfolding = plan.kind == "windows" or (plan.kind == "scans" and plan.whole_runs and plan.centre)
    return Samples(scans, plan.width, facts, unfolding)


def _in_pieces(cut: _Cut, length: int, width: int) -> _Cut:
    """The same windows, each standardised within a piece of the run that is as long as a short run.

    Standardising takes more of the slow noise out of a short run than out of a long one. Where length goes with
    the class, a decoder would learn that, and score far above chance on noise.
    """
    stride = length - width + 1
    firsts, piece = np.unique(np.minimum(cut.row // stride * stride, len(cut.rows) - length), return_inverse=True)
    if not len(firsts):
        return cut
    rows = np.concatenate([zscore(cut.rows[first : first + length]) for first in firsts]) * cut.rows.std(axis=0)
    first, shift = firsts[piece], piece * length - firsts[piece]
    origin, end = np.maximum(cut.origin, first), np.minimum(cut.end, first + length)
    return cut._replace(
        rows=rows, row=cut.row + shift, origin=origin + shift, end=end + shift, lead=origin - cut.origin
    )


def _timeline(run: Run, values: np.ndarray) -> _Timeline:
    """Missing scans are interpolated, so that a window keeps its length in seconds."""
    n_scans = run.recording.n_scans
    kept = present_rows(run.data)
    scans = run.labelling.scan[kept]
    if len(scans) == n_scans:
        return _Timeline(run, values, kept)
    position = np.interp(np.arange(n_scans), scans, np.arange(len(scans)))
    before, after, values = np.floor(position).astype(int), np.ceil(position).astype(int), values[kept]
    share = (position - before).astype(values.dtype)[:, None]
    return _Timeline(run, (1 - share) * values[before] + share * values[after], np.isin(np.arange(n_scans), scans))


def _labelled_stretches(run: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, last = stretches(run.labelling.trial)
    scans = run.labelling.scan
    return scans[first], scans[last] + 1, run.labelling.label[first]


def _trials(run: Run, merged: bool) -> Trials | None:
    """The run's trials; where its events name no class of ours, every event, with no label."""
    if run.events is None or run.events.empty:
        return None
    if run.is_labelled:
        return run.trials
    names = run.events["trial_type"].fillna("").astype(str) if merged else np.arange(len(run.events)).astype(str)
    trials = find_trials(run.events.assign(trial_type=names), None)
    return trials._replace(label=np.full(len(trials.label), None))


def _windows_at(
    timeline: _Timeline, start: np.ndarray, width: int, label: np.ndarray, origin: np.ndarray, end: np.ndarray
) -> _Cut:
    """The windows that lie within the run and are mostly uncensored."""
    counted = np.concatenate([[0], np.cumsum(timeline.present)])
    kept = np.flatnonzero((start >= 0) & (start + width <= len(timeline.present)))
    kept = kept[counted[start[kept] + width] - counted[start[kept]] >= _LEAST_PRESENT * width]
    start = start[kept]
    return _Cut(timeline.values, start, start, start + width, label[kept], origin[kept], end[kept], 0 * kept)


def _estimates(rows: np.ndarray, start: np.ndarray, stop: np.ndarray, label: np.ndarray) -> _Cut:
    index = np.arange(len(rows))
    return _Cut(rows, index, start, stop, label, index, index + 1, 0 * index)


def _sliding(plan: Plan, timeline: _Timeline) -> _Cut:
    if timeline.run.is_labelled:
        origin, end, label = _labelled_stretches(timeline.run)
    else:
        origin, end, label = np.array([0]), np.array([len(timeline.present)]), np.array([None])
    counts = np.maximum(0, (end - origin - plan.span) // plan.step + 1)
    stretch = np.repeat(np.arange(len(origin)), counts)
    start = origin[stretch] + plan.step * (np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch])
    return _windows_at(timeline, start, plan.span, label[stretch], origin[stretch], end[stretch])


def _trial_spans(plan: Plan, timeline: _Timeline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first scan, the scan after the last, and the label of each trial."""
    run = timeline.run
    if run.is_labelled and (plan.kind == "blocks" or run.events is None):
        return _labelled_stretches(run)
    if run.tr and (trials := _trials(run, merged=plan.kind == "blocks")):
        return *scan_spans(trials.onset, trials.end, run.tr, run.lag), trials.label
    span = max(1, round(plan.span * plan.tr / run.tr)) if plan.tr and run.tr else plan.span
    windows = _sliding(replace(plan, span=span, step=max(1, span // 2)), timeline)
    return windows.start, windows.stop, windows.label


def _epochs(plan: Plan, timeline: _Timeline) -> _Cut:
    start, _, label = _trial_spans(plan, timeline)
    return _windows_at(timeline, start, plan.span, label, start, start + plan.span)


def _blocks(plan: Plan, timeline: _Timeline) -> _Cut:
    start, stop, label = _trial_spans(plan, timeline)
    scans = np.arange(len(timeline.present))
    members = (start[:, None] <= scans) & (scans < stop[:, None]) & timeline.present
    kept = members.any(axis=1)
    weights = (members[kept] / members[kept].sum(axis=1, keepdims=True)).astype(timeline.values.dtype)
    return _estimates(weights @ timeline.values, start[kept].clip(0), stop[kept].clip(max=len(scans)), label[kept])


def _betas(plan: Plan, timeline: _Timeline) -> _Cut:
    run, present = timeline.run, timeline.present
    trials = _trials(run, merged=False)
    if trials is None or run.events is None or run.tr is None:
        raise InputError(f"{run} has no events, and GLM estimates need onsets. Give its events; labels may be absent.")
    # The response function holds the usual delay, so only a departure from that shifts the onsets.
    times = np.flatnonzero(present) * run.tr - (run.lag - DEFAULT_LAG)
    design = glm.responses(trials.onset, trials.end, times)
    nuisance = [glm.drifts(len(present), run.tr)[present]]
    if run.classes is not None and run.is_labelled:
        others = find_trials(run.events[~run.events["trial_type"].isin(list(run.classes))], None)
        nuisance.append(glm.responses(others.onset, others.end, times) @ _indicators(others.label)[0])
    start, stop = scan_spans(trials.onset, trials.end, run.tr, run.lag)
    seen = (start < len(present)) & (stop > 0) & (design.max(axis=0, initial=0) > 0)
    nuisance.append(design[:, ~seen])
    design, start, stop, label = (
        design[:, seen],
        start[seen].clip(0),
        stop[seen].clip(max=len(present)),
        trials.label[seen],
    )
    if plan.betas == "condition" and run.is_labelled:
        members, first = _indicators(label)
        weights = glm.condition_estimators(design @ members, np.hstack(nuisance))
        start, stop, label = start[first], (stop[:, None] * members).max(axis=0, initial=0), label[first]
    else:
        weights = glm.trial_estimators(design, np.hstack(nuisance))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True) + 1e-12  # every estimate in units of its own noise
    return _estimates(weights.astype(timeline.values.dtype) @ timeline.values[present], start, stop, label)


def _indicators(label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trials × conditions, and the first trial of each condition."""
    codes, names = pd.factorize(label)
    return np.eye(len(names), dtype=int)[codes], np.unique(codes, return_index=True)[1]


_CUTTERS = {"scans": _sliding, "windows": _sliding, "blocks": _blocks, "epochs": _epochs, "betas": _betas}
