"""Training a network under the decoder's inner validation."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crossbrain.core.dense import centre_and_scale
from crossbrain.core.metrics import balanced_weights
from crossbrain.core.once import once
from crossbrain.core.parallel import parallel_map
from crossbrain.core.schedule import Schedule
from crossbrain.decode.blend import Blend, fit_blend
from crossbrain.decode.networks.base import Examples, Network, Trained
from crossbrain.decode.networks.crops import Crops, spread
from crossbrain.decode.networks.model import NetworkModel, features_at, histograms, scores_of
from crossbrain.decode.networks.scaling import Scaling
from crossbrain.decode.validation import Validation
from crossbrain.features.base import WindowFeatures
from crossbrain.features.samples import Samples

_MOST_VALUES = 2**27  # in a matrix of features
_FEWEST_ROWS = 1000
_CROPS_IN_A_WINDOW = 8  # closer ones have nearly the same features
_TYPICAL_VALUES = 2**22
_SHOWN_SAMPLES = 64  # enough for a mean, or for a histogram of activations
_FAINT = 0.02  # a weight that keeps the ranking of the classes, and claims no confidence
_NOTHING = np.zeros(0, dtype=int)


def fit_network(
    network: Network, features: WindowFeatures | None, validation: Validation, seed: int = 0, device: str = "auto"
) -> tuple[NetworkModel, Blend]:
    """A training that is stopped and calibrated on one inner fold, and then one of as many steps on all samples.

    The first is enough where subjects were reserved for validation, as those never train.
    """
    network.check()
    schedule, whole = network.schedule(seed, device), _Course(network, features, validation.samples, validation.final)
    if not validation.is_possible:
        blend = Blend(np.ones(1), np.zeros(validation.y.max() + 1), np.ones(1))
        return whole.model({"": whole.train(validation.final, schedule)}), blend
    train, test = max(validation.splits, key=lambda split: len(np.unique(validation.y[split[1]])))
    course = whole.for_fold(validation, train)
    n_independent = validation.n_independent * len(test) / len(validation.truth)
    trained = course.train(train, schedule, test, n_independent)
    blend = fit_blend([course.scores(trained, test)], validation.y[test], n_independent)
    if course is whole and len(train) == len(validation.final):
        return whole.model({"": trained}), blend
    whole.network = trained.settled or network
    again = whole.train(validation.final, replace(schedule, max_steps=max(1, trained.kept_step)))
    if trained.kept_step:  # the bias made up for the first network's leaning, and the second has its own
        leaning = course.mean_scores(trained, train) - whole.mean_scores(again, train)
        blend = replace(blend, bias=blend.bias + blend.weights * leaning)
    else:  # nothing was learned, and an untrained network's calibration would not carry over
        blend = replace(blend, weights=np.full(1, _FAINT), bias=np.zeros_like(blend.bias))
    return whole.model({", on all samples": again}, {"": trained}), blend


def cross_fitted(
    network: Network, features: WindowFeatures | None, validation: Validation, seed: int = 0, device: str = "auto"
) -> tuple[NetworkModel, np.ndarray]:
    """A training of `max_steps` for each inner fold: their mean, and their scores in the order of `validation.truth`.

    Nothing is stopped on a fold, so its scores are as honest as any other member's.
    """
    network.check()
    whole = _Course(network, features, validation.samples, validation.final)

    def fold(number: int) -> tuple[Trained, np.ndarray]:
        train, test = validation.splits[number]
        course = whole.for_fold(validation, train)
        trained = course.train(train, network.schedule(seed + number, device))
        return trained, course.scores(trained, test)

    if not whole.sees_labels(validation):
        _ = whole.inputs  # made once, before the threads need it
    folds = parallel_map(fold, range(len(validation.splits)))
    by_fold = {f", fold {number}": trained for number, (trained, _) in enumerate(folds, 1)}
    scores = np.concatenate([scores for _, scores in folds])
    if whole.sees_labels(validation):  # each fold had features of its own
        return whole.model({"": whole.train(validation.final, network.schedule(seed, device))}, by_fold), scores
    return whole.model(by_fold), scores


@dataclass
class _Course:
    """A network with its features, which are fitted on the samples `learners`."""

    network: Network
    given: WindowFeatures | None
    samples: Samples
    learners: np.ndarray

    def sees_labels(self, validation: Validation) -> bool:
        return validation.columns_for is not None or self.network.features_for(self.given).supervised

    def for_fold(self, validation: Validation, train: np.ndarray) -> "_Course":
        if not self.sees_labels(validation):
            return self
        return replace(self, samples=validation.samples_for(train), learners=train)

    @once
    def features(self) -> WindowFeatures:
        return self.network.features_for(self.given).fit_samples(self.samples, self.learners)

    @once
    def n_features(self) -> int:
        return features_at(self.features, self.samples, self.samples["row"][:1]).shape[1]

    @once
    def inputs(self) -> tuple[Crops, np.ndarray, Scaling | None]:
        """The crops, with the scans, or with their scaled features. A matrix of features is thinned to a fixed size."""
        if self.network.reads_series:
            return Crops.of(self.samples), self.samples.scans, None
        crops = Crops.of(self.samples, max(1, self.samples.width // _CROPS_IN_A_WINDOW))
        crops = crops.thinned(max(_MOST_VALUES // self.n_features, _FEWEST_ROWS), self.samples["y"])
        x = features_at(self.features, self.samples, crops.row)
        typical = spread(crops.within(self.learners), max(256, _TYPICAL_VALUES // self.n_features))
        scaling = self.network.scaling(self.features, x[typical])
        scaling.apply_in_place(x)
        return crops, x, scaling

    def train(
        self, train: np.ndarray, schedule: Schedule, test: np.ndarray = _NOTHING, n_independent: float = 0
    ) -> Trained:
        (crops, x, scaling), samples = self.inputs, self.samples
        y, chosen, held_out = samples["y"][crops.first], crops.within(train), crops.within(test)
        if len(np.unique(y[held_out])) < 2:
            held_out, schedule = _NOTHING, replace(schedule, stopping="never")
        if self.network.reads_series:
            row, width, n_per_step = crops.row, samples.width, len(chosen) / (samples.width if samples.unfolding else 1)
        else:
            row, width, n_per_step = np.arange(len(x)), 1, min(len(chosen), len(train))
        examples = Examples(x, row, width, y, y.max() + 1, chosen, held_out, n_per_step, n_independent, scaling)
        return self.network.train(examples, schedule)

    def scores(self, trained: Trained, test: np.ndarray) -> np.ndarray:
        return scores_of([trained.net], self.features, self.samples.take(test), self.n_features)

    def mean_scores(self, trained: Trained, chosen: np.ndarray) -> np.ndarray:
        """Over some of these samples, with the classes weighted equally."""
        y = self.samples["y"]
        some = np.concatenate([spread(chosen[y[chosen] == label], _SHOWN_SAMPLES) for label in np.unique(y)])
        return balanced_weights(y[some]) @ self.scores(trained, some) / len(some)

    def model(self, kept: dict[str, Trained], earlier: dict[str, Trained] | None = None) -> NetworkModel:
        """The mean of the `kept` trainings. Each key ends the names of its training's stages."""
        typical = spread(self.learners, int(np.clip(_TYPICAL_VALUES // self.n_features, 64, 512)))
        x = features_at(self.features, self.samples, self.samples["row"][typical])
        (centre, scale), nets = centre_and_scale(x), [trained.net for trained in kept.values()]
        trainings = (earlier or {}) | kept
        curves = [trained.curves.assign(stage=trained.curves["stage"] + name) for name, trained in trainings.items()]
        tables = pd.concat(curves, ignore_index=True), histograms(nets[0].hidden(spread(x, _SHOWN_SAMPLES)))
        return NetworkModel(self.network, self.features, nets, centre, scale / self.n_features**0.5, *tables)
