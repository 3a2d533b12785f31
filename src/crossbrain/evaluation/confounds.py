"""The confound check: the labels decoded from head motion, or from time in the run, on the decoder's own folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crossbrain.core import metrics
from crossbrain.core.errors import InputError, listing
from crossbrain.core.metrics import class_codes
from crossbrain.core.run import Run
from crossbrain.core.splits import families
from crossbrain.decode.closed_form import primal_ridge
from crossbrain.evaluation.findings import MOTION, TIME, Confound
from crossbrain.evaluation.score import Score, confusion_of
from crossbrain.evaluation.setup import Setup
from crossbrain.features.activity import Activity
from crossbrain.features.plan import stretches
from crossbrain.features.samples import Samples
from crossbrain.features.sampling import cut_samples

_FEWEST_FAMILIES = 4  # with fewer, the interval is taken over runs
_PENALTY = 1.0
_SLOW = 0.05  # share of a run over which a slow trend in the classes is smoothed
_SAME_LENGTH = 0.99

# From the training samples, their classes numbered without gaps, and the scored samples, to the predicted classes.
Predictor = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def check_confounds(setup: Setup, predictions: pd.DataFrame, chance: float, notes: list[str]) -> dict[str, Confound]:
    """Why motion could not be checked, in a study that has some, goes into `notes`."""
    runs, found = setup.labelled_runs, {}
    try:
        motion = _motion_samples(setup, runs)
    except InputError as reason:
        motion = None
        notes.append(f"Head motion was not checked as a confound. {reason}")
    if motion is not None:
        score = _held_out(setup, motion, np.ones(len(motion), dtype=bool), _from_motion(motion))
        found["motion"] = Confound(**vars(score), title=MOTION, chance=chance)
    if any(run.tr for run in runs) or _has_blocks(runs):
        samples = setup.design() if motion is None else motion
        kept, remark = _shared_span(samples, runs, predictions)
        score = _held_out(setup, samples, kept, _from_time(samples["start"]))
        found["time"] = Confound(**vars(score), title=TIME, chance=chance, remark=remark)
    return found


def _held_out(setup: Setup, samples: Samples, kept: np.ndarray, predict: Predictor) -> Score:
    runs, classes = setup.labelled_runs, setup.study.classes
    y, tested, predicted = class_codes(samples["label"], classes), [], []
    for train, scored in setup.fold_rows(samples):
        train, scored = train[kept[train]] if kept[train].any() else train, scored[kept[scored]]
        present, codes = np.unique(y[train], return_inverse=True)
        tested.append(scored)
        predicted.append(present[predict(train, codes, scored)])
    rows, numbers = np.concatenate(tested), range(len(classes))
    source = samples["source"][rows]
    table = pd.DataFrame({"label": y[rows], "predicted": np.concatenate(predicted)})
    table["subject"] = np.array([run.subject for run in runs], dtype=object)[source]
    family = families(runs)
    score = Score.of(table, numbers, family)
    unit = source if len({family[s] for s in score.subjects}) < _FEWEST_FAMILIES else table["subject"].map(family)
    confusions = metrics.confusion_matrices(pd.factorize(unit)[0], y[rows], np.concatenate(predicted), len(classes))
    return replace(score, interval=metrics.jackknife_interval(confusions, metrics.SHARED_TRAINING))


def _motion_samples(setup: Setup, runs: Sequence[Run]) -> Samples | None:
    """The decoder's samples, cut from head motion. Runs are not standardised, as how much the head moves counts."""
    motions = {run: run.motion() if run.motion else None for run in runs}
    lacking = [run for run, motion in motions.items() if motion is None or not np.isfinite(motion).all()]
    if all(motion is None for motion in motions.values()):
        return None
    if lacking:
        raise InputError(f"It is missing or has gaps for {listing(lacking, 3)}.")
    plan = replace(setup.plan, piece=None, unit_power=False)
    return cut_samples(plan, runs, lambda run: _motion_columns(run, np.asarray(motions[run]))[run.labelling.scan])


def _motion_columns(run: Run, motion: np.ndarray) -> np.ndarray:
    """Position and speed in each scan, and again as they were one lag earlier, when the event took place."""
    steps = np.abs(np.diff(motion, axis=0)) if len(motion) > 1 else 0 * motion
    speed = np.sqrt(steps[(np.arange(len(motion)) - 1).clip(0)])  # the root keeps one jerk from ruling a sample
    now = np.hstack([motion - motion.mean(axis=0), speed]).astype(np.float32)
    lag = round(run.lag / run.tr) if run.tr and run.events is not None else 0
    return np.hstack([now, now[(np.arange(len(now)) - lag).clip(0, len(now) - 1)]])


def _from_motion(samples: Samples) -> Predictor:
    """Ridge on each sample's means. It is linear, so the wider wandering of a longer run tells it nothing."""
    x = Activity().fit_samples(samples, np.arange(1)).of_samples(samples).astype(float)

    def predict(train: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
        centre, spread = x[train].mean(axis=0), x[train].std(axis=0) + 1e-12
        (weights,), (intercepts,) = primal_ridge((x[train] - centre) / spread, y, [_PENALTY])
        return ((x[scored] - centre) / spread @ weights + intercepts).argmax(axis=1)

    return predict


def _from_time(start: np.ndarray) -> Predictor:
    """The class that is most usual at that scan of the training runs, or else around it."""
    from scipy.ndimage import gaussian_filter1d

    length = int(start.max()) + 1

    def predict(train: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
        counts = np.bincount(y * length + start[train], minlength=(y.max() + 1) * length).reshape(-1, length)
        shares = counts / counts.sum(axis=1, keepdims=True)
        density = sum(gaussian_filter1d(shares, width, mode="constant") for width in (0.5, 1 + _SLOW * length))
        return np.round(density, 12).argmax(axis=0)[start[scored]]

    return predict


def _has_blocks(runs: Sequence[Run]) -> bool:
    """Without a TR, rows that each have another label are estimates in some order, and not moments in time."""
    spans = [stretches(run.labelling.trial) for run in runs]
    return bool(np.median(np.concatenate([last - first for first, last in spans])) > 0)


def _shared_span(samples: Samples, runs: Sequence[Run], predictions: pd.DataFrame) -> tuple[np.ndarray, str]:
    """Which samples count for time, and why if not all.

    Where some classes have longer runs, a late sample gives its class away through the run's length alone. The
    decoder is told neither that nor the time, so its own score on the span that all runs have is reported instead.
    """
    table = samples.table("label", "source")
    table["length"] = np.array([run.recording.n_scans for run in runs])[samples["source"]]
    lengths = table.drop_duplicates(["label", "source"]).groupby("label", sort=False)["length"].mean()
    shortest = int(table["length"].min())
    kept, early = samples["stop"] <= shortest, predictions[predictions["stop"] <= shortest]
    classes = list(lengths.index)
    if lengths.min() > _SAME_LENGTH * lengths.max() or set(early["label"]) != set(predictions["label"]):
        return np.ones(len(samples), dtype=bool), ""
    return kept, (
        f"Some classes have longer runs than others, so only the first {shortest} scans, which all runs have, were "
        f"counted; on those the decoder scores {metrics.balanced_accuracy(confusion_of(early, classes)):.1%}."
    )
