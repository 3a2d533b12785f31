"""Generalised canonical correlation analysis with a ridge penalty."""

from collections.abc import Sequence

from crossbrain.align.kernels import inverse_root, joint_svd, reciprocal
from crossbrain.align.maps import LinearMap
from crossbrain.align.reduced import ReducingAligner, regressed_map
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import compacts, each
from crossbrain.core.errors import check_number
from crossbrain.core.linalg import Array, namespace
from crossbrain.core.shelf import shelved


def whitener(x: Array, penalty: Array | float) -> Array:
    """A with A A' = (x'x + penalty I)⁻¹, so that (x A)(x A)' is the hat matrix of ridge regression on x."""
    return inverse_root(x.mT @ x, penalty).mT


def cca_template(whitened: Sequence[Array], present: Sequence[Array], k: int) -> tuple[Array, Array]:
    """The top k eigenvectors of the mean hat matrix, scaled to unit variance, and their eigenvalues.

    Each row is averaged over the subjects that have it.
    """
    xp = namespace(whitened[0])
    share = xp.sqrt(reciprocal(sum(present)))
    vectors, values = joint_svd(whitened, k, share)
    return vectors * share * float(xp.sum(sum(present))) ** 0.5, values**2


def fading(strengths: Array, k: int) -> Array:
    """Weights of mean square 1 for the first k components, which fall to 0 at the eigenvalue of the next."""
    xp = namespace(strengths)
    squares = strengths[:k] - 0.9999 * strengths[k] if len(strengths) > k else strengths
    return xp.sqrt(squares * reciprocal(xp.mean(squares)))


class RidgeCCA(ReducingAligner):
    """The time courses that ridge regression predicts best from every subject's columns.

    The template G holds the top eigenvectors of Σ K (K + εI)⁻¹, with K = X X', and a map is X' (K + εI)⁻¹ G.
    ε is `penalty` times the subject's mean squared singular value.
    """

    title = "Ridge CCA"
    portable = True

    def __init__(self, n_components: int | None = None, penalty: float = 0.5, device: str = "auto") -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_number("penalty", self.penalty, 0, above=True)
        super().check_settings(n_rows, widths)

    def fit_group(self, group: Sequence[Responses]) -> tuple[Array, list[LinearMap]]:
        xs = compacts(group)
        whiteners = each(lambda i: self._whitener(group[i]), group)
        whitened = [shelved(x @ a) for x, a in zip(xs, whiteners, strict=True)]
        template, _ = cca_template(whitened, [responses.mask for responses in group], self.count_components(group))
        del xs, whitened
        return template, self.each_map(lambda i: self._map(group[i], whiteners[i], template), group, template)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        return self._map(responses, self._whitener(responses), template)

    def _whitener(self, responses: Responses) -> Array:
        return whitener(responses.compact, self.penalty * responses.power)

    @staticmethod
    def _map(responses: Responses, whitener: Array, template: Array) -> LinearMap:
        weights = whitener @ (whitener.mT @ (responses.compact.mT @ template))
        coefficients = responses.factors[1] @ weights if responses.is_wide else weights
        return regressed_map(responses, coefficients, responses.compact @ weights)
