"""Classifiers with no shortcut, fitted again to each labelling on features that are made once where they can be."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import clone

from crossbrain.core.thinning import evenly_spaced
from crossbrain.core.threads import quiet_scipy
from crossbrain.decode.classifiers import Classifier
from crossbrain.decode.design import Design
from crossbrain.decode.members import FeatureModel
from crossbrain.evaluation.permutation.fold import FoldSamples
from crossbrain.evaluation.permutation.stand_in import StandIn
from crossbrain.features import WindowFeatures
from crossbrain.features.parcels import Parcellation


class Refitter:
    """`classifier` keeps its setting. Where the features are open, the stand-in chooses them for each labelling."""

    def __init__(self, fold: FoldSamples, classifier: Classifier) -> None:
        self.fold, self.classifier = fold, classifier
        self.train = evenly_spaced(fold.train, classifier.most_samples)
        self.chooser = StandIn(fold, courses=False) if len(fold.candidates) > 1 else None
        self.tried = self.chooser.tried if self.chooser else [fold.candidates[0].describe()]

    def predictions(self, labels: np.ndarray) -> np.ndarray:
        """The predicted classes under each of labellings × slots, as labellings × scored samples."""
        fold, slots = self.fold, self.fold.samples["slot"][self.train]
        chosen = self.chooser.chosen_features(labels) if self.chooser else fold.candidates * len(labels)
        predicted = np.zeros((len(labels), len(fold.scored)), dtype=labels.dtype)
        for features in fold.candidates:
            indices = [index for index, choice in enumerate(chosen) if choice is features]
            if not indices:
                continue
            sees_labels = features.supervised or fold.setup.decoder.voxels is not None
            fit_and_score = partial(self._from_scratch, features) if sees_labels else self._on_fixed(features)
            with quiet_scipy():
                for index in indices:
                    present, y = np.unique(labels[index, slots], return_inverse=True)
                    predicted[index] = present[fit_and_score(y).argmax(axis=1) if len(present) > 1 else 0]
        return predicted

    def _on_fixed(self, features: WindowFeatures) -> Callable[[np.ndarray], np.ndarray]:
        """From training classes to the scored samples' scores. Every fit shares the features and their Gram matrix."""
        train, scored = self.fold.features(features, self.train)
        centre, scale = train.mean(axis=0), float(train.var(axis=0).sum() + 1e-30) ** -0.5
        design = Design((train - centre) * scale, np.zeros(0), device=self.fold.samples.device)
        scored = (scored - centre) * scale

        def fit_and_score(y: np.ndarray) -> np.ndarray:
            design.y = y
            return self._unfitted().fit(design, np.arange(len(y))).scores(scored)

        return fit_and_score

    def _unfitted(self) -> Classifier:
        return self.classifier.with_setting(self.classifier.setting)

    def _from_scratch(self, features: WindowFeatures, y: np.ndarray) -> np.ndarray:
        fold, samples = self.fold, self.fold.samples
        if (voxels := fold.setup.decoder.voxels) is not None:
            train = fold.unparcelled.take(self.train).with_facts(y=y)
            samples = fold.unparcelled.mapped(
                Parcellation.fit(train, fold.parcel, voxels, fold.setup.plan.whole_runs).apply
            )
        if features.pairwise and fold.named is None:
            samples = fold.narrowed(samples)
        model = FeatureModel(clone(features), self._unfitted())
        return model.fit(samples.take(self.train).with_facts(y=y)).scores(samples.take(fold.scored))
