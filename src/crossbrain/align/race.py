"""Trials of aligners on held-out rows, which take one more fold only while a comparison is in doubt."""

from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from math import erfc, exp, pi, sqrt

import numpy as np

from crossbrain.align.base import Aligner
from crossbrain.align.validation import Fold, Similarities, evidence, is_clearly_better, standard_error
from crossbrain.core.kept import remembered
from crossbrain.core.once import once

TOLERANCE = 0.01
_SHARES = (0.01, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.96, 0.99)
_FIRST_LOOK = 6, 100  # held-out rows, and those of all subjects together, before anything is decided
_PROOF = 16  # held-out rows, before a rival can win


class Race:
    """The folds, each made when it is first needed. Every trial takes the first `n_first`.

    No work is spent on a gain under `tolerance`, as a share of the way to chance or to certainty, whichever is
    nearer. At 0, every trial takes all folds. `key` names the folds, if trials are to be kept for resuming.
    """

    def __init__(self, folds: Iterator[Fold], tolerance: float = TOLERANCE, key: str | None = None) -> None:
        self.folds: list[Fold] = []
        self._unmade, self.tolerance, self.key = folds, tolerance, key
        for fold in folds:
            self.folds.append(fold)
            counts = self._counts(len(self.folds))
            if tolerance and len(counts) >= _FIRST_LOOK[0] and counts.sum() >= _FIRST_LOOK[1]:
                break
        self.n_first = len(self.folds)

    def _has(self, n_folds: int) -> bool:
        self.folds += islice(self._unmade, max(0, n_folds - len(self.folds)))
        return len(self.folds) >= n_folds

    def look_for_signal(self, trial: "Trial") -> None:
        """Widens the first look until `trial` beats chance. On rows without signal, every comparison is a tie."""
        while not is_clearly_better(trial.gains(self.n_first), 0, 3) and self._has(self.n_first + 1):
            self.n_first += 1

    def lead(self, rival: "Trial | Pair", best: "Trial | Pair", n_errors: float = 0) -> float:
        """What `rival` gains, or 0 if that is under `n_errors` standard errors."""
        enough = self.worth_having(best)
        for n_folds in count(self.n_first):
            baseline, gains = best.gains(n_folds), rival.gains(n_folds)
            gain, error = float(np.mean(gains - baseline)), standard_error(gains - baseline)
            better = is_clearly_better(gains, baseline, n_errors)
            # Rows differ in what suits them, which the error hides while they are few.
            is_proven = better and len(self._counts(n_folds)) >= _PROOF
            is_settled = _regret(gain, error) <= enough and (is_proven or (not better and gain <= 2 * enough))
            if is_settled or not self._has(n_folds + 1):
                break
        return gain * better

    def _counts(self, n_folds: int) -> np.ndarray:
        """For each row that the first folds score, how many subjects have it."""
        counts = np.concatenate([fold.scored.sum(axis=0) for fold in self.folds[:n_folds]])
        return counts[counts > 0]

    def worth_having(self, best: "Trial | Pair") -> float:
        """The least gain on `best` that more work is spent on."""
        return self.tolerance * max(min(best.score, self._certainty - best.score), 0.2)

    @once
    def _certainty(self) -> float:
        """The score of an aligner that is never in doubt."""
        offered = [fold.rivals()[2].sum(axis=1) for fold in self.folds[: self.n_first]]
        return float(np.log(np.concatenate(offered)).mean())


def _regret(gain: float, error: float) -> float:
    """What is lost on average by going with the sign of `gain`, if its error is normal."""
    z = abs(gain) / (error or 1)
    return error * (exp(-z * z / 2) / sqrt(2 * pi) - z * erfc(z / sqrt(2)) / 2)


def _around(share: float) -> tuple[float, ...]:
    place = _SHARES.index(share)
    return share, *_SHARES[max(0, place - 1) : place + 2]


class Trial:
    """An aligner, and how it does on the held-out rows."""

    def __init__(self, aligner: Aligner, race: Race) -> None:
        self.aligner, self.race = aligner, race
        self._by_fold: list[Similarities] = []
        self._gains: dict[int, np.ndarray] = {}

    @property
    def score(self) -> float:
        return float(self.gains(self.race.n_first).mean())

    @property
    def mean_square(self) -> float:
        return self.similarities(self.race.n_first).mean_square

    def gains(self, n_folds: int) -> np.ndarray:
        if n_folds not in self._gains:
            self._gains[n_folds] = evidence([self.similarities(n_folds)])
        return self._gains[n_folds]

    def similarities(self, n_folds: int) -> Similarities:
        self._by_fold += map(self._scored, range(len(self._by_fold), n_folds))
        return Similarities.joined(self._by_fold[:n_folds]) if n_folds > 1 else self._by_fold[0]

    def _scored(self, index: int) -> Similarities:
        def fields() -> dict[str, np.ndarray]:
            return vars(Similarities.on(self.race.folds[index], self.aligner))

        key = self.race.key
        return Similarities(**remembered(lambda: (key, index, self.aligner), fields) if key else fields())


class Pair:
    """Two trials side by side. `share` is the first one's of the variance: the best on all folds seen so far."""

    def __init__(self, first: Trial, second: Trial, share: float = 0.4) -> None:
        self.trials, self.share = (first, second), share
        self._gains: dict[int, np.ndarray] = {}

    @property
    def score(self) -> float:
        return float(self.gains(self.trials[0].race.n_first).mean())

    def gains(self, n_folds: int) -> np.ndarray:
        if n_folds not in self._gains:
            parts = [trial.similarities(n_folds) for trial in self.trials]
            gains = cache(lambda share: evidence(parts, (share, 1 - share)))
            while (best := max(_around(self.share), key=lambda share: gains(share).mean())) != self.share:
                self.share = best
            self._gains[n_folds] = gains(self.share)
        return self._gains[n_folds]
