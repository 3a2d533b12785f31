"""Anatomy, corrected by ridge regression in local windows. `AutoAlign` sets its options."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crossbrain.align import checks
from crossbrain.align.base import Aligner
from crossbrain.align.flattening import Flattening, strongest_patterns
from crossbrain.align.kernels import mean_of_present, reciprocal, sum_of_squares
from crossbrain.align.race import Race
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import Remade, each
from crossbrain.align.validation import Fold, make_folds, sampled
from crossbrain.align.walk import PENALTIES, Walk
from crossbrain.align.windows import WindowMap, Windows, smoothing_weights
from crossbrain.core.errors import check_count, check_number
from crossbrain.core.sharing import shared as made_once
from crossbrain.core.shelf import shelved
from crossbrain.core.storable import Storable

COPIES_HELD = 8  # of one subject's rows, while its map is fitted


def _unit_gain(group: Sequence[Responses], paths: Iterable[np.ndarray]) -> float:
    """The factor that gives the subjects' anatomical paths unit variance."""
    count = sum(int(responses.present.sum()) for responses in group) * group[0].width
    return (count / (sum(float(sum_of_squares(rows)[0, 0]) for rows in paths) or 1)) ** 0.5


@dataclass(frozen=True, eq=False)
class AnchoredTemplate(Storable):
    """`guide` is the plain anatomical mean, `mean` the weighted one, and `gain` scales the anatomical path.

    `penalty` is the one that was chosen, if the aligner had none of its own.
    """

    guide: np.ndarray
    smoothing: tuple[np.ndarray, np.ndarray] | None
    flattening: Flattening | None = None
    gain: float = 1.0
    mean: np.ndarray | None = None
    windows: Windows | None = None
    target: np.ndarray | None = None
    shared: np.ndarray | None = None
    penalty: float | None = None


@dataclass(frozen=True, eq=False)
class AnchoredMap(Storable):
    """A subject's column weights and its correction; the way back is `slope` times the shared rows plus `back`."""

    weights: np.ndarray
    correction: WindowMap | None
    slope: float = 1.0
    back: WindowMap | None = None


