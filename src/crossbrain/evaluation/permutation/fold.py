"""A fold's samples and features, made once for all permutations. No shuffled label has a say in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from crossbrain.core.dataset import Dataset
from crossbrain.core.once import once
from crossbrain.core.run import Run
from crossbrain.core.splits import family_codes
from crossbrain.decode.decoder import Decoder
from crossbrain.decode.ensemble import narrowed
from crossbrain.decode.parts import parts_of
from crossbrain.decode.reduction import parcel_of_each_column
from crossbrain.decode.search import EFFORTS
from crossbrain.evaluation.protocols import Split
from crossbrain.evaluation.setup import Setup
from crossbrain.evaluation.shuffling import Shuffling
from crossbrain.features import Activity, Tangent, WindowFeatures
from crossbrain.features.parcels import Parcellation
from crossbrain.features.samples import Samples
from crossbrain.features.sampling import cut_samples
from crossbrain.features.spectra import principal_axes

_INNER_FOLDS = 4
_MOST_CANDIDATES = 3  # of one kind of features
_MOST_UNITS = 2000  # to train on, where the features are more still
_MOST_WINDOWS = 4000  # to train on, unless that leaves a unit fewer than two
_NARROW = 32  # columns, up to which the products within a single row are tried
_AXES = EFFORTS["quick"].axes


def candidates(features: Any, samples: Samples) -> list[WindowFeatures]:
    """The features that the test chooses among, given the decoder's: an object, a kind, or None for any."""
    if isinstance(features, WindowFeatures):
        return [features]
    if features is None:
        paired = samples.n_columns > 1 and (samples.width > 1 or samples.unfolding or samples.n_columns <= _NARROW)
        covariances = [Tangent(), Tangent(smoothing=1.5)][: 1 + (samples.width > 2)] if paired else []
        return [*candidates(Activity, samples), *covariances]
    tried: dict[str, WindowFeatures] = {}

    def note(candidate: WindowFeatures) -> float:
        tried.setdefault(repr(candidate), candidate)
        return 0.0

    features.tune(note, samples.width, False)
    return list(tried.values())[:_MOST_CANDIDATES]


def _prepared(setup: Setup, split: Split, shuffling: Shuffling) -> Decoder:
    """The decoder with its aligner, which is fitted once and so must not see a label that is shuffled.

    Calibration runs keep their labels, unless these are their whole session's or subject's. Then they are hidden.
    """
    runs, hidden = setup.labelled_runs, set[Run]()
    if setup.calibrate:
        hidden = {runs[index] for index in np.unique(shuffling.source[shuffling.moves])}
        hidden &= {run for other in setup.splits for run in other.calibration}

    def blind(some: Sequence[Run]) -> Dataset:
        return setup.study.with_runs(run.without_labels() if run in hidden else run for run in some)

    decoder = setup.decoder.prepared(
        blind(split.train), calibrate=setup.calibrate, validation=split.validation, plan=setup.plan
    )
    if decoder.cohort_ is not None and split.calibration:
        decoder.cohort_ = decoder.cohort_.with_people(blind(split.calibration))
    return decoder


class FoldSamples:
    """The comparable samples of a split, whose facts also hold `slot` and `unit`, and `train` and `scored` in it.

    `rows` says where the split's training and scored samples are in the shuffling.
    """

    def __init__(self, setup: Setup, split: Split, shuffling: Shuffling, rows: tuple[np.ndarray, np.ndarray]) -> None:
        self.setup, self.n_classes, study = setup, len(shuffling.classes), setup.study
        decoder = _prepared(setup, split, shuffling)
        runs, both = [run for run in (*split.train, *split.scored) if run.is_labelled], np.concatenate(rows)
        samples = cut_samples(setup.plan, runs, decoder.cleaner(study.with_runs([*runs, *split.calibration])))
        self.unparcelled = replace(samples, device=decoder.device).with_facts(
            slot=shuffling.slot[both],
            unit=shuffling.unit[both],
            family=family_codes(runs)[samples["source"]],
        )
        comparable, is_scored = shuffling.comparable[both], np.arange(len(both)) >= len(rows[0])
        self.scored = np.flatnonzero(comparable & is_scored)
        self.train = self._thinned(np.flatnonzero(comparable & ~is_scored))
        self.samples, self.parcel = self.unparcelled, None
        if decoder.parcels is not None:
            train, space = self.samples.take(self.train), None if decoder.cohort_ else decoder.space_
            self.parcel = parcel_of_each_column(train, decoder.parcels, space, decoder.random_state)
            self.samples = self.samples.mapped(Parcellation.fit(train, self.parcel, None, setup.plan.whole_runs).apply)
        self.named = parts_of(decoder).features
        self.candidates = candidates(self.named, self.samples)
        if transfer := decoder.transfer():
            self.candidates = [*transfer.candidates(self.samples.unfolding)]

    @once
    def narrow(self) -> Samples:
        return self.narrowed(self.samples)

    def narrowed(self, samples: Samples) -> Samples:
        """Wide data on its principal axes, as `auto` gives it to features of pairs."""
        if samples.n_columns <= _AXES:
            return samples
        axes = principal_axes(samples.scans[: samples["row"][self.train].max() + samples.width], _AXES)
        return narrowed(samples, axes)

    def features(self, candidate: WindowFeatures, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of these training samples and of the scored ones, for a candidate that learns from no label."""
        keeps_columns = self.named is not None and self.setup.decoder.voxels is None
        samples = self.narrow if candidate.pairwise and not keeps_columns else self.samples
        fitted = clone(candidate).fit_samples(samples.with_facts(y=np.zeros(len(samples), dtype=int)), train)
        return fitted.of_samples(samples.take(train)), fitted.of_samples(samples.take(self.scored))

    def units(self, are_many_features: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The training samples to average, the number of each one's unit, and each unit's first sample."""
        train, unit = self.train, self.samples["unit"]
        if are_many_features and len(distinct := np.unique(unit[train])) > _MOST_UNITS:
            train = train[np.isin(unit[train], np.random.default_rng(0).choice(distinct, _MOST_UNITS, replace=False))]
        _, first, number = np.unique(unit[train], return_index=True, return_inverse=True)
        return train, number, train[first]

    def inner_folds(self, chosen: np.ndarray) -> np.ndarray:
        """Whole families if there are several, else whole runs, else stretches of time; dealt blind to the labels."""
        for column in ("family", "source"):
            distinct, number = np.unique(self.samples[column][chosen], return_inverse=True)
            if len(distinct) > 1:
                return np.random.default_rng(0).permutation(len(distinct))[number] % _INNER_FOLDS
        return np.arange(len(chosen)) * _INNER_FOLDS // len(chosen)

    def _thinned(self, train: np.ndarray) -> np.ndarray:
        """Evenly spaced windows of each unit. Those that overlap by more than half mostly repeat each other."""
        plan, units = self.setup.plan, pd.Series(self.unparcelled["unit"][train])
        if plan.kind != "windows":
            return train
        crowding = min(len(train) // _MOST_WINDOWS, len(train) // (2 * units.nunique()))
        return train[units.groupby(units).cumcount().to_numpy() % max(1, plan.span // (2 * plan.step), crowding) == 0]
