"""Classical and regularized hyperalignment."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossbrain.align import checks
from crossbrain.align.base import Aligner
from crossbrain.align.kernels import inverse_root, mean_of_present, reciprocal, widen
from crossbrain.align.maps import LinearMap
from crossbrain.align.polar import polar
from crossbrain.align.responses import Responses
from crossbrain.align.srm import orthogonal_map, project
from crossbrain.align.streaming import compacts, each
from crossbrain.core.errors import check_choice, check_count, check_number
from crossbrain.core.linalg import Array, identity_like, namespace
from crossbrain.core.resources import require_memory
from crossbrain.core.shelf import require_shelf, shelved
from crossbrain.core.storable import Storable


def first_pass(xs: Sequence[Array], present: Sequence[Array]) -> list[Array]:
    """Each subject turned onto the running mean of those before it. The one with most rows leads."""
    xp = namespace(xs[0])
    order = sorted(range(len(xs)), key=lambda i: (-float(xp.sum(present[i])), i))
    total, count = widen(xs[order[0]], max(x.shape[-1] for x in xs)), present[order[0]]
    mapped = {order[0]: total}
    for i in order[1:]:
        mapped[i] = shelved(project(xs[i], total * reciprocal(count)))
        total, count = total + mapped[i], count + present[i]
    return [mapped[i] for i in range(len(xs))]


def procrustes_template(xs: Sequence[Array], present: Sequence[Array], n_iter: int = 1) -> Array:
    """The mean after a first pass, and `n_iter` passes that turn each subject onto the mean of the others."""
    mapped, count = first_pass(xs, present), sum(present)
    for _ in range(n_iter):
        total = sum(mapped)
        others = ((total - y) * reciprocal(count - rows) for y, rows in zip(mapped, present, strict=True))
        mapped = [shelved(project(x, target)) for x, target in zip(xs, others, strict=True)]
    return mean_of_present(mapped, present)


def softener(x: Array, unit: Array, alpha: float) -> Array:
    """An A with A A' = ((1 − α) `unit` x'x + α I)⁻¹. Up to a rotation, x A has the softened singular values."""
    return inverse_root((1 - alpha) * unit * (x.mT @ x), alpha).mT


@dataclass(frozen=True, eq=False)
class ProcrustesTemplate(Storable):
    """The template is `rows`, or `rows @ axes'` where that keeps the maps from being columns × columns."""

    rows: Array
    axes: Array | None


class Hyperalignment(Aligner):
    """Orthogonal maps by Procrustes analysis (Haxby et al. 2011), in three passes.

    The first turns each subject onto a running mean; the second, run `n_iter` times, onto the mean of the others;
    the last onto the final mean. With `start="anatomy"`, the first two give way to `n_iter` passes onto the group's
    mean, which starts as the anatomical one. That needs common columns, and the shared space has those columns.
    Otherwise it has as many as the widest subject or, if the rows are far fewer, one for each row.
    """

    title = "Hyperalignment"
    portable = True

    def __init__(self, start: str = "subject", n_iter: int = 1, device: str = "auto") -> None:
        self.start = start
        self.n_iter = n_iter
        self.device = device

    @property
    def needs_common_columns(self) -> bool:
        return self.start == "anatomy"

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_choice("start", self.start, ("subject", "anatomy"))
        check_count("n_iter", self.n_iter, 0)
        check_rotations_fit(self.title, n_rows, widths)

    def fit_template(self, group: Sequence[Responses]) -> ProcrustesTemplate:
        present = [responses.mask for responses in group]
        xs = compacts(group)
        if self.start == "subject":
            return ProcrustesTemplate(procrustes_template(xs, present, self.n_iter), None)
        mean = Responses(sum(responses.values for responses in group) * reciprocal(sum(present)), group[0].present)
        rows = mean.compact
        axes = mean.expand(identity_like(rows)) if mean.is_wide else None
        for _ in range(self.n_iter):
            rows = mean_of_present((project(x, rows) for x in xs), present)
        return ProcrustesTemplate(rows, axes)

    def fit_map(self, responses: Responses, template: ProcrustesTemplate) -> LinearMap:
        return orthogonal_map(responses, template.rows)

    def apply_map(self, subject_map: LinearMap, template: ProcrustesTemplate, rows: Array) -> Array:
        shared = subject_map.forward(rows)
        return shared if template.axes is None else shared @ template.axes.mT

    def invert_map(self, subject_map: LinearMap, template: ProcrustesTemplate, shared: Array) -> Array:
        return subject_map.backward(shared if template.axes is None else shared @ template.axes)


class RegularizedHyperalignment(Aligner):
    """Hyperalignment after each singular value σ has become σ / √((1 − α) σ² + α) (Xu et al. 2012).

    σ² is in units of its mean, so that α means the same at any size. α = 1 is Procrustes, and α → 0 is CCA.
    """

    title = "Regularized hyperalignment"
    portable = True

    def __init__(self, alpha: float = 0.5, device: str = "auto") -> None:
        self.alpha = alpha
        self.device = device

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_number("alpha", self.alpha, 0, 1, above=True)
        check_rotations_fit(self.title, n_rows, [*widths, *widths])

    def fit_group(self, group: Sequence[Responses]) -> tuple[Array, list[LinearMap]]:
        xs = compacts(group)
        softeners = each(lambda i: self._softener(group[i]), group)
        xs = [shelved(x @ a) for x, a in zip(xs, softeners, strict=True)]
        template = procrustes_template(xs, [responses.mask for responses in group])
        return template, self.each_map(lambda i: self._map(group[i], softeners[i], template), group, template)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        return self._map(responses, self._softener(responses), template)

    def _softener(self, responses: Responses) -> Array:
        return softener(responses.compact, reciprocal(responses.power), self.alpha)

    def _map(self, responses: Responses, softener: Array, template: Array) -> LinearMap:
        x = responses.compact
        weights = softener @ polar(softener.mT @ (x.mT @ template))
        patterns = self.alpha * weights + (1 - self.alpha) * reciprocal(responses.power) * ((x.mT @ x) @ weights)
        return LinearMap(responses.expand(weights), responses.expand(patterns))


def check_rotations_fit(title: str, n_rows: int, widths: Sequence[int]) -> None:
    side = min(3 * n_rows // 2, max(widths))
    job = f"{title} of {max(widths):,} columns"
    require_memory(8 * (n_rows + side) * max(widths) + 64 * side**2, job, checks.USE_LOCAL)
    require_shelf(4 * side * sum(widths), job)
