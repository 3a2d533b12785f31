"""A feature set with its classifier: one member of a decoder's blend."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from crossbrain.core.once import once
from crossbrain.core.sharing import shared
from crossbrain.core.storable import Storable
from crossbrain.decode.classifiers import Classifier
from crossbrain.decode.design import Design
from crossbrain.decode.validation import Validation
from crossbrain.features.activity import group_means
from crossbrain.features.base import WindowFeatures, batches
from crossbrain.features.samples import Samples

_BATCH_VALUES = 2**23


class ForeignFeatures(WindowFeatures):
    """A scikit-learn transformer. It gets samples × columns if a sample is one row, else windows × scans × columns."""

    pairwise = portable = False

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    @property
    def supervised(self) -> bool:
        return True  # it may be, so it is refitted in every inner fold

    def compute(self, windows: np.ndarray) -> np.ndarray:
        features = self.transformer_.transform(windows[:, 0] if windows.shape[1] == 1 else windows)
        return np.asarray(features, dtype=windows.dtype).reshape(len(windows), -1)

    def describe(self) -> str:
        return " ".join(repr(self.transformer).split())

    def _learn(self, windows: np.ndarray, y: np.ndarray | None) -> None:
        self.transformer_ = clone(self.transformer).fit(windows[:, 0] if windows.shape[1] == 1 else windows, y)


class FeatureModel(Storable):
    """Features, centred and scaled to a mean squared norm of 1, and a classifier on them."""

    def __init__(self, features: WindowFeatures, classifier: Classifier) -> None:
        self.features, self.classifier = features, classifier

    def describe(self) -> str:
        return f"{self.classifier.describe()} on {self.features.describe()}"

    def fit(self, samples: Samples) -> Self:
        everything = np.arange(len(samples))
        return self.fit_on(_prepare(self.features, samples, everything), everything)

    def fit_on(self, prepared: "_Prepared", train: np.ndarray) -> Self:
        self.features, self.centre, self.scale, design = prepared
        self.classifier.fit(design, train)
        return self

    def scores(self, samples: Samples) -> np.ndarray:
        def of_batch(batch: slice) -> np.ndarray:
            x = self.features.of_samples(samples.take(np.arange(batch.start, batch.stop)))
            x -= self.centre
            x *= self.scale
            return self.classifier.scores(x)

        return np.concatenate([*map(of_batch, batches(len(samples), len(self.centre), _BATCH_VALUES))])


class Candidate:
    """Features under a validation. Its classifiers, its folds and its final fit share one design where they may."""

    def __init__(self, features: WindowFeatures, validation: Validation) -> None:
        self.features, self.validation = features, validation
        self._products_by_fold: dict[bytes, dict[str, np.ndarray]] = {}

    def scores(self, classifier: Classifier, settings: Sequence[float]) -> np.ndarray:
        """Held-out scores, as settings × samples × classes."""

        def score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            return classifier.path(settings, self._design_for(train), train, test)

        return self.validation.held_out_scores(score)

    def fitted(self, classifier: Classifier) -> FeatureModel:
        fresh = classifier.with_setting(classifier.setting)  # a grid's cells share their trials
        return FeatureModel(self.features, fresh).fit_on(self._final, self.validation.final)

    def _design_for(self, train: np.ndarray) -> Design:
        """Features that see the labels are learned in each fold. They are too large to keep, unlike their products."""
        if not self.features.supervised and self.validation.columns_for is None:
            return self._final.design
        design = _prepare(self.features, self.validation.samples_for(train), train, self._pool).design
        design.products = self._products_by_fold.setdefault(train.tobytes(), design.products)
        return design

    @once
    def _pool(self) -> np.ndarray | None:
        return self.validation.pools() if self.features.pairwise else None

    @once
    def _final(self) -> "_Prepared":
        return _prepare(self.features, self.validation.samples, self.validation.final, self._pool)


class _Prepared(NamedTuple):
    features: WindowFeatures
    centre: np.ndarray
    scale: float
    design: Design


def _prepare(
    features: WindowFeatures, samples: Samples, train: np.ndarray, pool: np.ndarray | None = None
) -> _Prepared:
    """The features of all samples, as learned from those in `train`."""

    def make() -> _Prepared:
        fitted = clone(features).fit_samples(samples, train)
        x = fitted.of_samples(samples)
        (centre,) = group_means(x, np.zeros_like(train), train)
        x -= centre
        scale = float(np.einsum("nv,nv->n", x, x)[train].mean() + 1e-30) ** -0.5
        x *= scale
        return _Prepared(fitted, centre, scale, Design(x, samples["y"], pool, samples.device))

    return shared("design", (features, *samples.identity, train, pool), make, keep=2)
