"""Hyperalignment by one joint singular value decomposition."""

from collections.abc import Sequence

from crossbrain.align.kernels import joint_svd, reciprocal, solve_ridged, svd_of_gram
from crossbrain.align.maps import LinearMap
from crossbrain.align.reduced import ReducingAligner, regressed_map
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import each_reduced
from crossbrain.core.linalg import Array, namespace
from crossbrain.core.shelf import about_to_read


class SVDHyperalignment(ReducingAligner):
    """The subjects side by side are U Σ V', cut to `n_components`; a map is X' U Σ⁻¹ (Chen et al. 2014).

    Components that hold only noise are given as much weight as the others, so `n_components` should be small.
    """

    title = "SVD hyperalignment"
    portable = True

    def __init__(self, n_components: int | None = None, device: str = "auto") -> None:
        self.n_components = n_components
        self.device = device

    def fit_group(self, group: Sequence[Responses]) -> tuple[Array, list[LinearMap]]:
        share = (len(group) * reciprocal(sum(responses.mask for responses in group))) ** 0.5
        k, grams = self.count_components(group), each_reduced(lambda i: _wide_gram(group[i]), group, self.title)
        if all(gram is None for gram in grams):
            vectors, values = joint_svd([responses.values for responses in group], k, share)
        else:
            pairs = zip(grams, group, strict=True)
            total = sum(r.values @ r.values.mT if gram is None else about_to_read(gram) for gram, r in pairs)
            vectors, values = svd_of_gram(total, k, share)
        template = share * vectors * values[..., None, :]
        return template, self.each_map(lambda i: _map(group[i], grams[i], template), group, template)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        return _map(responses, _wide_gram(responses), template)


def _wide_gram(responses: Responses) -> Array | None:
    return responses.gram() if responses.is_wide else None


def _map(responses: Responses, gram: Array | None, template: Array) -> LinearMap:
    """The regression of the columns on the template: X' U Σ⁻¹, and still right where rows are missing."""
    seen = responses.mask * template
    inverse_norms = reciprocal(namespace(seen).sum(seen * seen, axis=-2, keepdims=True)) ** 0.5
    seen *= inverse_norms
    shares = solve_ridged(seen.mT @ seen, seen.mT).mT * inverse_norms
    if gram is not None:
        return regressed_map(responses, shares, about_to_read(gram) @ shares)
    weights = responses.mixed(shares)
    return regressed_map(responses, weights, responses.values @ weights)
