"""Ridge, linear discriminants and logistic regression."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from crossbrain.core.linalg import Array, to_numpy
from crossbrain.core.metrics import balanced_weights
from crossbrain.decode import closed_form
from crossbrain.decode.classifiers.base import Classifier
from crossbrain.decode.design import Design
from crossbrain.decode.shifted import gram_root


class _Linear(Classifier):
    coefficients: np.ndarray
    intercepts: np.ndarray

    def scores(self, x: np.ndarray) -> np.ndarray:
        return x @ self.coefficients + self.intercepts

    def fit(self, design: Design, train: np.ndarray) -> Self:
        (self.coefficients,), (self.intercepts,) = self._solve([self.setting], design, train)
        return self

    def path(self, settings: Sequence[float], design: Design, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return design.scores(test, *self._solve(settings, design, train))

    def _solve(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients as settings × features × classes, and intercepts as settings × classes."""
        raise NotImplementedError


class _ClosedForm(_Linear):
    """Solved for all settings at once, from the samples' or the features' Gram matrix, whichever is smaller.

    Where windows are pooled, it is fitted to the pools' means. What sets neighbouring windows apart is nearly
    isotropic noise, which the regularisation stands for as well.
    """

    def path(self, settings: Sequence[float], design: Design, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        if design.pool is not None or len(train) > design.x.shape[1]:
            return super().path(settings, design, train, test)
        duals, intercepts = map(to_numpy, self._dual(settings, design, train))
        products = design.kernel(test, train) @ np.hstack(list(duals))
        return np.stack(np.hsplit(products, len(settings))) + intercepts[:, None]

    def _solve(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if design.pool is not None:
            train = np.unique(design.pool[train])
            design = design.pooled
        if len(train) > design.x.shape[1]:
            weights, intercepts = map(to_numpy, self._primal(settings, design, train))
            return weights, intercepts
        duals, intercepts = map(to_numpy, self._dual(settings, design, train))
        return design.coefficients(train, duals), intercepts

    def _primal(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        raise NotImplementedError

    def _dual(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        raise NotImplementedError


class Ridge(_ClosedForm):
    title = "ridge (penalty {:g})"
    grid = (100, 20, 4, 0.8, 0.15, 0.03, 0.005)

    def _primal(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        return closed_form.primal_ridge(design.x, design.y[train], settings, train, design.device)

    def _dual(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        return closed_form.dual_ridge(design.system(train), design.y[train], settings)


class LinearDiscriminant(_ClosedForm):
    title = "linear discriminant analysis (shrinkage {:g})"
    grid = (0.999, 0.99, 0.9, 0.5, 0.1, 0.01)

    def _primal(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        return closed_form.primal_discriminant(design.x, design.y[train], settings, train, design.device)

    def _dual(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[Array, Array]:
        return closed_form.dual_discriminant(design.system(train), design.y[train], settings, design.x.shape[1])


class Logistic(_Linear):
    """With fewer samples than features it is fitted on a root of their Gram matrix, which gives the same model."""

    title = "logistic regression (C {:g})"
    grid = (0.1, 1, 10, 100, 1000)

    def _solve(self, settings: Sequence[float], design: Design, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        wide = 2 * len(train) < design.x.shape[1]
        gain, y = (len(train) if wide else design.x.shape[1]) ** 0.5, design.y[train]
        # At unit variance the features are on the intercept's scale, which halves the solver's steps.
        x = gain * (gram_root(design.kernel(train, train)) if wide else design.rows(train))
        tolerance = 1e-3 if len(settings) > 1 else 1e-4  # ranking settings needs less
        model = LogisticRegression(tol=tolerance, max_iter=2000, warm_start=True)
        weights, intercepts = [], []
        for setting in settings:
            model.set_params(C=setting / gain**2).fit(x, y, sample_weight=balanced_weights(y))
            to_classes = np.array([[-0.5, 0.5]]) if len(model.coef_) == 1 else np.eye(len(model.coef_))
            weights.append((gain * model.coef_.T @ to_classes).astype(design.x.dtype))
            intercepts.append(model.intercept_ @ to_classes)
        if wide:
            duals = [solve_triangular(x, gain * found, trans="T", lower=True, check_finite=False) for found in weights]
            return design.coefficients(train, np.stack(duals)), np.stack(intercepts)
        return np.stack(weights), np.stack(intercepts)
