"""Hyperalignment in the feature space of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossbrain.align.base import Aligner
from crossbrain.align.kernels import (
    inverse_root,
    reciprocal,
    rounding_level,
    solve_ridged,
    sum_of_squares,
)
from crossbrain.align.polar import polar
from crossbrain.align.procrustes import procrustes_template, softener
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import each
from crossbrain.core.errors import check_choice, check_count, check_number
from crossbrain.core.linalg import Array, mean_eigenvalue, namespace
from crossbrain.core.resources import require_memory
from crossbrain.core.shelf import require_shelf
from crossbrain.core.storable import Storable

KERNELS = ("linear", "gaussian", "polynomial", "sigmoid")


@dataclass(frozen=True, eq=False)
class KernelFeatures(Storable):
    """The similarity of rows to a subject's calibration rows, `anchors`. `gamma` is (..., 1, 1)."""

    kernel: str
    gamma: Array
    degree: int
    anchors: Array

    def __call__(self, rows: Array) -> Array:
        xp, products = namespace(rows), self.gamma * (rows @ self.anchors.mT)
        if self.kernel == "gaussian":
            own, theirs = (self.gamma * xp.linalg.vecdot(x, x)[..., None] for x in (rows, self.anchors))
            return xp.exp(products - (own + theirs.mT) / 2)
        if self.kernel == "polynomial":
            return (1 + products) ** self.degree
        return xp.tanh(products) if self.kernel == "sigmoid" else products


@dataclass(frozen=True, eq=False)
class KernelMap(Storable):
    """Rows map to `features(rows) @ weights - offset`; `back` gives the mix of calibration rows that leads back."""

    features: KernelFeatures
    weights: Array
    offset: Array
    back: Array

    def forward(self, rows: Array) -> Array:
        return self.features(rows) @ self.weights - self.offset

    def backward(self, shared: Array) -> Array:
        return (shared @ self.back) @ self.features.anchors


@dataclass(frozen=True, eq=False)
class _Embedding(Storable):
    """Coordinates in the span of a subject's rows in feature space: `features(rows) @ dual - offset`."""

    features: KernelFeatures
    dual: Array
    offset: Array
    calibration: Array


class KernelHyperalignment(Aligner):
    """Regularized hyperalignment in the feature space of a kernel (Lorbert and Ramadge 2012).

    Whatever a rotation of the pooled span does to a subject's rows, it does within the span of that subject's own
    rows. So each subject needs only its own Gram matrix, and widths may differ. With u = `gamma` x·y / columns, the
    kernels are u, (1 + u)^`degree`, tanh u, and exp(−`gamma` ‖x − y‖² / (2 columns)). Each is centred, and the
    negative eigenvalues of the sigmoid are dropped. The maps keep the calibration rows; the way back is linear.
    """

    title = "Kernel hyperalignment"
    portable = True

    def __init__(
        self, kernel: str = "gaussian", alpha: float = 0.5, gamma: float = 1.0, degree: int = 2, device: str = "auto"
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.gamma = gamma
        self.degree = degree
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_number("alpha", self.alpha, 0, 1, above=True)
        check_number("gamma", self.gamma, 0, above=True)
        check_count("degree", self.degree)
        job = f"{self.title} of {n_rows:,} rows"
        require_memory(12 * n_rows * max(widths) + 88 * n_rows**2, job, "Use fewer rows, or a linear method.")
        require_shelf(4 * n_rows * sum(widths) + 24 * len(widths) * n_rows**2, job)

    def describe_template(self, template: Array) -> str:
        return f"{self.title} with a {self.kernel} kernel"

    def fit_group(self, group: Sequence[Responses]) -> tuple[Array, list[KernelMap]]:
        embeddings = each(lambda i: self._embed(group[i]), group)
        template = procrustes_template([e.calibration for e in embeddings], [responses.mask for responses in group])
        return template, each(lambda i: self._map(embeddings[i], template), group)

    def fit_map(self, responses: Responses, template: Array) -> KernelMap:
        return self._map(self._embed(responses), template)

    def _embed(self, responses: Responses) -> _Embedding:
        xp, mask = namespace(responses.mask), responses.mask
        anchors = xp.asarray(responses.values, copy=True)
        features = KernelFeatures(self.kernel, self.gamma * reciprocal(responses.n_live), self.degree, anchors)
        gram, share = features(features.anchors), mask / xp.sum(mask)
        mean = share.mT @ gram
        centred = (gram - mean - (mean.mT - mean @ share)) * (mask * mask.mT)
        dual = self._basis(centred, gram)
        x, rank = centred @ dual, xp.sum(mask)
        if self.kernel == "linear":
            rank = xp.minimum(rank, responses.n_live)
        unit = rank * reciprocal(sum_of_squares(x))
        # Scaled so that the rows have as much energy as standardised columns of this rank would.
        gain = softener(x, unit, self.alpha) * xp.sqrt(unit * xp.sum(mask) * responses.n_live / xp.clip(rank, min=1))
        dual = mask * (dual @ gain)
        dual = dual - share * xp.sum(dual, axis=-2, keepdims=True)
        return _Embedding(features, dual, mean @ dual, x @ gain)

    def _basis(self, centred: Array, gram: Array) -> Array:
        """Mixtures of the rows that are orthonormal in feature space."""
        xp = namespace(gram)
        if self.kernel != "sigmoid":
            rounding = 4 * max(1, self.gamma) * xp.finfo(gram.dtype).eps * gram.shape[-1] * mean_eigenvalue(gram)
            return inverse_root(centred, rounding).mT
        squares, vectors = xp.linalg.eigh(centred)
        # An eigenvalue no larger than the most negative one is as much an artefact as that is.
        floor = xp.maximum(-squares[..., :1], rounding_level(squares))
        return vectors * xp.sqrt(reciprocal(squares, floor))[..., None, :]

    @staticmethod
    def _map(embedding: _Embedding, template: Array) -> KernelMap:
        rotation = polar(embedding.calibration.mT @ template)
        mapped = embedding.calibration @ rotation
        gram = mapped @ mapped.mT
        back = solve_ridged(gram, mapped, 1e-4 * mean_eigenvalue(gram)).mT
        return KernelMap(embedding.features, embedding.dual @ rotation, embedding.offset @ rotation, back)
