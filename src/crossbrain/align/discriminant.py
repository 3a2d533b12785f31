"""Hyperalignment that is led by class labels."""

from collections.abc import Sequence

import numpy as np

from crossbrain.align.base import Aligner
from crossbrain.align.checks import check_components
from crossbrain.align.kernels import solve_ridged, svd_of_gram
from crossbrain.align.maps import LinearMap
from crossbrain.align.reduced import regressed_map
from crossbrain.align.responses import Responses
from crossbrain.align.streaming import each_reduced
from crossbrain.core.errors import InputError, check_number
from crossbrain.core.linalg import Array


def class_indicators(responses: Responses, n_classes: int) -> Array:
    """Y, (rows, classes), with a 1 at each present row's class. Y Y' marks the pairs of rows of one class."""
    assert responses.labels is not None
    return responses.like((responses.labels[:, None] == np.arange(n_classes)) & responses.present[:, None])


class DiscriminantHyperalignment(Aligner):
    """Ridge CCA in which a row is paired with every row of its class (Yousefnezhad and Zhang 2017).

    The template is a code for each class: the top eigenvectors C of Σ Y' K (K + εI)⁻¹ Y, where Y marks each row's
    class. A map is the ridge regression of Y C on the subject's columns, so a newcomer needs calibration labels.
    There are fewer shared columns than classes. The paper's between-class term only rescales centred data.
    """

    title = "Discriminant hyperalignment"
    portable = True

    def __init__(self, n_components: int | None = None, penalty: float = 0.5, device: str = "auto") -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.device = device

    @property
    def supervised(self) -> bool:
        return True

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_number("penalty", self.penalty, 0, above=True)
        check_components(self.n_components, n_rows, widths)

    def check_subject(self, title: str, responses: Responses, template: Array | None) -> None:
        assert responses.labels is not None
        if len(set(responses.labels[responses.present]) - {-1}) < 2:
            raise InputError(
                f"{title} has calibration rows of fewer than 2 of the template's classes, and {self.title.lower()} "
                "needs at least 2. Add labelled rows, or use another method."
            )
        limit = int(responses.labels.max())
        if template is None and (self.n_components or 0) > limit:
            raise InputError(f"n_components is {self.n_components}, but {limit + 1} classes give at most {limit}.")

    def fit_group(self, group: Sequence[Responses]) -> tuple[Array, list[LinearMap]]:
        assert group[0].labels is not None
        n_classes = int(group[0].labels.max()) + 1
        fits = each_reduced(lambda i: self._regression(group[i], n_classes), group, self)
        total: Array = sum(
            class_indicators(r, n_classes).mT @ fitted for r, (_, fitted) in zip(group, fits, strict=True)
        )
        k = self.n_components or min(n_classes - 1, *(responses.width for responses in group))
        template = svd_of_gram((total + total.mT) / 2, k)[0] * n_classes**0.5
        return template, self.each_map(lambda i: _map(group[i], *fits[i], template), group, template)

    def fit_map(self, responses: Responses, template: Array) -> LinearMap:
        return _map(responses, *self._regression(responses, template.shape[-2]), template)

    def _regression(self, responses: Responses, n_classes: int) -> tuple[Array, Array]:
        """The ridge regression of Y on the columns: its coefficients, as `regressed_map` takes them, and its fit."""
        classes, gram = class_indicators(responses, n_classes), responses.gram()
        target = classes if responses.is_wide else responses.mixed(classes)
        coefficients = solve_ridged(gram, target, self.penalty * responses.power)
        return coefficients, (gram if responses.is_wide else responses.values) @ coefficients


def _map(responses: Responses, coefficients: Array, fitted: Array, template: Array) -> LinearMap:
    return regressed_map(responses, coefficients @ template, fitted @ template)
