"""Balanced accuracy at some of a map's places, under the true labels and under shuffled ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from crossbrain.align.neighbourhoods import batches_by_size, padded
from crossbrain.core.linalg import Array, beside, namespace, on_device
from crossbrain.core.resources import memory_budget, require_memory
from crossbrain.evaluation.maps.learners import BatchedRidge, Folds, OneByOne
from crossbrain.evaluation.maps.problems import Problem
from crossbrain.features.base import batches
from crossbrain.features.correlation import Correlation

_BATCH_VALUES = 2**22  # enough to hide Python's overhead; larger batches leave the processor's cache
_GPU_BATCH_VALUES = 2**27
_MOST_TARGETS = 2**24  # folds × samples × classes × labellings
_FEWEST_TASKS = 16


@dataclass(frozen=True, eq=False)
class Labellings:
    """Sample i has the class `labels[l, slot[i]]` under labelling l; the first is the truth. Only `kept` ones count.

    `own[s, c]` is what one right answer on class c adds to subject s's score, and `credit[l, s, c]` what it adds to
    the group's: the mean over classes of the mean recall of the subjects that have the class.
    """

    labels: np.ndarray
    slot: np.ndarray
    kept: np.ndarray
    own: np.ndarray
    credit: np.ndarray

    @classmethod
    def of(
        cls, labels: np.ndarray, slot: np.ndarray, kept: np.ndarray, subject: np.ndarray, problems: Sequence[Problem]
    ) -> "Labellings":
        scored = np.concatenate([problem.samples[test] for problem in problems for _, test in problem.folds])
        scored, shape = scored[kept[scored]], (int(subject.max()) + 1, int(labels.max()) + 1)
        cells = (subject[scored] * shape[1] + line[slot[scored]] for line in labels)
        counts = np.stack([np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape) for cell in cells])
        recall, n_subjects = (counts > 0) / np.maximum(counts, 1), (counts > 0).sum(axis=1, keepdims=True)
        credit = recall / np.maximum(n_subjects, 1) / (n_subjects > 0).sum(axis=2, keepdims=True)
        own = recall[0] / np.maximum((counts[0] > 0).sum(axis=1, keepdims=True), 1)
        return cls(labels, slot, kept, own, credit)

    def chance(self, problems: Sequence[Problem], subject: np.ndarray) -> float:
        """What guessing scores. It is above 1 / classes where some folds have fewer classes to choose from."""
        guessed, y = 0.0, self.labels[0, self.slot]
        for problem in problems:
            for train, test in (map(problem.samples.take, fold) for fold in problem.folds):
                guessed += float(self.credit[0, subject[test], y[test]].sum()) / len(np.unique(y[train]))
        return round(max(guessed, 1 / int(self.credit[0].any(axis=0).sum())), 6)

    def folds_of(self, problem: Problem) -> Folds:
        kept = self.kept[problem.samples]
        folds = [(train[kept[train]], test[kept[test]]) for train, test in problem.folds]
        return [(train, test) for train, test in folds if len(train) and len(test)]


@dataclass(frozen=True, eq=False)
class Scorer:
    """`subject` numbers each sample's subject. With a `width` above 1, features are correlations within windows."""

    scans: np.ndarray
    problems: list[Problem]
    subject: np.ndarray
    width: int
    learner: BatchedRidge | OneByOne
    truth: Labellings
    shuffles: Labellings | None

    def tasks(self, members: Sequence[np.ndarray]) -> list[tuple[int, int]]:
        """Stretches of places whose columns fit in memory together, and are numerous enough to share out."""
        ends, largest = np.cumsum([len(columns) for columns in members]), max(map(len, members))
        n_rows = max(problem.span.stop - problem.span.start for problem in self.problems)
        problem = max(self.problems, key=lambda own: len(own.samples))
        fits = self.learner.on(self.truth.labels[:, problem.samples], problem.folds, shuffled=False)
        remedy = "Use a smaller radius, smaller regions or fewer folds."
        require_memory(4 * self._values_each(fits, problem, largest), f"Decoding {largest:,} columns at once", remedy)
        size = min(np.clip(ends[-1] // _FEWEST_TASKS, *self.learner.columns_in_task), memory_budget() // (64 * n_rows))
        firsts = np.flatnonzero(np.diff((ends - 1) // max(size, 1), prepend=-1))
        return list(pairwise([*firsts.tolist(), len(members)]))

    def identity(self) -> tuple:
        """All that the scores of a place depend on."""
        problems = [(p.samples, p.span.start, p.span.stop, p.rows, p.folds) for p in self.problems]
        labellings = [(own.labels, own.slot, own.kept) for own in (self.truth, self.shuffles) if own]
        return "places", self.scans, problems, self.subject, self.width, vars(self.learner), labellings

    def score(self, members: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As rows × places: each subject's score, the group's, and the test's statistic under each labelling."""
        columns, local = np.unique(np.concatenate(members), return_inverse=True)
        members = [np.sort(own) for own in np.split(local, np.cumsum([len(own) for own in members])[:-1])]
        n_shuffles = 0 if self.shuffles is None else len(self.shuffles.labels)
        subjects, group, tested = (np.zeros((n, len(members))) for n in (len(self.truth.own), 1, n_shuffles))
        for problem in self.problems:
            values = np.zeros((len(columns) + 1, problem.span.stop - problem.span.start), np.float32)  # the last pads
            values[:-1] = self.scans[problem.span].take(columns, axis=1).T
            values = on_device(values, self.learner.device)
            self._add_truth(values, members, problem, subjects, group[0])
            if self.shuffles is not None:
                self._add_shuffles(values, members, problem, self.shuffles, tested)
        return subjects, group, tested

    def _n_features(self, n_columns: int) -> int:
        return n_columns if self.width == 1 else max(1, n_columns * (n_columns - 1) // 2)

    def _values_each(self, fits: Any, problem: Problem, n_columns: int) -> int:
        windows = 0 if self.width == 1 else len(problem.rows) * n_columns * (2 * self.width + n_columns)
        return fits.values_each(self._n_features(n_columns)) + windows

    def _add_truth(
        self, values: Array, members: Sequence[np.ndarray], problem: Problem, subjects: np.ndarray, group: np.ndarray
    ) -> None:
        folds, people = self.truth.folds_of(problem), self.subject[problem.samples]
        y = self.truth.labels[0, self.truth.slot[problem.samples]]
        scored = np.concatenate([test for _, test in folds])
        own, column = np.unique(people[scored], return_inverse=True)
        shares = sparse.csr_array((self.truth.own[people, y][scored], (column, np.arange(len(scored)))))
        credit = self.truth.credit[0, people, y][scored]
        for batch, by_fold in self._hits(values, members, problem, self.learner.on(y[None], folds, shuffled=False)):
            hits = np.concatenate(list(by_fold), axis=1)[..., 0].T
            subjects[own[:, None], batch] += shares @ hits
            group[batch] += credit @ hits

    def _add_shuffles(
        self, values: Array, members: Sequence[np.ndarray], problem: Problem, shuffles: Labellings, tested: np.ndarray
    ) -> None:
        if not (folds := shuffles.folds_of(problem)):
            return
        size = min(self._n_features(max(map(len, members))), len(problem.samples))
        each = (len(folds) + 2) * (len(problem.samples) + 3 * size) * shuffles.credit.shape[2]
        room = min(_MOST_TARGETS, memory_budget() // 32)
        people, slot = self.subject[problem.samples], shuffles.slot[problem.samples]
        for lines in batches(len(tested), each, room):
            labels, table = shuffles.labels[lines][:, slot], shuffles.credit[lines]
            credits = [table[np.arange(len(labels)), people[test, None], labels[:, test].T] for _, test in folds]
            for batch, by_fold in self._hits(values, members, problem, self.learner.on(labels, folds, shuffled=True)):
                pairs = zip(by_fold, credits, strict=True)
                tested[lines, batch] += sum(np.einsum("ptl,tl->lp", hits, credit) for hits, credit in pairs)

    def _hits(
        self, values: Array, members: Sequence[np.ndarray], problem: Problem, fits: Any
    ) -> Iterator[tuple[list[int], Iterator[np.ndarray]]]:
        """Batches of places, each with its hits in every fold."""
        sizes = [len(own) for own in members]
        room = min(_BATCH_VALUES if isinstance(values, np.ndarray) else _GPU_BATCH_VALUES, memory_budget() // 32)
        n_places = self.learner.batched * room // self._values_each(fits, problem, max(sizes))
        for batch in batches_by_size(sizes, n_places * max(sizes)):
            x = values[beside(padded([members[index] for index in batch], -1), values)]
            yield batch, fits.hits(x if self.width == 1 else _correlations(x, problem.rows, self.width))


def _correlations(scans: Array, starts: np.ndarray, width: int) -> Array:
    """Places × pairs × windows, from places × columns × scans. A lone column has one feature, which is 0."""
    xp, windows = namespace(scans), scans.mT[:, beside(starts[:, None] + np.arange(width), scans)]
    if scans.shape[1] == 1:
        return 0 * windows[:, :, 0].mT
    pairs = Correlation().compute(xp.reshape(windows, (-1, *windows.shape[2:])))
    return xp.reshape(pairs, (len(scans), len(starts), -1)).mT
