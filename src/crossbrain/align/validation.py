"""Scoring aligners inside the calibration data, on rows that they were not fitted to.

A held-out row of one subject has to pick out the same row in the mean of the others, among rival rows. The score is
the log-probability that a softmax of their cosines gives to the right one: smoother than a hit rate.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from crossbrain.align.base import Aligner
from crossbrain.align.kernels import reciprocal, widen
from crossbrain.align.neighbourhoods import parcellate
from crossbrain.align.responses import Responses
from crossbrain.core.linalg import Array
from crossbrain.core.once import once
from crossbrain.core.shelf import shelved

Value = TypeVar("Value")

MIN_ROWS = 8
_NEGLIGIBLE = 1e-4  # of evidence; where rows are matched without fault, such a gain can be many standard errors
_N_FOLDS = 4
_MAX_RIVALS = 32
_PARCEL = 2_000  # columns that are sampled together
_SHARPNESS = 1e-3, 1e3


@dataclass(frozen=True, eq=False)
class Fold:
    """Each subject's rows to fit, standardised anew, and its held-out rows in the same units, centred."""

    fitted: list[Responses]
    held_out: list[Responses]
    _stages: dict[str, dict[tuple, Any]] = field(default_factory=dict, init=False, repr=False)

    @once
    def scored(self) -> np.ndarray:
        """Subjects × held-out rows: which of them a subject has, and another one too."""
        present = np.stack([held.present for held in self.held_out])
        return present & (present.sum(axis=0) > 1)

    def stage(self, name: str, settings: tuple, compute: Callable[[], Value], keep: int = 1) -> Value:
        """`compute()`, done once for the trials that agree in these settings. The last `keep` answers are held."""
        answers = self._stages.setdefault(name, {})
        if settings not in answers:
            if len(answers) >= keep:
                del answers[next(iter(answers))]
            answers[settings] = compute()
        return answers[settings]

    def mapped(self, aligner: Aligner) -> np.ndarray:
        """The held-out rows in the shared space. An aligner may `rehearse` this more cheaply than by a whole fit."""
        if hasattr(aligner, "rehearse"):
            return aligner.rehearse(self)
        template, maps = aligner.solve(self.fitted)
        return np.stack([aligner.apply_map(m, template, r.values) for m, r in zip(maps, self.held_out, strict=True)])

    def rivals(self, most: int = _MAX_RIVALS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each scored row: its subject; the row, followed by its rivals; and which of those are offered.

        Rivals are spread over the block, so that a row is not set against the scans next to it.
        """
        present = np.stack([held.present for held in self.held_out])
        subject, row = (index[:, None] for index in np.nonzero(self.scored))
        n_rows, labels = present.shape[1], self.held_out[0].labels
        stride = -(-n_rows // most)
        span = stride * -(-n_rows // stride)
        rivals = (row + np.arange(0, span, stride)) % span
        rivals = np.where(rivals < n_rows, rivals, row)
        kinds = _kinds(labels, n_rows)
        offered = (present.sum(axis=0) > present)[subject, rivals] & (kinds[rivals] != kinds[row])
        offered[:, 0] = True
        return subject, rivals, offered


def _kinds(labels: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Equal for rows that are no rivals of each other: the scans of one condition may not differ at all."""
    apart = -1 - np.arange(n_rows)
    return apart if labels is None or len(np.unique(labels)) < 2 else np.where(labels >= 0, labels, apart)


def sampled(
    group: Sequence[Responses], places: np.ndarray | None, n_subjects: int, n_columns: int, seed: int = 0
) -> tuple[list[Responses], np.ndarray | None]:
    """At most so many subjects and columns to validate on, and those columns' places, which keep their neighbours."""
    generator = np.random.default_rng(seed)
    sample = [group[i] for i in np.sort(generator.permutation(len(group))[:n_subjects])]
    if places is not None and len(places) > n_columns:
        parcels = parcellate(places, size := min(_PARCEL, n_columns))
        columns = np.concatenate([parcels[i] for i in generator.permutation(len(parcels))[: n_columns // size]])
        return [_narrowed(responses, columns) for responses in sample], places[columns]
    for i, responses in enumerate(sample):
        if responses.width > n_columns:
            sample[i] = _narrowed(responses, np.linspace(0, responses.width - 1, n_columns).astype(int))
    return sample, places


def _narrowed(responses: Responses, columns: np.ndarray) -> Responses:
    part = responses.take(columns)
    return replace(part, source=shelved(part.source))


def make_folds(group: Sequence[Responses], enough: float = np.inf) -> Iterator[Fold]:
    """Folds that each hold out a block of successive rows, until `enough` rows of all subjects have been held out.

    Blocks keep neighbouring scans, which share noise, on one side.
    """
    known, count = np.flatnonzero(np.sum([r.present for r in group], axis=0) > 1), 0
    if len(known) < MIN_ROWS:
        return
    blocks = np.array_split(known, min(_N_FOLDS, len(known) // 3))
    for block in blocks[1::2] + blocks[::2]:
        rest = np.setdiff1d(known, block)
        parts = [part for responses in group if (part := _split(responses, rest, block))]
        fold = Fold([fitted for fitted, _ in parts], [held_out for _, held_out in parts])
        if len(parts) > 1 and fold.scored.any(axis=0).sum() > 1:
            yield fold
            if (count := count + fold.scored.sum()) >= enough:
                return


def _split(responses: Responses, rest: np.ndarray, block: np.ndarray) -> tuple[Responses, Responses] | None:
    values, present, labels = responses.values, responses.present, responses.labels
    if present[rest].sum() < 3:
        return None
    part = Responses.standardising(values[rest], present[rest], None if labels is None else labels[rest])
    assert part.scale is not None
    if not part.scale.live.any():
        return None
    rows = part.scale.apply(values[block])
    held = Responses(rows, present[block] & (present[block].sum() > 1), None if labels is None else labels[block])
    rows -= held.mask.T @ rows / max(1, int(held.present.sum()))
    rows[~held.present] = 0
    return Responses(shelved(part.values), part.present, part.labels), replace(held, source=shelved(rows))


@dataclass(frozen=True, eq=False)
class Similarities:
    """A line for each held-out row of each subject, and a column for each rival; the first is the right one.

    They are those of one shared column on average, and `offered` is false for padding.
    """

    products: np.ndarray
    own_squares: np.ndarray
    rival_squares: np.ndarray
    offered: np.ndarray

    @classmethod
    def on(cls, fold: Fold, aligner: Aligner, max_rivals: int = _MAX_RIVALS) -> "Similarities":
        own = fold.mapped(aligner)
        others, width = own.sum(axis=0) - own, own.shape[-1]
        subject, rivals, offered = fold.stage("rivals", (max_rivals,), lambda: fold.rivals(max_rivals))
        row, stride = rivals[:, :1], -(-own.shape[1] // max_rivals)
        products = np.zeros((*own.shape[:2], rivals.shape[1]), own.dtype)
        for rows in (slice(first, None, stride) for first in range(stride)):
            block = own[:, rows] @ others[:, rows].mT
            products[:, rows, : block.shape[-1]] = block
        return cls(
            products[subject, row, rivals // stride] / width,
            np.linalg.vecdot(own, own)[subject, row] / width,
            np.linalg.vecdot(others, others)[subject, rivals] / width,
            offered,
        )

    @classmethod
    def joined(cls, parts: Sequence["Similarities"]) -> "Similarities":
        """Those of several folds, one under the other."""

        def stacked(tables: Sequence[np.ndarray]) -> np.ndarray:
            width = max(table.shape[1] for table in tables)
            return np.concatenate([widen(table, width) for table in tables])

        return cls(*map(stacked, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def mean_square(self) -> float:
        """Of one shared value."""
        return float(self.own_squares.mean())


def held_out_similarities(aligner: Aligner, folds: Sequence[Fold], max_rivals: int = _MAX_RIVALS) -> Similarities:
    return Similarities.joined([Similarities.on(fold, aligner, max_rivals) for fold in folds])


def cosines(parts: Sequence[Similarities], shares: Sequence[float]) -> np.ndarray:
    """The cosines in the shared spaces side by side, each with its share of the variance."""
    weights = [share / (part.mean_square or 1) for part, share in zip(parts, shares, strict=True)]

    def mixed(field: str) -> Array:
        return sum(weight * getattr(part, field) for part, weight in zip(parts, weights, strict=True))

    return mixed("products") * np.sqrt(reciprocal(mixed("own_squares") * mixed("rival_squares")))


def evidence(parts: Sequence[Similarities], shares: Sequence[float] = (1.0,)) -> np.ndarray:
    """For each held-out row, the log of how much likelier than chance the right answer is, at the best sharpness."""
    # Rivals go first, as NumPy reduces slowly along a short last axis.
    offered, similarity = (np.ascontiguousarray(table.T) for table in (parts[0].offered, cosines(parts, shares)))
    below = (similarity - np.where(offered, similarity, -np.inf).max(axis=0)) * offered
    sharpness = min(1.5 / (float(similarity.std()) or 1), _SHARPNESS[1])
    for _ in range(30):  # Newton's method, on a mean that is concave in the sharpness
        odds = np.exp(np.maximum(sharpness * below, -60)) * offered  # subnormal numbers are slow
        total, moments = odds.sum(axis=0), odds * below
        mean = moments.sum(axis=0) / total
        slope, bend = float(np.sum(below[0] - mean)), float(np.sum((moments * below).sum(axis=0) / total - mean**2))
        step = min(max(1 + slope / max(bend * sharpness, 1e-30), 0.25), 4)
        if (
            abs(slope * sharpness * (step - 1)) < 1e-4 * len(total)
            or not _SHARPNESS[0] < step * sharpness < _SHARPNESS[1]
        ):
            break
        sharpness *= step
    return (np.log(offered.sum(axis=0) / total) + sharpness * below[0]).astype(float)


def is_clearly_better(gains: np.ndarray, baseline: np.ndarray | float, n_errors: float) -> bool:
    """Whether the mean of the paired differences exceeds this many standard errors."""
    differences = gains - baseline
    return bool(differences.mean() > max(_NEGLIGIBLE, n_errors * standard_error(differences)))


def standard_error(values: np.ndarray) -> float:
    return float(values.std()) / len(values) ** 0.5
