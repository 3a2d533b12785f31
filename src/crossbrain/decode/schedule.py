"""Whether a decoder uses response templates, how they join its blend, and when data do better without them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crossbrain.core.metrics import balanced_weights
from crossbrain.core.progress import track
from crossbrain.core.storable import Storable
from crossbrain.decode.blend import Blend, fit_blend
from crossbrain.decode.templates import Templates
from crossbrain.decode.validation import Validation
from crossbrain.features.samples import Samples

_USUALLY_ON_SCHEDULE = 0.9
_LEAST_USEFUL = 0.25  # share of the other models' gain over guessing that templates must reach alone, to be pursued
_LEAST_WORTH_A_GATE = 0.005  # expected gain in accuracy


@dataclass(frozen=True, eq=False)
class Schedule(Storable):
    """Templates, their blend with the other models, and the least evidence for them in a lone window and in a run."""

    templates: Templates
    blend: Blend
    least_in_window: float
    least_in_run: float

    def probabilities(self, samples: Samples, scores: Sequence[np.ndarray], plain: np.ndarray) -> np.ndarray:
        """The blend's probabilities, or else `plain` for samples that the templates explain badly."""
        matches = self.templates.scores(samples)
        runs = samples.facts.get("source")
        fits = _evidence(matches, runs) > (self.least_in_window if runs is None else self.least_in_run)
        return np.where(fits[:, None], self.blend.probabilities([*scores, _margins(matches)]), plain)


class Finding(NamedTuple):
    """The schedule if templates add to the other models, and how they did alone if they were pursued."""

    schedule: Schedule | None = None
    alone: Blend | None = None


def try_templates(validation: Validation, scores: Sequence[np.ndarray], plain: Blend) -> Finding:
    """`scores` are the other models' on the held-out samples, and `plain` is their blend."""
    samples, truth, n_independent = validation.samples, validation.truth, validation.n_independent
    pooled, apart = (
        samples.with_facts(schedule=samples.table(*keys).groupby(keys).ngroup().to_numpy())
        for keys in (["y", "lead"], ["y", "lead", "repeat"])
    )
    groupings = [pooled, apart] if apart["schedule"].max() > pooled["schedule"].max() else [pooled]
    options = []
    for grouped in track(groupings, "Trying templates"):
        if (matches := _held_out_matches(grouped, validation, plain)) is not None:
            options.append((fit_blend([*scores, _margins(matches[0])], truth, n_independent), grouped, matches))
    if not options:
        return Finding()
    blend, grouped, matches = min(options, key=lambda option: option[0].loss)
    alone = fit_blend([_margins(matches[0])], truth, n_independent)
    if not blend.beats(plain, n_independent):
        return Finding(None, alone)

    def right(probabilities: np.ndarray) -> np.ndarray:
        return (probabilities.argmax(axis=1) == truth) * balanced_weights(truth) / len(truth)

    without = right(plain.probabilities(scores))
    on, off = (without - right(blend.probabilities([*scores, _margins(variant)])) for variant in matches)
    gains = np.r_[_USUALLY_ON_SCHEDULE * on, (1 - _USUALLY_ON_SCHEDULE) * off]
    least = (
        _best_threshold(np.concatenate([_evidence(variant, runs) for variant in matches]), gains)
        for runs in (None, samples["source"][validation.held_out])
    )
    return Finding(Schedule(Templates().fit(grouped.take(validation.final)), blend, *least), alone)


def _held_out_matches(samples: Samples, validation: Validation, plain: Blend) -> np.ndarray | None:
    """The templates' scores on and off schedule, or None if the first fold shows them to be hopeless."""
    folds = []
    for train, test in validation.splits:
        folds.append(Templates().fit(samples.take(train)).match(samples.take(test), off_schedule=True))
        if len(folds) == 1:
            guessing = np.log(validation.y.max() + 1)
            alone = fit_blend([_margins(folds[0][0])], validation.y[test], validation.n_independent)
            if guessing - alone.loss < _LEAST_USEFUL * (guessing - plain.loss):
                return None
    return np.concatenate(folds, axis=1)


def _margins(matches: np.ndarray) -> np.ndarray:
    """The templates' scores as the blend takes them: below the best class's, and compressed.

    People respond more or less strongly, and a small lead in a weak responder is worth more than its size.
    """
    return np.arcsinh((matches - matches.max(axis=1, keepdims=True)) / 2)


def _evidence(matches: np.ndarray, runs: np.ndarray | None) -> np.ndarray:
    """How well the best template explains each window or, given `runs`, the windows of its run on average."""
    evidence = np.arcsinh(matches.max(axis=1).astype(float) / 4)  # some tasks give ten times the evidence of others
    return evidence if runs is None else np.bincount(runs, evidence)[runs] / np.bincount(runs)[runs]


def _best_threshold(evidence: np.ndarray, gains: np.ndarray) -> float:
    """The evidence under which doing without templates gains most; -inf if they help even off schedule."""
    levels, level = np.unique(evidence, return_inverse=True)
    totals = np.cumsum(np.bincount(level, gains))
    best = int(totals.argmax())
    return float(levels[best : best + 2].mean()) if totals[best] > _LEAST_WORTH_A_GATE else -np.inf
