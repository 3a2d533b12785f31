"""The candidates of `AutoAlign`, and the order in which their settings are tried."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from crossbrain.align.anatomical import Anatomical
from crossbrain.align.anchored import AnchoredRidge
from crossbrain.align.autoencoder import ConvolutionalAutoencoder
from crossbrain.align.base import Aligner
from crossbrain.align.deep import DeepHyperalignment
from crossbrain.align.lattice import grid_indices
from crossbrain.align.locality import has_local_structure
from crossbrain.align.race import Pair, Race, Trial
from crossbrain.align.trained import FEWEST_ROWS
from crossbrain.align.walk import PENALTIES, Walk
from crossbrain.align.weighted_cca import COLUMN_WEIGHTS, WeightedCCA
from crossbrain.core.errors import InputError

COMPONENTS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
ANCHORS = (0.0, 0.15, 0.4, 0.7, 1.0)
WINDOW_SIZES = (1800, 600, 200, 70, 25)


class Search:
    """The best candidate of each kind, after `n_rounds` through its settings.

    If the race has a tolerance, a costly candidate waits for a sign that it could count.
    """

    def __init__(self, race: Race, n_rounds: int, device: str) -> None:
        self.race, self.n_rounds, self.device = race, n_rounds, device
        self.plain = Trial(Anatomical(), race)

    def functional(self, common: bool) -> Trial:
        """`WeightedCCA`, which may be by class if labels recur."""
        fitted = self.race.folds[0].fitted
        limit = max(1, min(*(fold.fitted[0].n_rows - 1 for fold in self.race.folds), *(r.width for r in fitted)))
        sizes = sorted({min(size, limit) for size in COMPONENTS})
        poolings = (0.0, 0.3, 1.0) if common and not fitted[0].is_wide else (0.0,)
        size = min(limit, 64 if limit > 192 else 32 if limit > 64 else 16)
        best = self._cca(WeightedCCA(size, device=self.device), sizes, poolings)
        if n_classes := self._recurring_classes():
            size = min(n_classes - 1, sizes[-1])
            by_class = self._cca(WeightedCCA(size, by_class=True, device=self.device), [size], poolings)
            best = self.unless_beaten(best, [by_class], 0)
        return best

    def anatomical(self, functional: Trial, places: np.ndarray | None, width: int, largest: float) -> Trial:
        """`Anatomical` or `AnchoredRidge`, whichever goes best with `functional`.

        The subjects have `width` columns in all, and no window may hold more than `largest`.
        """
        weighted = self._weighted_anatomy(functional, places)
        best = self.unless_beaten(self.plain, [weighted], 0)
        fitted, is_quick = self.race.folds[0].fitted, self.race.tolerance > 0
        if places is not None and (not is_quick or has_local_structure(fitted, places)):
            sizes = [size for size in WINDOW_SIZES if size <= max(WINDOW_SIZES[-1], min(largest, 3 * len(places)))]
        elif width <= largest and (not is_quick or best.score > 0.9 * functional.score):
            sizes = [width]  # a regression on all columns adds little to CCA's, except where anatomy is as good
        else:
            return best
        corrected = self._corrected_anatomy(weighted, sizes, functional)
        # A regression has more rows in the end than in a fold, so it wins a tie.
        return best if self.race.lead(Pair(best, functional), corrected.leader, 1) else corrected.best

    def unless_beaten(self, best: Trial, rivals: Sequence[Trial], n_errors: float) -> Trial:
        """`best`, or a rival that gains this many standard errors on it."""
        for rival in rivals:
            best = rival if self.race.lead(rival, best, n_errors) else best
        return best

    def _cca(self, start: WeightedCCA, sizes: Sequence[int], poolings: Sequence[float]) -> Trial:
        walk = Walk(start, self.race)
        self.race.look_for_signal(walk.best)
        for _ in range(self.n_rounds):
            # Too few components cost more than too many, which fade out; and the last fit has more rows than a fold.
            place = sizes.index(vars(walk.best.aligner)["n_components"])
            if not walk.along("n_components", sizes[place:], 0.5):
                walk.along("n_components", sizes[: place + 1], 2)
            walk.along("penalty", PENALTIES, 0.5)
            walk.along("pooling", poolings)
            walk.along("level_rows", (False, True))
            # These come last, as they double the cost of a trial. Where they change much, fewer components may do.
            if walk.along("column_weights", COLUMN_WEIGHTS) > 10 * self.race.worth_having(walk.best):
                walk.along("n_components", sizes, 2)
        return walk.best

    def _recurring_classes(self) -> int:
        """The number of classes, if each fold is fitted on two or more, and on several rows of each."""
        seen = [fold.fitted[0].labels for fold in self.race.folds[: self.race.n_first]]
        if seen[0] is None:
            return 0
        counts = [np.unique(labels[labels >= 0], return_counts=True)[1] for labels in seen if labels is not None]
        return min(map(len, counts)) if all(len(count) > 1 and np.median(count) > 1 for count in counts) else 0

    def _weighted_anatomy(self, functional: Trial, places: np.ndarray | None) -> Trial:
        walk, tolerance = Walk(AnchoredRidge(places, penalty=None, device=self.device), self.race), self.race.tolerance
        in_row_means = np.mean([np.mean(r.values.mean(axis=1) ** 2) for r in self.race.folds[0].fitted])  # of variance
        if in_row_means > tolerance and walk.along("centre_rows", (False, True), 2):
            walk.along("flatten", (0.0, 0.25, 0.5), 0)  # the strongest pattern did harm, and so may the next
        elif not tolerance or walk.best.score > functional.score:
            walk.along("flatten", (0.0, 0.25, 0.5))
        return walk.best

    def _corrected_anatomy(self, weighted: Trial, sizes: Sequence[int], functional: Trial) -> Walk:
        # Windows start far from the number of rows, where a regression overfits most: on the side that costs less.
        n_rows = self.race.folds[0].fitted[0].n_rows
        size, penalty = (min(20 * n_rows, 600), 0.5) if n_rows < 100 else (70, 1.5)
        size = min(sizes, key=lambda other: abs(np.log(other / size)))
        start = weighted.aligner.unfitted().set_params(size=size, penalty=penalty)
        walk = Walk(start, self.race, functional)
        walk.along("anchor", ANCHORS)
        adds_nothing = walk.leader.score < functional.score + 2 * self.race.worth_having(functional)
        for _ in range(0 if self.race.tolerance and adds_nothing else self.n_rounds):
            for name, scale in (("size", sizes), ("penalty", PENALTIES)):
                if walk.along(name, scale, 2):  # two standard errors, as they are hard to tell apart on few rows
                    walk.along("anchor", ANCHORS)
        return walk


def deep_candidates(
    n_rows: int, widths: Sequence[int], coordinates: np.ndarray | None, seed: int, device: str = "auto"
) -> list[Aligner]:
    """The aligners with networks that can take the job: it has the rows, fits in memory and, for filters, a grid."""
    candidates: list[Aligner] = []
    common: dict[str, Any] = {"random_state": seed, "device": device}
    for aligner in (DeepHyperalignment(**common), ConvolutionalAutoencoder(coordinates, **common)):
        with suppress(InputError):
            aligner.check_settings(n_rows, widths)
            if aligner.needs_coordinates:
                grid_indices(np.asarray(coordinates, dtype=float))
            candidates += [aligner] * (n_rows >= FEWEST_ROWS)
    return candidates
