"""Ridge CCA that trusts rows, columns and components as far as they deserve. `AutoAlign` sets its options."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crossbrain.align.cca import cca_template, fading
from crossbrain.align.kernels import inverse_root, joint_svd, reciprocal, solve_ridged, sum_of_squares
from crossbrain.align.maps import LinearMap
from crossbrain.align.reduced import ReducingAligner
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import each, each_reduced
from crossbrain.align.validation import Fold
from crossbrain.align.weighting import centred, column_weights, row_levels
from crossbrain.core.errors import check_choice, check_number
from crossbrain.core.linalg import Array, identity_like, namespace, to_numpy, uses_torch
from crossbrain.core.shelf import shelved
from crossbrain.core.storable import Storable

COLUMN_WEIGHTS = ("equal", "noise", "signal")
_REHEARSED = 128  # components of a template in validation, of which trials take the first


@dataclass(frozen=True, eq=False)
class WeightedTemplate(Storable):
    """`guide` is the template that columns are weighted by. `prior` and `mean_map` are the group's, if pooled."""

    rows: Array
    taper: Array
    guide: Array | None
    prior: Array | None
    mean_map: Array | None = None


@dataclass(frozen=True, eq=False)
class _Weighted(Storable):
    """What is needed of a subject's responses X with weighted columns, so that wide ones need not be kept.

    `rows` is X, in a basis of its own rows if those are few; weights on that are, through `dual`, weights on the rows.
    Maps are fitted to `compact`, which is `rows` after any levelling; `gram` and `power` are its own. `whitener` is the
    A with A A' = (gram + P)⁻¹ for the `penalty` matrix P.
    """

    rows: Array
    dual: Array | None
    column_weights: Array
    compact: Array = None
    gram: Array = None
    power: Array = None
    whitener: Array = None
    penalty: Array = None

    def in_basis(self, responses: Responses, new: np.ndarray) -> Array:
        """Other rows of the subject, in the form of `rows`."""
        new = responses.like(new) * self.column_weights
        return new if self.dual is None else (new * self.column_weights) @ responses.values.T @ self.dual


