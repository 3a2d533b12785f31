"""Cross-validated ridge classifiers of many neighbourhoods and many labellings at once, on the array API.

With weights w, let m be the weighted mean of the training samples, S their weighted scatter about it, m_c the mean of
class c and m̄ the mean of the m_c. A sample x goes to the class with the largest (x − m̄)' (S + penalty · I)⁻¹ m_c.
With weights that balance the classes, that is scikit-learn's `RidgeClassifier(penalty, class_weight="balanced")`.
Labels enter only through the m_c, so one factorisation serves every labelling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import sposv

from crossbrain.core.linalg import Array, beside, identity_like, namespace, on_device, to_numpy
from crossbrain.core.resources import current
from crossbrain.features.base import batches

_MOST_LOCKED = 3  # threads that can take turns at the solver without much waiting
_NEVER = 1e30  # taken from the score of a class that a shuffle left out of a training set
_PASSES = 40  # multiplications in a matrix product that take as long as a few passes over one value


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold's labels, as the kernels read them. Labellings are the last axis, and classes the one before it."""

    train: Array
    test: Array
    weights: Array
    per_class: Array  # 1 / the weight of each class
    mixture: Array | None  # the share of each class in m̄; None where m̄ is m
    own: Array  # where each test sample's true class lies among the flattened scores
    is_first: Array


