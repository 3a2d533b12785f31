"""The shared response model."""

from collections.abc import Sequence

import numpy as np

from crossbrain.align.kernels import (
    joint_svd,
    mean_of_present,
    reciprocal,
    sum_of_squares,
    unit_columns,
    with_standard_signs,
)
from crossbrain.align.maps import LinearMap
from crossbrain.align.polar import polar
from crossbrain.align.reduced import ReducingAligner
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import compacts
from crossbrain.core.errors import check_count
from crossbrain.core.linalg import Array, like, namespace, psd_eigh

_TOLERANCE = 0.02  # rounds stop once one moves the template's columns by less than this share of their norms


def spectral_start(xs: Sequence[Array], k: int) -> Array:
    """The first k principal time courses of all subjects together, at the size of one subject's."""
    xp, n_rows = namespace(xs[0]), xs[0].shape[-2]
    if min(n_rows, sum(x.shape[-1] for x in xs)) <= max(6 * k, 2_000 if xs[0].ndim == 2 else 0):
        vectors, values = joint_svd(xs, k)
        return vectors * values[..., None, :] / len(xs) ** 0.5
    # Subspace iteration: a rough start will do where the exact one would cost more than the rounds that follow.
    probe = np.random.default_rng(0).standard_normal((n_rows, k + 10))
    basis = like(probe, xs[0])
    for _ in range(3):
        basis = xp.linalg.qr(sum(x @ (x.mT @ basis) for x in xs))[0]
    vectors, values = joint_svd([basis.mT @ x for x in xs], k)
    return with_standard_signs(basis @ vectors) * values[..., None, :] / len(xs) ** 0.5


def equal_columns(template: Array) -> Array:
    """The template with its size shared evenly, so that weak components get a say in the first maps."""
    return unit_columns(template) * (sum_of_squares(template) / template.shape[-1]) ** 0.5


def has_settled(before: Array, after: Array) -> bool:
    xp = namespace(after)
    change = xp.sum((after - before) ** 2, axis=-2) * reciprocal(xp.sum(after**2, axis=-2))
    return bool(xp.all(xp.mean(change, axis=-1) <= _TOLERANCE**2))


def project(x: Array, template: Array) -> Array:
    """x W, for the W with orthonormal columns that minimises ‖x − template W'‖."""
    return x @ polar((template.mT @ x).mT)  # this way round, BLAS reads x in order


def deterministic_srm(xs: Sequence[Array], present: Sequence[Array], template: Array, n_iter: int) -> Array:
    """Minimise Σ ‖X − G W'‖² under W'W = I, by alternating between the Ws and G."""
    for _ in range(n_iter):
        before, template = template, mean_of_present([project(x, template) for x in xs], present)
        if has_settled(before, template):
            break
    return template


def probabilistic_srm(
    xs: Sequence[Array], present: Sequence[Array], widths: Sequence[Array], template: Array, n_iter: int
) -> Array:
    """The posterior mean of G in x = W g + noise, with g ~ N(0, Σ) and a noise variance for each subject, by EM."""
    xp = namespace(template)
    energies = [sum_of_squares(x) for x in xs]
    sizes = [width * xp.sum(rows) for width, rows in zip(widths, present, strict=True)]
    seen = xp.sign(sum(present))
    n_seen = xp.sum(seen)
    covariance = template.mT @ template / n_seen
    precisions = [size * reciprocal(energy) for size, energy in zip(sizes, energies, strict=True)]
    for _ in range(n_iter):
        # Along the axes of Σ the posterior is diagonal, whichever subjects have the row.
        prior, axes = psd_eigh(covariance)
        prior = prior[..., None, :]
        before, mapped = template, [project(x, template) for x in xs]
        variance = seen * prior / (1 + prior * sum(p * rows for p, rows in zip(precisions, present, strict=True)))
        template = (variance * (sum(p * y for p, y in zip(precisions, mapped, strict=True)) @ axes)) @ axes.mT
        if has_settled(before, template):
            break
        covariance = (template.mT @ template + (axes * xp.sum(variance, axis=-2, keepdims=True)) @ axes.mT) / n_seen
        squares = xp.sum(template**2 + variance, axis=-1, keepdims=True)
        for i, (y, rows) in enumerate(zip(mapped, present, strict=True)):
            by_row = rows * squares - 2 * xp.linalg.vecdot(y, template)[..., None]
            residual = energies[i] + xp.sum(by_row, axis=-2, keepdims=True)
            precisions[i] = sizes[i] * reciprocal(xp.maximum(residual, 1e-4 * energies[i]))
    return template


def orthogonal_map(responses: Responses, template: Array) -> LinearMap:
    return LinearMap(responses.expand(polar((template.mT @ responses.compact).mT)))


class SharedResponseModel(ReducingAligner):
    """X ≈ G W' with W'W = I (Chen et al. 2015), from a spectral start.

    The probabilistic form weights each subject by its own noise level; the deterministic one takes plain means.
    Rounds stop when the template has settled, or after `n_iter`.
    """

    title = "The shared response model"
    portable = True

    def __init__(
        self, n_components: int | None = None, probabilistic: bool = True, n_iter: int = 20, device: str = "auto"
    ) -> None:
        self.n_components = n_components
        self.probabilistic = probabilistic
        self.n_iter = n_iter
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_count("n_iter", self.n_iter)
        super().check_settings(n_rows, widths)

    def fit_template(self, group: Sequence[Responses]) -> Array:
        xs, present = compacts(group), [responses.mask for responses in group]
        start = equal_columns(spectral_start(xs, self.count_components(group)))
        if self.probabilistic:
            return probabilistic_srm(xs, present, [responses.n_live for responses in group], start, self.n_iter)
        return deterministic_srm(xs, present, start, self.n_iter)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        return orthogonal_map(responses, template)