class AnchoredRidge(Aligner):
    """Keeps the subjects' common columns, and corrects each from the columns around it. Made for few rows.

    Each column is weighted by the root of its (smoothed) correlation with the others' mean. `centre_rows` removes
    each row's mean, and `flatten`, from 0 to 0.5, shrinks the strongest spatial patterns. `anchor` times the result
    goes straight into the shared space. Ridge regression in Gaussian windows of `size` columns, or in all columns
    if there are no `coordinates`, adds what is then missing from the group's locally whitened mean. Its
    `penalty` is chosen on held-out rows unless it is a number; with None there is no regression.
    """

    title = "Anatomy with a local correction"
    batched = False

    def __init__(
        self,
        coordinates: np.ndarray | None = None,
        size: int = 200,
        penalty: float | str | None = "auto",
        anchor: float = 0.7,
        centre_rows: bool = False,
        flatten: float = 0.0,
        device: str = "auto",
    ) -> None:
        self.coordinates = coordinates
        self.size = size
        self.penalty = penalty
        self.anchor = anchor
        self.centre_rows = centre_rows
        self.flatten = flatten
        self.device = device

    @property
    def needs_common_columns(self) -> bool:
        return True

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_count("size", self.size)
        check_number("anchor", self.anchor, 0, above=self.penalty is None)
        check_number("flatten", self.flatten, 0, 0.5)
        if self.penalty not in (None, "auto"):
            check_number("penalty", self.penalty, 0, above=True)
        if self.coordinates is not None:
            checks.check_coordinates(self.coordinates, n_rows, widths[0])

    def describe_template(self, template: AnchoredTemplate) -> str:
        options = {"row means removed": self.centre_rows, "strong patterns shrunk": self.flatten > 0}
        details = ["columns weighted by their agreement", *filter(options.get, options)]
        if template.windows is None:
            return f"Anatomy ({', '.join(details)})"
        size = template.windows.members.shape[1]
        details.insert(0, f"penalty {self._penalty(template):g}")
        return f"Anatomy corrected by ridge regression on {size} columns ({', '.join(details)})"

    def fit_group(self, group: Sequence[Responses]) -> tuple[AnchoredTemplate, list[AnchoredMap]]:
        template, weights, weighted = self._weighed(group)
        if self.flatten:
            template = replace(template, flattening=Flattening.of(strongest_patterns(weighted), self.flatten))
        gain = _unit_gain(group, (self._anatomical(rows, template) for rows in weighted))
        template = replace(template, gain=self.anchor * gain)
        if self.penalty is None:
            maps = [AnchoredMap(own, None) for own in weights]
        else:
            penalty = self._validated_penalty(group) if self.penalty == "auto" else None
            windows, target, target_of = self._targets(group, weighted)
            template = replace(template, windows=windows, target=target, penalty=penalty)

            def fit(i: int) -> AnchoredMap:
                own = self._weighted(group[i].values, weights[i])
                return self._map(group[i], own, weights[i], target_of(i, own), template)

            maps = self.each_map(fit, group, template, COPIES_HELD)
        mapped = (r.mask * self.apply_map(own, template, r.values) for own, r in zip(maps, group, strict=True))
        template = replace(template, shared=shelved(mean_of_present(mapped, [responses.mask for responses in group])))
        backs = self.each_map(lambda i: self._way_back(group[i], template), group, ("back", template), COPIES_HELD)
        return template, [replace(own, **back) for own, back in zip(maps, backs, strict=True)]

    def rehearse(self, fold: Fold) -> np.ndarray:
        """The held-out rows in the shared space. They are linear in `anchor`, so one fit serves all its values."""
        group, n_rows, flattening = fold.fitted, fold.fitted[0].n_rows, (self.centre_rows, self.flatten)

        def weighed() -> list[np.ndarray]:
            weights, held = self._weighed(group)[1], fold.held_out
            return each(lambda i: self._weighted(np.vstack([group[i].values, held[i].values]), weights[i]), group)

        rows = fold.stage("rows", (self.centre_rows,), weighed)  # those to fit, and then those held out
        weighted = [own[:n_rows] for own in rows]

        def flattened() -> tuple[list[np.ndarray], float]:
            paths = rows
            if self.flatten:
                patterns = fold.stage("patterns", (self.centre_rows,), lambda: shelved(strongest_patterns(weighted)))
                flatten = Flattening.of(patterns, self.flatten)
                paths = each(lambda i: flatten(rows[i]), group)
            return paths, _unit_gain(group, (own[:n_rows] for own in paths))

        paths, gain = fold.stage("paths", flattening, flattened)
        if self.penalty is None:
            return np.stack([self.anchor * gain * own[n_rows:] for own in paths])

        penalty = float(self.penalty)

        def aims() -> tuple[Windows, list[np.ndarray]]:
            windows, _, target_of = self._targets(group, weighted)
            return windows, each(lambda i: group[i].mask * target_of(i, weighted[i]), group, COPIES_HELD)

        def lines() -> list[list[np.ndarray]]:
            windows, targets = fold.stage("targets", (self.centre_rows, self.size), aims)

            def line(i: int) -> list[np.ndarray]:
                start, undone = windows.forecast(rows[i], (targets[i], paths[i][:n_rows]), penalty, self.device)
                return [start, paths[i][n_rows:] - undone]

            return each(line, group, COPIES_HELD)

        fitted = fold.stage("lines", (flattening, self.size, penalty), lines, 3)
        return np.stack([start + self.anchor * gain * slope for start, slope in fitted])

    def fit_map(self, responses: Responses, template: AnchoredTemplate) -> AnchoredMap:
        weights = self._column_weights(responses, template.guide, template)
        own = self._map(responses, self._weighted(responses.values, weights), weights, template.target, template)
        return replace(own, **self._way_back(responses, template))

    def apply_map(self, subject_map: AnchoredMap, template: AnchoredTemplate, rows: np.ndarray) -> np.ndarray:
        weighted = self._weighted(rows, subject_map.weights)
        shared = self._anatomical(weighted, template)
        if template.windows is not None and subject_map.correction is not None:
            shared += template.windows.predict(subject_map.correction, weighted)
        return shared

    def invert_map(self, subject_map: AnchoredMap, template: AnchoredTemplate, shared: np.ndarray) -> np.ndarray:
        own = subject_map.slope * shared
        if template.windows is not None and subject_map.back is not None:
            own += template.windows.predict(subject_map.back, shared)
        return own

    @property
    def _places(self) -> np.ndarray | None:
        return None if self.coordinates is None else np.asarray(self.coordinates, dtype=float)

    def _validated_penalty(self, group: Sequence[Responses]) -> float:
        """No one value will do: the less of the others' mean a subject can predict, the larger it has to be."""
        n_columns = 10_000 if self.coordinates is None else max(4 * self.size, 800)
        sample, places = sampled(group, self._places, 16, n_columns)
        race = Race(make_folds(sample))
        walk = Walk(self.unfitted().set_params(coordinates=places, penalty=1.5), race)
        if race.folds:
            walk.along("penalty", PENALTIES)
        return vars(walk.best.aligner)["penalty"]

    def _penalty(self, template: AnchoredTemplate) -> Any:
        return template.penalty or self.penalty

    def _targets(
        self, group: Sequence[Responses], weighted: Sequence[np.ndarray]
    ) -> tuple[Windows, np.ndarray, Callable]:
        """The windows, the whitened mean, and what subject i aims at, given its weighted rows.

        A subject of the template aims at the others' mean, as a newcomer does; its own noise would be no lesson.
        """
        total, count = shelved(sum(weighted)), sum(responses.mask for responses in group)
        layout = self._places, group[0].width, self.size, group[0].mask.dtype.name
        windows = made_once("windows", layout, lambda: Windows.around(*layout), keep=3)
        whiten = windows.whitening(mean := total * reciprocal(count), self.device)
        return windows, shelved(whiten(mean)), lambda i, own: whiten((total - own) * reciprocal(count - group[i].mask))

    def _centred(self, rows: np.ndarray, live: np.ndarray) -> np.ndarray:
        if not self.centre_rows:
            return rows
        centred = rows - rows.sum(axis=1, keepdims=True) / int(np.count_nonzero(live))
        centred[:, live == 0] = 0
        return centred

    def _column_weights(self, responses: Responses, others: np.ndarray, template: AnchoredTemplate) -> np.ndarray:
        live = responses.live[0]
        own = self._centred(responses.values, live)
        others = others if responses.present.all() else others * responses.mask
        product, *squares = (np.einsum("tv,tv->v", *pair) for pair in ((own, others), (own, own), (others, others)))
        agreement = product * np.sqrt(reciprocal(squares[0] * squares[1]))
        if template.smoothing is not None:
            neighbours, closeness = template.smoothing
            agreement = np.einsum("vn,vn->v", np.take(agreement, neighbours), closeness)
        weights = np.sqrt(np.maximum(agreement, 0.01)) * live
        return weights * responses.n_live[0] / weights.sum()

    @staticmethod
    def _anatomical(weighted: np.ndarray, template: AnchoredTemplate) -> np.ndarray:
        return template.gain * (weighted if template.flattening is None else template.flattening(weighted))

    def _weighed(self, group: Sequence[Responses]) -> tuple[AnchoredTemplate, list[np.ndarray], Sequence[np.ndarray]]:
        """The template with its guide; each subject's column weights, by its agreement with the others; its rows."""
        places = self._places
        total = sum(self._centred(responses.values, responses.live[0]) for responses in group)
        guide = shelved(total * reciprocal(sum(responses.mask for responses in group)))
        smoothing = None if places is None else made_once("smoothing", (places,), lambda: smoothing_weights(places), 1)
        template = AnchoredTemplate(guide, smoothing)

        def weights_of(i: int) -> np.ndarray:
            values = group[i].values
            return self._column_weights(group[i], total - self._centred(values, group[i].live[0]), template)

        def weigh(i: int) -> np.ndarray:
            return self._weighted(group[i].values, weights[i])

        weights = each(weights_of, group, COPIES_HELD)
        return template, weights, Remade(weigh, len(group))

    def _weighted(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._centred(rows, weights > 0) * weights

    def _map(
        self,
        responses: Responses,
        weighted: np.ndarray,
        weights: np.ndarray,
        target: np.ndarray | None,
        template: AnchoredTemplate,
    ) -> AnchoredMap:
        if template.windows is None or target is None:
            return AnchoredMap(weights, None)
        missing = responses.mask * target - self._anatomical(weighted, template)
        return AnchoredMap(weights, template.windows.regress(weighted, missing, self._penalty(template), self.device))

    def _way_back(self, responses: Responses, template: AnchoredTemplate) -> dict[str, Any]:
        """The regression of the subject's columns on the group's shared rows, as fields of its map."""
        shared, values = responses.mask * template.shared, responses.values
        slope = float(np.vdot(shared, values) / (np.vdot(shared, shared) or 1))
        if template.windows is None:
            return {"slope": slope}
        back = template.windows.regress(shared, values - slope * shared, self._penalty(template), self.device)
        return {"slope": slope, "back": back}
