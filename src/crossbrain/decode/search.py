"""Choosing and blending features, classifiers and templates by validation within the training set.

Candidates are screened on a thinned set of samples. The few that add to the blend are refitted on the full set.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from crossbrain.core.errors import InputError
from crossbrain.core.once import once
from crossbrain.core.progress import track
from crossbrain.core.sharing import shared
from crossbrain.decode.blend import Blend, fit_blend, fit_blends
from crossbrain.decode.classifiers import Classifier, GaussianSVM, LinearDiscriminant, Logistic, Ridge
from crossbrain.decode.ensemble import Ensemble, Member, narrowed
from crossbrain.decode.members import Candidate, FeatureModel
from crossbrain.decode.memory import MOST_FEATURE_BYTES
from crossbrain.decode.networks import MLP, TCN, Network, cross_fitted, fit_network
from crossbrain.decode.schedule import Schedule, try_templates
from crossbrain.decode.validation import Validation
from crossbrain.features import Activity, Correlation, Mesh, Tangent, WindowFeatures
from crossbrain.features.spectra import principal_axes

_ALWAYS_AFFORDABLE = 600  # samples
_SHORTEST_SERIES = 4  # scans
_VALIDATED_FOR_ONE_SETTING = 0.375  # of the effort's
_NOT_WORTH_THINNING = 1.5  # times the samples of a screening


class Effort(NamedTuple):
    screened: int  # samples that a candidate is screened on
    fitted: int  # samples that wide features are finally fitted on, unless the runs ask for more
    axes: int  # columns that features of pairs are given
    members: int  # of the blend, besides networks and templates
    validated: float  # whole windows held out, after which further folds are skipped
    least_gain: float  # share of the log loss that a further member must remove


EFFORTS = {"quick": Effort(1500, 6000, 128, 2, 2000, 0.015), "thorough": Effort(3000, 12000, 200, 5, np.inf, 0.005)}


class _Trial(NamedTuple):
    member: FeatureModel
    scores: np.ndarray
    blend: Blend


def _screen(candidate: Candidate, classifier: Classifier) -> _Trial:
    """The classifier at its best setting."""
    grid, validation = classifier.grid, candidate.validation
    if candidate.features.pairwise and isinstance(classifier, Ridge):
        grid = grid[:4]  # features of pairs are many and nearly independent, and never want a light penalty
    path = candidate.scores(classifier, grid)
    blends = fit_blends(path[:, None], validation.truth, validation.n_independent)
    best = int(np.argmin([blend.loss for blend in blends]))
    return _Trial(FeatureModel(candidate.features, classifier.with_setting(grid[best])), path[best], blends[best])


@dataclass
class Search:
    """`features` is an object, a kind whose settings are open, or None for any; `classifier` is None for any."""

    whole: Validation
    features: Any
    classifier: Classifier | Network | None
    templates: bool
    effort: str
    seed: int

    def __post_init__(self) -> None:
        self.limits, self.thorough = EFFORTS[self.effort], self.effort == "thorough"
        self.trials: dict[str, _Trial] = {}
        self.records: list[tuple[str, float, float]] = []
        self.samples = self.whole.samples
        self.leader: Candidate | None = None  # the best so far keeps its design

    def run(self) -> Ensemble:
        if isinstance(self.classifier, Network):
            return self._network(self.classifier)
        if not self.screening.is_possible:
            return self._unvalidated()
        self._try_features()
        finalists = self._finalists()
        most = min(self._most_samples(finalist.member) for finalist in finalists)
        larger = self._thinned(most) if min(most, len(self.samples)) > len(self.screening.y) else None
        validation = larger if larger and larger.is_possible else self.screening
        fitted = [self._fit(finalist, validation) for finalist in track(finalists, "Fitting")]
        members, scores, self.leader = [member for member, _ in fitted], [found for _, found in fitted], None
        lone = validation is self.screening and len(finalists) == 1
        blend = finalists[0].blend if lone else fit_blend(scores, validation.truth, validation.n_independent)
        if self.thorough and self.classifier is None:
            network, features = self._network_to_offer()
            trained, found = cross_fitted(network, features, self._seen_by(features, validation), *self._training)
            self._record(trained.describe(), fit_blend([found], validation.truth, validation.n_independent))
            wider = fit_blend([*scores, found], validation.truth, validation.n_independent)
            if wider.beats(blend, validation.n_independent, self.limits.least_gain):
                members, scores, blend = [*members, trained], [*scores, found], wider
        return self._ensemble(members, blend, self._schedule(validation, scores, blend), validation)

    def _fit(self, finalist: _Trial, validation: Validation) -> tuple[Member, np.ndarray]:
        """The finalist on all of the validation's samples, and its held-out scores there."""
        features, classifier = finalist.member.features, finalist.member.classifier
        if validation is self.screening:
            return self._candidate(features).fitted(classifier), finalist.scores
        candidate, self.leader = Candidate(features, self._seen_by(features, validation)), None
        (scores,) = candidate.scores(classifier, [classifier.setting])
        return candidate.fitted(classifier), scores

    def _network(self, network: Network) -> Ensemble:
        """The network that the user named, on the features that do best under ridge."""
        if network.reads_series or isinstance(self.features, WindowFeatures):
            features = self.features
        elif self.screening.is_possible:
            self._try_features()
            features, self.leader = self._best().member.features, None
        else:
            features = self._usual_features()
        member, blend = fit_network(network, features, self._seen_by(features, self.whole), *self._training)
        self._record(member.describe(), blend)
        return self._ensemble([member], blend, None, self.whole)

    def _network_to_offer(self) -> tuple[Network, WindowFeatures | None]:
        if self.features is None and self.samples.width >= _SHORTEST_SERIES:
            return TCN(), None
        return MLP(), self._best().member.features

    @property
    def _training(self) -> tuple[int, str]:
        return self.seed, self.samples.device

    def _ensemble(self, members: list[Member], blend: Blend, schedule: Schedule | None, folds: Validation) -> Ensemble:
        uses_axes = schedule is not None or any(member.features.pairwise for member in members)
        candidates = pd.DataFrame(self.records, columns=["candidate", "balanced_accuracy", "log_loss"])
        level = folds.level if folds.is_possible else None
        return Ensemble(members, blend, schedule, self.axes if uses_axes else None, candidates, level)

    @once
    def screening(self) -> Validation:
        n_classes = self.whole.y.max() + 1
        # Small features cost little, so they are screened on more samples.
        n_features = self.samples.n_columns ** (2 if self.samples.unfolding or self.samples.width > 1 else 1)
        affordable = self.limits.screened * (4 if n_features <= 400 else 1)
        most = max(min(affordable, self._covering(1)), 30 * n_classes)
        if self._is_narrow and len(self.samples) <= _NOT_WORTH_THINNING * most:
            most = len(self.samples)  # one candidate would be validated twice, at nearly the same size
        return self._thinned(most)

    @property
    def _is_narrow(self) -> bool:
        """Whether the user named the features and the classifier, so that only settings are open."""
        return self._named is not None and self.features is not None

    def _thinned(self, most: int) -> Validation:
        enough = self.limits.validated * (_VALIDATED_FOR_ONE_SETTING if self._is_narrow else 1)
        return self.whole.thinned(most, self.seed).shortened(enough)

    def _covering(self, times: float) -> int:
        """How many windows cover the scans so many times; more of them would mostly repeat each other."""
        return max(_ALWAYS_AFFORDABLE, int(times * self.whole.n_covering * (2 if self.thorough else 1)))

    @once
    def axes(self) -> np.ndarray | None:
        """Features that the user named keep their columns, so that they mean what their name says."""
        if self.features is not None or self.samples.n_columns <= self.limits.axes:
            return None
        return principal_axes(self.samples.scans, self.limits.axes)

    @once
    def narrow_scans(self) -> np.ndarray:
        return narrowed(self.samples, self.axes).scans

    def _seen_by(self, features: WindowFeatures | None, validation: Validation) -> Validation:
        return validation.on(self.narrow_scans) if features is not None and features.pairwise else validation

    def _try_features(self) -> None:
        width = self.samples.width
        if isinstance(self.features, WindowFeatures):
            self._rate(self.features)
        elif self.features is not None:
            self.features.tune(self._rate, width, self.thorough)
        else:
            Activity.tune(self._rate, width, self.thorough)
            # Products of a single row's columns are a last resort, as its pattern nearly always says more.
            no_pattern = self._best().blend.loss > 0.95 * np.log(self.whole.y.max() + 1)
            if self.samples.n_columns > 1 and (width > 1 or no_pattern or self.thorough):
                kinds: list[type[WindowFeatures]] = [Tangent, Mesh, Correlation]
                for kind in track(kinds if self.thorough and width > 1 else kinds[:1], "Trying features"):
                    kind.tune(self._rate, width, self.thorough)
                self._rate(Mesh(4.0 * width))

    def _best(self) -> _Trial:
        return min(self.trials.values(), key=lambda trial: trial.blend.loss)

    def _rate(self, features: WindowFeatures) -> float:
        """Features are compared under ridge, which is quick, unless there is only one choice of them."""
        fixed = isinstance(self.features, WindowFeatures)
        return self._try(features, (fixed and self._named) or Ridge(0)).blend.loss

    @property
    def _named(self) -> Classifier | None:
        return self.classifier if isinstance(self.classifier, Classifier) else None

    def _try(self, features: WindowFeatures, classifier: Classifier) -> _Trial:
        key = f"{type(classifier).__name__} {features!r}"
        if key not in self.trials:
            self._check_memory(FeatureModel(features, classifier), len(self.screening.y))
            candidate = self._candidate(features)
            validation, screen = candidate.validation, partial(_screen, candidate, classifier)
            inputs = candidate.features, classifier, *validation.samples.identity, validation.held_out
            self.trials[key] = trial = screen() if validation.columns_for else shared("trial", inputs, screen)
            self.leader = candidate if trial is self._best() else self.leader
            self._record(trial.member.describe(), trial.blend)
        return self.trials[key]

    def _candidate(self, features: WindowFeatures) -> Candidate:
        if self.leader and repr(self.leader.features) == repr(features):
            return self.leader
        return Candidate(clone(features), self._seen_by(features, self.screening))

    def _finalists(self) -> list[_Trial]:
        best = self._best()
        if self._named:
            return [self._try(best.member.features, self._named)]
        if self.thorough or not best.member.features.pairwise:
            for kind in (LinearDiscriminant, Logistic, GaussianSVM) if self.thorough else (LinearDiscriminant,):
                self._try(best.member.features, kind(0))
        ranked = sorted(self.trials.values(), key=lambda trial: trial.blend.loss)
        chosen, blend, validation = ranked[:1], ranked[0].blend, self.screening
        while len(chosen) < min(self.limits.members, len(ranked)):
            others = [trial for trial in ranked if not any(trial is taken for taken in chosen)]
            candidates = [[trial.scores for trial in (*chosen, other)] for other in others]
            blends = fit_blends(candidates, validation.truth, validation.n_independent)
            index = int(np.argmin([blend.loss for blend in blends]))
            if not blends[index].beats(blend, validation.n_independent, self.limits.least_gain):
                break
            chosen, blend = [*chosen, others[index]], blends[index]
        return chosen

    def _schedule(self, validation: Validation, scores: list[np.ndarray], plain: Blend) -> Schedule | None:
        """Templates with their blend, if they add to the members on held-out subjects or runs."""
        wanted = self.templates and self.features is None and self.classifier is None
        if not (wanted and self.samples.unfolding and validation.level != "stretches of time"):
            return None
        found = try_templates(validation.on(self.narrow_scans), scores, plain)
        if found.alone is not None:
            self._record("response templates", found.alone)
        return found.schedule

    def _unvalidated(self) -> Ensemble:
        """With one sample of each class nothing can be held out, so the middle of each grid must do."""
        classifier = self._named or Ridge(0)
        member = FeatureModel(clone(self._usual_features()), classifier.untuned())
        member.fit(self.samples.take(self.whole.final))
        blend = Blend(np.ones(1), np.zeros(self.whole.y.max() + 1), np.ones(1))
        return Ensemble([member], blend, None, None, pd.DataFrame(), None)

    def _usual_features(self) -> WindowFeatures:
        chosen = self.features or (Correlation if self.samples.unfolding and self.samples.width > 2 else Activity)
        return chosen if isinstance(chosen, WindowFeatures) else chosen()

    def _n_features(self, member: FeatureModel) -> int:
        n_columns = self.axes.shape[1] if member.features.pairwise and self.axes is not None else self.samples.n_columns
        if known := getattr(member.features, "n_features", None):
            return known
        return n_columns**2 if member.features.pairwise else n_columns * getattr(member.features, "bins", 1)

    def _most_samples(self, member: FeatureModel) -> int:
        """Features of pairs are costly, so their windows are thinned. Others use all samples, as far as they fit."""
        n_features, n_runs = self._n_features(member), len(np.unique(self.samples["source"]))
        pairwise = member.features.pairwise
        wanted = min(self._covering(2), max(self.limits.fitted, 4 * n_runs)) if pairwise else len(self.samples)
        most = min(wanted, member.classifier.most_samples, MOST_FEATURE_BYTES // (4 * n_features))
        return max(most, len(self.screening.y))

    def _check_memory(self, member: FeatureModel, n_samples: int) -> None:
        if (needed := 4 * n_samples * self._n_features(member)) > 2 * MOST_FEATURE_BYTES:
            raise InputError(
                f"{member.features.describe()} of {self.samples.n_columns} columns would take {needed / 2**30:.0f} GB. "
                "Average the columns with --atlas or --parcels, or leave the features to auto."
            )

    def _record(self, candidate: str, blend: Blend) -> None:
        self.records.append((candidate, blend.accuracy, blend.loss))
