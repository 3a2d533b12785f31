"""Validation within the training set, which chooses settings and calibrates probabilities."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from crossbrain.core.splits import deal
from crossbrain.features.samples import Samples

_FOLDS = 4
_FEWEST_IN_CLASS = 50  # held-out samples, without which no fold is skipped
_FEWEST_POOLS, _MOST_POOLS = 400, 3000


class Validation:
    """Training samples with their inner folds.

    The samples' facts also hold `y`, the class; `family`, the subject or group; `reserved`, true for samples that
    validate and never train; and `trusted`, false for samples that an aligner was fitted on, which look too easy.
    Whole families are held out if there are enough, else whole runs, else stretches of time.
    Where the columns were chosen by the labels, `columns_for` gives the scans as chosen by some samples alone.
    """

    def __init__(self, samples: Samples, columns_for: Callable[[Samples], np.ndarray] | None = None) -> None:
        self.samples, self.y, self.columns_for = samples, samples["y"], columns_for
        self._by_fold: dict[bytes, Samples] = {}
        self.final = np.flatnonzero(~samples["reserved"])
        self.level, folds = self._folds()
        self._use([split for fold in folds if len((split := self._split(fold))[1])])
        self.n_covering = self._whole_windows(self.final)

    @property
    def is_possible(self) -> bool:
        return len(np.unique(self.truth)) > 1

    def held_out_scores(self, score: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """`score(train, test)` of each fold, joined along the last axis but one in the order of `truth`."""
        return np.concatenate([score(train, test) for train, test in self.splits], axis=-2)

    def pools(self) -> np.ndarray | None:
        """For each sample, a number that it shares with its neighbours in a stretch; None if samples are few."""
        size = len(self.y) / _FEWEST_POOLS
        if size < 1.5 or not self.samples.unfolding or self.level == "stretches of time":
            return None
        _, first, stretch, counts = np.unique(
            self.samples["origin"], return_index=True, return_inverse=True, return_counts=True
        )
        if len(first) > _MOST_POOLS:
            return self._merged_stretches(first)[stretch]
        parts = np.maximum(1, np.round(counts / size).astype(int))
        place = np.arange(len(stretch)) - first[stretch]
        return (np.cumsum(parts) - parts)[stretch] + place * parts[stretch] // counts[stretch]

    def _merged_stretches(self, first: np.ndarray) -> np.ndarray:
        """Pools of several stretches of one class and fold, so that the solver's work stops growing with the study."""
        role = self.samples["reserved"].astype(int)
        for train, _ in self.splits:
            role = 2 * role + np.isin(np.arange(len(role)), train)
        stretches = pd.DataFrame({"role": role[first], "y": self.y[first]})
        turn = stretches.groupby(["role", "y"]).cumcount() * _MOST_POOLS // len(first)
        return stretches.assign(turn=turn).groupby(["role", "y", "turn"]).ngroup().to_numpy()

    def on(self, scans: np.ndarray) -> "Validation":
        """The same samples and folds, over other columns."""
        if scans is self.samples.scans:
            return self
        other = copy(self)
        other.samples, other.columns_for = replace(self.samples, scans=scans), None
        return other

    def samples_for(self, train: np.ndarray) -> Samples:
        """All samples, in the columns that the fold which trains on `train` would have."""
        if self.columns_for is None:
            return self.samples
        if (fold := train.tobytes()) not in self._by_fold:
            self._by_fold[fold] = replace(self.samples, scans=self.columns_for(self.samples.take(train)))
        return self._by_fold[fold]

    def thinned(self, most: int, seed: int) -> "Validation":
        """At most `most` samples, shared evenly between the classes and spread over subjects and time."""
        if len(self.y) <= most:
            return self
        rng, counts = np.random.default_rng(seed), np.bincount(self.y)
        quotas = np.r_[0, np.sort(counts)]  # a small class leaves the rest of its share to the others
        quota = max(8, int(np.interp(most, np.minimum(counts, quotas[:, None]).sum(axis=1), quotas)))
        kept = []
        for label, count in enumerate(counts):
            edges = np.linspace(0, count, min(count, quota) + 1).astype(int)
            kept.append(np.flatnonzero(self.y == label)[rng.integers(edges[:-1], edges[1:])])
        return Validation(self.samples.take(np.sort(np.concatenate(kept))), self.columns_for)

    def shortened(self, enough: float) -> "Validation":
        """With no more folds than hold out `enough` whole windows, of every class and of several subjects or runs."""
        if self.n_independent <= enough or self.level == "stretches of time":
            return self
        other, units = copy(self), self.samples["family" if self.level == "subjects" else "source"]
        for n_folds in range(1, len(self.splits)):
            other._use(self.splits[:n_folds])
            in_rarest_class = np.bincount(other.truth, minlength=self.y.max() + 1).min()
            varied = in_rarest_class >= _FEWEST_IN_CLASS and len(np.unique(units[other.held_out])) >= _FOLDS
            if other.n_independent >= enough and varied:
                return other
        return self

    def _use(self, splits: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.splits = splits
        self.held_out = np.concatenate([test for _, test in splits]) if splits else np.zeros(0, dtype=int)
        self.truth, self.n_independent = self.y[self.held_out], self._whole_windows(self.held_out)

    def _whole_windows(self, chosen: np.ndarray) -> float:
        """Overlapping windows repeat each other, so evidence is counted in whole windows' worth of scans."""
        table = self.samples
        starts = np.sort((table["source"] * (table["stop"].max() + table.width) + table["start"])[chosen])
        return 1 + float(np.clip(np.diff(starts), 1, table.width).sum()) / table.width

    def _folds(self) -> tuple[str, list[np.ndarray]]:
        if self.samples["reserved"].any():
            return "subjects", [self.samples["reserved"]]
        for level, column in (("subjects", "family"), ("runs", "source")):
            units, n_classes = self.samples[column], self.y.max() + 1
            pairs = np.column_stack(np.divmod(np.unique(units * n_classes + self.y), n_classes))
            spread = np.bincount(pairs[:, 1]) > 1
            if spread.sum() >= max(2, len(spread) / 2):
                labels_of: dict[int, list[int]] = {}
                for unit, label in pairs.tolist():
                    labels_of.setdefault(unit, []).append(label)
                return level, [np.isin(units, fold) for fold in deal(labels_of, _FOLDS)]
        within_class = pd.Series(self.y).groupby(self.y)
        part = (within_class.cumcount() * _FOLDS // within_class.transform("size")).to_numpy()
        return "stretches of time", [part == fold for fold in range(_FOLDS)]

    def _split(self, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, width = self.samples["row"], self.samples.width
        tested = np.sort(rows[fold])
        overlaps = np.searchsorted(tested, rows + width) > np.searchsorted(tested, rows - width, side="right")
        train = ~overlaps & ~self.samples["reserved"]
        stranded = np.bincount(self.y, train)[self.y] == 0  # a class that only this fold has must stay in training
        test = fold & ~stranded & (self.samples["trusted"] | ~self.samples["trusted"].any())
        return np.flatnonzero(train | stranded), np.flatnonzero(test)
