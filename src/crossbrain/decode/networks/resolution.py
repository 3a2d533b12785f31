"""What a network that reads time series is shown: whitened scans, averaged as far as that helps."""

from dataclasses import dataclass, replace

import numpy as np

from crossbrain.core.linalg import Array, beside
from crossbrain.core.spill import stack_rows
from crossbrain.core.storable import Storable
from crossbrain.decode.networks.base import Examples
from crossbrain.decode.networks.crops import spread
from crossbrain.decode.networks.probe import ridge_loss
from crossbrain.features.base import batches, in_batches
from crossbrain.features.spectra import principal_axes, whitener
from crossbrain.features.tangent import log_covariance

_MOST_AXES = 128
_SHRINKAGE = 0.1
_TYPICAL_VALUES = 2**24
_SPANS = 1, 2, 3, 5, 8
_POSITIONS = 4, 20  # the fewest that averaging may leave, and the most that the layers work on
_RATED_WINDOWS = 700  # at most
_AS_GOOD = 1.02  # times the lowest loss; among such spans the longest is the quickest to train on
_LUCK = 4  # summed log loss that one of a few spans may gain by chance
_SHARPNESS = 4  # the power of a direction's contrast by which it is favoured


@dataclass(frozen=True, eq=False)
class Resolution(Storable):
    """Scans are multiplied by `axes`, and averaged over the `span` scans from each of `starts`.

    `starts` is positions × means: where the means are many, several share a position of the network.
    """

    axes: np.ndarray
    span: int
    starts: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> tuple["Resolution", np.ndarray]:
        """The resolution that suits the training examples, and the mean that starts at each of their scans."""

        x, axes = examples.x, _whitening_axes(examples)
        white = stack_rows((x[part] @ axes).astype(np.float32) for part in batches(len(x), x.shape[1], 2**22))
        span = _best_span(replace(examples, x=white))
        if span > 1:
            from scipy.ndimage import uniform_filter1d

            uniform_filter1d(white, span, axis=0, output=white, origin=-(span // 2))
        return cls(axes, span, _starts(examples.width, span)), white

    def __call__(self, x: Array) -> Array:
        """From windows × (scans · columns) to windows × positions × means × axes."""
        white = x.reshape(len(x), -1, len(self.axes)) @ beside(self.axes, x)
        return sum(white[:, self.starts + offset] for offset in range(self.span)) / self.span

    def contrasts(self, examples: Examples) -> np.ndarray:
        """For each class, an axes × axes matrix that turns any filter toward those whose power sets the class apart.

        These are common spatial patterns, weighted and not cut off. The rows of `examples.x` are the means.
        """
        y, most, moments = examples.y[examples.train], _TYPICAL_VALUES // _MOST_AXES // examples.n_classes, []
        for label in np.unique(y):
            means = examples.x[spread(examples.rows_in(examples.train[y == label], self.span), most)]
            moments.append(means.T @ means / len(means))
        white = whitener(usual := np.mean(moments, axis=0), _SHRINKAGE)
        values, vectors = np.linalg.eigh(white.T @ (moments - usual) @ white)
        return white @ (vectors * values[:, None] ** _SHARPNESS)


def _starts(n_scans: int, span: int) -> np.ndarray:
    n_means = -(-n_scans // span)
    each = -(-n_means // _POSITIONS[1])
    return np.linspace(0, n_scans - span, -(-n_means // each) * each).round().astype(int).reshape(-1, each)


def _whitening_axes(examples: Examples) -> np.ndarray:
    """Columns × axes that whiten the training scans, to a mean variance of 1."""
    n_columns = examples.x.shape[1]
    covered = examples.rows_in(examples.train)
    scans = np.asarray(examples.x[spread(covered, max(2000, _TYPICAL_VALUES // n_columns))], dtype=np.float32)
    axes = principal_axes(scans, _MOST_AXES) if n_columns > _MOST_AXES else np.eye(n_columns, dtype=np.float32)
    reduced = scans @ axes
    white = whitener(reduced.T @ reduced / len(reduced), _SHRINKAGE)
    return (axes @ white / (np.sqrt(np.mean(np.square(reduced @ white))) or 1)).astype(np.float32)


def _best_span(examples: Examples) -> int:
    """How many scans to average. Where fast changes are only noise, a network would learn them by heart.

    Each span is rated by a quick stand-in for the network: ridge on the log-covariance and the mean, fitted on the
    first half of each class's training windows and scored on the second, and the reverse. Longer spans are tried
    until one does clearly worse.
    """
    spans = [span for span in _SPANS if span == 1 or span * _POSITIONS[0] <= examples.width]
    n_rated = int(min(_RATED_WINDOWS, examples.n_per_step))  # more would only overlap
    y, each = examples.y[examples.train], max(4, n_rated // examples.n_classes)
    by_class = [spread(examples.train[y == label], each) for label in range(examples.n_classes)]
    if len(spans) == 1 or min(map(len, by_class)) < 2:
        return 1
    chosen = np.concatenate(by_class)
    late = np.concatenate([np.arange(len(part)) >= len(part) // 2 for part in by_class])
    y, halves = examples.y[chosen], (np.flatnonzero(late), np.flatnonzero(~late))

    def summary(means: np.ndarray) -> np.ndarray:
        return np.hstack([log_covariance(means), means.mean(axis=1)])

    def loss(span: int) -> float:
        scans = examples.row[chosen, None, None] + _starts(examples.width, span).reshape(-1, 1) + np.arange(span)
        x = in_batches(summary, lambda part: examples.x[scans[part]].mean(axis=2), len(y), _MOST_AXES**2)
        return ridge_loss(x, y, [halves, halves[::-1]], len(y))

    losses, luck = np.array([loss(1)]), _LUCK / len(y)
    while len(losses) < len(spans) and luck < losses[-1] <= _AS_GOOD * losses.min() + luck:
        losses = np.append(losses, loss(spans[len(losses)]))
    if losses[0] <= _AS_GOOD * losses.min() + luck:
        return 1  # the network may find in fast changes what the stand-in cannot, such as which column leads
    return spans[np.flatnonzero(losses <= _AS_GOOD * losses.min())[-1]]
