"""Hyperalignment by minibatch gradient steps."""

from collections.abc import Iterator, Sequence

import numpy as np

from crossbrain.align.kernels import mean_of_present, reciprocal
from crossbrain.align.maps import LinearMap
from crossbrain.align.polar import polar
from crossbrain.align.reduced import ReducingAligner
from crossbrain.align.responses import Responses
from crossbrain.align.srm import deterministic_srm, spectral_start
from crossbrain.align.streaming import compacts
from crossbrain.core.errors import check_count, check_number
from crossbrain.core.linalg import Array, namespace
from crossbrain.core.shelf import shelved


def contrast_slope(shared: Array, scale: Array) -> Array:
    """The gradient of Σ s² log cosh(G / s) in G = mean(X W), with an s for each column. X' takes it to W."""
    return scale * namespace(shared).tanh(shared * reciprocal(scale))


def root_mean_square(template: Array) -> Array:
    return namespace(template).mean(template * template, axis=-2, keepdims=True) ** 0.5


class GradientHyperalignment(ReducingAligner):
    """Orthogonal maps that climb the log-cosh contrast of the group's mean response, a minibatch at a time.

    Each step blends the minibatch's gradient into a running one, by `learning_rate` times the minibatch's share of
    the rows, and the map is that sum made orthogonal. tanh bounds the pull of any one row. A new subject takes the
    same steps toward the frozen template.

    This is a reconstruction from an outline of Xu et al. (2018), and may differ from their algorithm.
    """

    title = "Gradient hyperalignment"
    portable = True

    def __init__(
        self,
        n_components: int | None = None,
        n_epochs: int = 5,
        batch_size: int = 256,
        learning_rate: float = 0.5,
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_count("n_epochs", self.n_epochs)
        check_count("batch_size", self.batch_size)
        check_count("random_state", self.random_state, 0)
        check_number("learning_rate", self.learning_rate, 0, 1, above=True)
        super().check_settings(n_rows, widths)

    def fit_template(self, group: Sequence[Responses]) -> Array:
        xs, present = compacts(group), [responses.mask for responses in group]
        start = deterministic_srm(xs, present, spectral_start(xs, self.count_components(group)), 1)
        scale = root_mean_square(start)
        pull = contrast_slope(start, scale)
        directions = [x.mT @ pull for x in xs]
        for rows, kept in self._minibatches(group[0].n_rows):
            parts = [shelved(x[..., rows, :]) for x in xs]
            mapped = [x @ polar(direction) for x, direction in zip(parts, directions, strict=True)]
            shared = mean_of_present(mapped, [mask[rows, :] for mask in present])
            pull = self.learning_rate * contrast_slope(shared, scale)
            directions = [kept * d + x.mT @ pull for d, x in zip(directions, parts, strict=True)]
        return mean_of_present([x @ polar(direction) for x, direction in zip(xs, directions, strict=True)], present)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        # With the template frozen, the steps add up to one gradient, in which each row has a weight.
        x, weights = responses.compact, np.ones((responses.n_rows, 1))
        for rows, kept in self._minibatches(responses.n_rows):
            weights *= kept
            weights[rows] += self.learning_rate
        direction = x.mT @ (responses.like(weights) * contrast_slope(template, root_mean_square(template)))
        return LinearMap(responses.expand(polar(direction)))

    def _minibatches(self, n_rows: int) -> Iterator[tuple[np.ndarray, float]]:
        """The rows of each step, and how much of the running gradient it keeps."""
        generator = np.random.default_rng(self.random_state)
        for _ in range(self.n_epochs):
            for rows in np.array_split(generator.permutation(n_rows), -(-n_rows // self.batch_size)):
                yield rows, 1 - self.learning_rate * len(rows) / n_rows