class WeightedCCA(ReducingAligner):
    """`RidgeCCA` in which components fade out with their eigenvalue, so that too many of them do little harm.

    - `level_rows` scales every calibration row to the same spread, so that noisy scans count less.
    - `column_weights` divides each column by its `"noise"` about a first template, or goes further and multiplies
      it by its `"signal"` as well.
    - `pooling` adds that multiple of the group's covariance to the penalty, and shrinks each map toward the
      group's mean map instead of zero. It needs common columns, and acts only if they do not far outnumber the rows.
    - `by_class` makes the template the same for all rows of one label.
    """

    title = "Weighted ridge CCA"
    portable = True
    batched = False

    def __init__(
        self,
        n_components: int | None = None,
        penalty: float = 0.5,
        level_rows: bool = False,
        column_weights: str = "equal",
        pooling: float = 0.0,
        by_class: bool = False,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.level_rows = level_rows
        self.column_weights = column_weights
        self.pooling = pooling
        self.by_class = by_class
        self.device = device

    @property
    def supervised(self) -> bool:
        return self.by_class

    @property
    def needs_common_columns(self) -> bool:
        return bool(self.pooling)

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_number("penalty", self.penalty, 0, above=True)
        check_number("pooling", self.pooling, 0)
        check_choice("column_weights", self.column_weights, COLUMN_WEIGHTS)
        super().check_settings(n_rows, widths)

    def describe_template(self, template: WeightedTemplate) -> str:
        options = {
            "one response for each label": self.by_class,
            "rows levelled": self.level_rows,
            f"columns weighted by their {self.column_weights}": template.guide is not None,
            "maps shrunk toward the group's": template.prior is not None,
        }
        details = [f"{len(template.taper)} components", f"penalty {self.penalty:g}", *filter(options.get, options)]
        return f"{self.title} ({', '.join(details)})"

    def fit_group(self, group: Sequence[Responses]) -> tuple[WeightedTemplate, list[LinearMap]]:
        guide, k = None, self.count_components(group)
        for _ in range(1 + (self.column_weights != "equal")):
            parts, prior = self._whitened(group, self._levelled_group(group, self._weighted_group(group, guide)))
            template = self._template(self._components(group, parts, k), k, guide, prior, parts)
            guide = template.rows
        return template, self.each_map(lambda i: self._map(group[i], parts[i], template), group, template)

    def rehearse(self, fold: Fold) -> np.ndarray:
        """The held-out rows in the shared space. Trials share all the work that their settings leave alone."""
        group = [responses.on(self.device) for responses in fold.fitted] if uses_torch(self.device) else fold.fitted
        guide, k = None, self.count_components(group)
        settings, n_made = (self.level_rows, self.penalty, self.pooling), max(k, _REHEARSED)
        weighting: tuple = ()

        def weighted() -> tuple[list[_Weighted], list[Array]]:
            parts = self._weighted_group(group, guide)
            return parts, each(lambda i: parts[i].in_basis(group[i], fold.held_out[i].values), group)

        def levelled() -> list[_Weighted]:
            return self._levelled_group(group, fold.stage("weighted", weighting, weighted)[0])

        def whitened() -> tuple[list[_Weighted], Array | None]:
            parts = fold.stage("levelled", (weighting, self.level_rows), levelled)
            return fold.stage("whitened", (weighting, settings), lambda: self._whitened(group, parts))

        def components() -> tuple[Array, Array]:
            key = weighting, settings, self.by_class, n_made
            return fold.stage("components", key, lambda: self._components(group, whitened()[0], n_made), 16)

        if self.column_weights != "equal":
            guide = components()[0][:, :k]
            weighting, n_made = (self.column_weights, settings, self.by_class, k), k
        (parts, prior), held_out = whitened(), fold.stage("weighted", weighting, weighted)[1]
        template = self._template(components(), k, guide, prior, parts)
        weights = (self._unit_weights(own, r, template)[0] for own, r in zip(parts, group, strict=True))
        return np.stack([to_numpy(rows @ own * template.taper) for rows, own in zip(held_out, weights, strict=True)])

    def fit_map(self, responses: Responses, template: WeightedTemplate) -> LinearMap:
        own = self._levelled(self._weighted(responses, template.guide), responses)
        return self._map(responses, self._factored(own, responses, template.prior), template)

    def _weighted_group(self, group: Sequence[Responses], guide: Array | None) -> list[_Weighted]:
        return each_reduced(lambda i: self._weighted(group[i], guide), group, (self, guide))

    def _levelled_group(self, group: Sequence[Responses], parts: list[_Weighted]) -> list[_Weighted]:
        return each(lambda i: self._levelled(parts[i], group[i]), group)

    def _whitened(self, group: Sequence[Responses], parts: list[_Weighted]) -> tuple[list[_Weighted], Array | None]:
        """The parts with their whiteners, and the prior that is in those."""
        prior = None
        if self.pooling and not group[0].is_wide:
            moments = (own.gram / int(r.present.sum()) for own, r in zip(parts, group, strict=True))
            prior = self.pooling * sum(moments) / len(group)
        return each(lambda i: self._factored(parts[i], group[i], prior), group, 1), prior

    def _components(self, group: Sequence[Responses], parts: list[_Weighted], k: int) -> tuple[Array, Array]:
        """The first k time courses, or as many as there are, and the eigenvalues of one more."""
        whitened = [shelved(own.compact @ own.whitener) for own in parts]
        if (classes := self._classes(group[0])) is None:
            rows, strengths = cca_template(whitened, [responses.mask for responses in group], k + 1)
            return rows[:, :k], strengths
        k = min(k, classes.shape[1] - 1)
        codes, values = joint_svd([classes.T @ x for x in whitened], k + 1)
        return classes @ codes[:, :k] * len(classes) ** 0.5, values**2

    def _template(
        self, components: tuple[Array, Array], k: int, guide: Array | None, prior: Array | None, parts: list[_Weighted]
    ) -> WeightedTemplate:
        rows, strengths = components[0][:, :k], components[1]
        template = WeightedTemplate(rows, fading(strengths, rows.shape[1]), guide, prior)
        if prior is None:
            return template
        return replace(template, mean_map=sum(self._weights(own, template) for own in parts) / len(parts))

    def _classes(self, responses: Responses) -> np.ndarray | None:
        """Orthonormal indicators of the classes, if the template is by class and there are at least two."""
        if not self.by_class or responses.labels is None:
            return None
        marks = responses.labels[:, None] == np.unique(responses.labels[responses.labels >= 0])
        return responses.like(marks / np.sqrt(marks.sum(axis=0))) if marks.shape[1] > 1 else None

    def weigh(self, responses: Responses, guide: Array | None) -> tuple[Responses, Array, Array | None]:
        """The responses with their rows and columns weighted, and the weights of the columns and of the rows."""
        weighted, weights = self._by_column(responses, guide)
        if not self.level_rows:
            return weighted, weights, None
        levels = row_levels(responses, weighted.values, weights)
        return Responses(centred(weighted.values * levels, responses), responses.present), weights, levels

    def _by_column(self, responses: Responses, guide: Array | None) -> tuple[Responses, Array]:
        if guide is None:
            return responses, responses.like(np.ones(responses.width))
        weights = column_weights(responses, guide, self.column_weights == "signal")
        return Responses(responses.values * weights, responses.present), weights

    def _weighted(self, responses: Responses, guide: Array | None) -> _Weighted:
        weighted, weights = self._by_column(responses, guide)
        return _Weighted(weighted.compact, weighted.factors[1] if weighted.is_wide else None, weights)

    def _levelled(self, own: _Weighted, responses: Responses) -> _Weighted:
        compact = own.rows
        if self.level_rows:
            compact = centred(compact * row_levels(responses, compact, own.column_weights), responses)
        rank = namespace(compact).clip(responses.n_live, 1, int(responses.present.sum()))
        return replace(own, compact=compact, gram=compact.T @ compact, power=sum_of_squares(compact) / rank)

    def _factored(self, own: _Weighted, responses: Responses, prior: Array | None) -> _Weighted:
        penalty = self.penalty * own.power * identity_like(own.gram)
        if prior is not None:
            penalty += int(responses.present.sum()) * prior
        whitener = inverse_root(own.gram + penalty).T
        return replace(own, gram=None, whitener=whitener, penalty=None if prior is None else penalty)

    @staticmethod
    def _weights(own: _Weighted, template: WeightedTemplate) -> Array:
        pull = own.compact.T @ template.rows
        if template.mean_map is not None:
            pull += own.penalty @ template.mean_map
        return own.whitener @ (own.whitener.T @ pull)

    def _unit_weights(self, own: _Weighted, responses: Responses, template: WeightedTemplate) -> tuple[Array, Array]:
        """The weights on `own.rows` that give each component unit variance, and the rows so mapped."""
        mapped = own.rows @ (weights := self._weights(own, template))
        gain = reciprocal(namespace(mapped).sum(mapped**2, axis=0) / int(responses.present.sum())) ** 0.5
        return weights * gain, mapped * gain

    def _map(self, responses: Responses, own: _Weighted, template: WeightedTemplate) -> LinearMap:
        by_column = own.column_weights[:, None]
        weights, mapped = self._unit_weights(own, responses, template)
        weights = weights * template.taper
        if own.dual is not None:
            weights = by_column * responses.mixed(own.dual @ weights)
        back = solve_ridged(mapped.T @ mapped, mapped.T, 1e-4 * responses.n_rows).T * reciprocal(template.taper)
        return LinearMap(weights * by_column, responses.mixed(back))