class RidgeFolds:
    """`labels` is labellings × samples. `weights` is folds × samples, and 0 outside a fold's training set."""

    def __init__(
        self, labels: np.ndarray, weights: np.ndarray, tests: Sequence[np.ndarray], penalty: float, device: str
    ) -> None:
        self.penalty, self.weights, self.device = penalty, weights.astype(np.float32), device
        self.shape = int(labels.max()) + 1, len(labels)
        members = labels.T[:, None, :] == np.arange(self.shape[0])[:, None]
        self.members = members.reshape(len(members), -1).astype(np.float32)
        totals = (self.weights @ self.members).reshape(-1, *self.shape)
        self.folds = [self._fold(labels, *each) for each in zip(self.weights, tests, totals, strict=True)]

    def hits(self, x: Array) -> Iterator[np.ndarray]:
        """For each fold, which test samples are classified right, as neighbourhoods × samples × labellings.

        `x` is neighbourhoods × features × samples, in float32. Features that are all zero are padding.
        """
        xp = namespace(x)
        systems = self._dual(x) if self._is_wide(x.shape[1]) else self._primal(x)
        for fold, (system, test, means, centre) in zip(self.folds, systems, strict=True):
            scores = self._scores(fold, system, test, means, centre)
            best = xp.max(scores, axis=2)
            own = xp.reshape(xp.take(xp.reshape(scores, (len(x), -1)), fold.own, axis=1), best.shape)
            yield to_numpy((own >= best) & ((best != 0) | fold.is_first))  # without signal all tie, and the first wins

    def values_each(self, n_features: int) -> int:
        """About how many values `hits` holds at once for one neighbourhood."""
        n_samples, n_targets = self.members.shape
        n_test = max(len(fold.test) for fold in self.folds)
        if self._is_wide(n_features):
            return n_samples * (n_features + 3 * n_samples) + 2 * n_test * n_targets
        sums = 3 * len(self.folds) * n_features * (n_features + n_targets)
        return 2 * n_samples * n_features + sums + 2 * n_test * n_targets

    def _is_wide(self, n_features: int) -> bool:
        """Whether the samples' Gram matrix is the cheaper way, by a count of multiplications."""
        (n_samples, n_targets), n_folds = self.members.shape, len(self.folds)
        n_train, n_test = (max(len(getattr(fold, side)) for fold in self.folds) for side in ("train", "test"))

        def per_fold(size: int) -> float:
            return size**2 * (size / 3 + min(n_test, n_targets) + _PASSES) + size * n_test * n_targets

        sums = (n_samples + n_folds * (n_folds + _PASSES)) * n_features * (n_features + n_targets)
        return n_samples**2 * n_features + n_folds * per_fold(n_train) < sums + n_folds * per_fold(n_features)

    def _fold(self, labels: np.ndarray, weights: np.ndarray, test: np.ndarray, totals: np.ndarray) -> _Fold:
        train, present, truth = np.flatnonzero(weights), totals > 0, labels[:, test].T.astype(int)
        balanced = np.allclose(totals, totals[0], rtol=1e-4)
        own = (np.arange(len(test))[:, None] * self.shape[0] + truth) * self.shape[1] + np.arange(self.shape[1])
        parts = (
            train,
            test,
            weights[train],
            present / np.where(present, totals, 1),
            None if balanced else (present / present.sum(axis=0)).astype(np.float32),
            own.ravel(),
            truth == present.argmax(axis=0),
        )
        return _Fold(*(part if part is None else on_device(part, self.device) for part in parts))

    def _scores(self, fold: _Fold, system: Array, test: Array, means: Array, centre: Array | None) -> Array:
        """(test − centre)' system⁻¹ means, as neighbourhoods × samples × classes × labellings."""
        xp = namespace(system)
        if means.shape[-1] <= test.shape[1]:
            solved = solve_positive(system, means)
            scores = test @ solved
        elif centre is None:
            scores = _times(solve_positive(system, test.mT).mT, means)
        else:
            inverse = solve_positive(system, identity_like(system))
            scores, solved, centre = _times(test @ inverse, means), means, inverse @ centre
        scores = xp.reshape(scores, (*scores.shape[:2], *self.shape))
        if centre is not None:
            by_class = xp.reshape(solved, (*solved.shape[:-1], *self.shape))
            shift = xp.einsum("...kcl,...kl->...cl", by_class, centre)
            scores -= xp.where(fold.per_class > 0, shift, _NEVER)[:, None]
        return scores

    def _mixed(self, fold: _Fold, by_class: Array) -> Array:
        xp = namespace(by_class)
        return xp.sum(xp.reshape(by_class, (*by_class.shape[:-1], *self.shape)) * fold.mixture, axis=-2)

    @cached_property
    def _parts(self) -> tuple[Array, list[tuple[Array, Array]], Array]:
        """Samples that weigh alike in every fold, whose sums serve them all.

        Returns each part's weight in each fold; its samples, with their classes and a column of ones; and each fold's
        total weight.
        """
        weights, part = np.unique(self.weights, axis=1, return_inverse=True)
        used = np.flatnonzero(weights.any(axis=0))
        samples = [np.flatnonzero(part == index) for index in used]
        members = [np.c_[self.members[own], np.ones(len(own), np.float32)] for own in samples]
        moved = [
            (on_device(own, self.device), on_device(m, self.device)) for own, m in zip(samples, members, strict=True)
        ]
        return on_device(weights[:, used], self.device), moved, on_device(self.weights.sum(axis=1), self.device)

    def _primal(self, x: Array) -> Iterator[tuple[Array, Array, Array, Array | None]]:
        xp, (weights, parts, totals) = namespace(x), self._parts
        squares: Array = 0
        sums: Array = 0
        for some in batches(len(parts), 1, len(self.folds) + 1):  # unequal classes make many parts, each with a square
            taken = [(xp.take(x, samples, axis=2), members) for samples, members in parts[some]]
            squares += xp.tensordot(weights[:, some], xp.stack([own @ own.mT for own, _ in taken]), axes=1)
            sums += xp.tensordot(weights[:, some], xp.stack([_times(*pair) for pair in taken]), axes=1)
        for fold, system, summed, total in zip(self.folds, squares, sums, totals, strict=True):
            mean = summed[..., -1:] / total
            system -= summed[..., -1:] * mean.mT
            system += self.penalty * identity_like(system)
            means = summed[..., :-1] * xp.reshape(fold.per_class, (-1,)) - mean
            test = (xp.take(x, fold.test, axis=2) - mean).mT
            yield system, test, means, None if fold.mixture is None else self._mixed(fold, means)

    @cached_property
    def _targets(self) -> list[tuple[Array, Array | None]]:
        """For each fold, the class means and m̄ as mixtures of its training samples; the former without weights."""
        members, targets = on_device(self.members, self.device), []
        for fold in self.folds:
            means = members[fold.train] * fold.per_class.reshape(-1)
            targets.append((means, None if fold.mixture is None else self._mixed(fold, means) * fold.weights[:, None]))
        return targets

    def _dual(self, x: Array) -> Iterator[tuple[Array, Array, Array, Array | None]]:
        xp = namespace(x)
        gram = x.mT @ x
        shares = beside(self.weights / self.weights.sum(axis=1, keepdims=True), x)
        to_means = _times(gram, shares.T)
        for index, (fold, (means, centre)) in enumerate(zip(self.folds, self._targets, strict=True)):
            to_mean = to_means[..., index]
            rows = xp.take(gram, fold.train, axis=2)
            rows -= xp.take(to_mean, fold.train, axis=1)[:, None]
            rows -= (to_mean - (to_mean @ shares[index])[:, None])[..., None]
            system = xp.take(rows, fold.train, axis=1)
            centre = None if centre is None else _times(system, centre)
            system += self.penalty / fold.weights * identity_like(system)
            yield system, xp.take(rows, fold.test, axis=1), means, centre


def solve_positive(systems: Array, sides: Array) -> Array:
    """systems⁻¹ sides, for a batch of positive definite float32 matrices."""
    xp = namespace(systems)
    sides = xp.broadcast_to(sides, (len(systems), *sides.shape[-2:]))
    # NumPy has only a double-precision LU. SciPy's Cholesky is 2.5 times as fast, but holds the interpreter's lock.
    if not isinstance(systems, np.ndarray) or current().sharers > _MOST_LOCKED:
        return xp.linalg.solve(systems, sides)
    solved = np.empty(sides.mT.shape, np.float32).mT
    for index, (system, side) in enumerate(zip(systems, sides, strict=True)):
        _, solved[index], failed = sposv(system.T, side, lower=True)
        if failed:  # a penalty below the rounding error
            solved[index] = np.linalg.lstsq(system, side)[0]
    return solved


def _times(batch: Array, matrix: Array) -> Array:
    """`batch @ matrix`, in one large product if the whole batch shares the matrix."""
    if matrix.ndim > 2:
        return batch @ matrix
    xp = namespace(batch)
    return xp.reshape(xp.reshape(batch, (-1, batch.shape[-1])) @ matrix, (*batch.shape[:-1], -1))
