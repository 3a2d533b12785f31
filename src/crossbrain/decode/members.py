"""A feature set with its classifier: one member of a decoder's blend."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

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

    def with_setting(self, setting: float) -> "FeatureModel":
        return FeatureModel(clone(self.features), self.classifier.with_setting(setting))

    def fit(self, samples: Samples) -> Self:
        self.classifier.fit(self._design(samples, np.arange(len(samples))), np.arange(len(samples)))
        return self

    def scores(self, samples: Samples) -> np.ndarray:
        parts = [
            samples.take(np.arange(b.start, b.stop)) for b in batches(len(samples), len(self.centre), _BATCH_VALUES)
        ]
        return np.concatenate(
            [self.classifier.scores((self.features.of_samples(part) - self.centre) * self.scale) for part in parts]
        )

    def validate(self, validation: Validation, settings: Sequence[float], then_fit: bool = False) -> np.ndarray:
        """Held-out scores, as settings × samples × classes. `then_fit` also fits this member, sharing the work."""
        samples = validation.samples
        pool = validation.pools() if self.features.pairwise else None
        sees_labels = self.features.supervised or validation.columns_for is not None
        common = None if sees_labels else self._design(samples, validation.final, pool)

        def score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            design = common or self._design(validation.samples_for(train), train, pool)
            return self.classifier.path(settings, design, train, test)

        scores = validation.held_out_scores(score)
        if then_fit:
            self.classifier.fit(common or self._design(samples, validation.final, pool), validation.final)
        return scores

    def fit_final(self, validation: Validation) -> None:
        """The fit of `validate`, without its folds."""
        pool = validation.pools() if self.features.pairwise else None
        self.classifier.fit(self._design(validation.samples, validation.final, pool), validation.final)

    def _design(self, samples: Samples, train: np.ndarray, pool: np.ndarray | None = None) -> Design:
        """The features of all samples, as learned from those in `train`."""
        unfitted = clone(self.features)

        def make() -> tuple[WindowFeatures, np.ndarray, float, Design]:
            features = clone(unfitted).fit_samples(samples, train)
            x = features.of_samples(samples)
            (centre,) = group_means(x, np.zeros_like(train), train)
            x -= centre
            scale = float(np.einsum("nv,nv->n", x, x)[train].mean() + 1e-30) ** -0.5
            x *= scale
            return features, centre, scale, Design(x, samples["y"], pool, samples.device)

        inputs = unfitted, *samples.identity, train, pool
        self.features, self.centre, self.scale, design = shared("design", inputs, make, keep=2)
        return design
