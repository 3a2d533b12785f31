"""The decoder: from a study to labels, with all its preprocessing."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from crossbrain.align import Aligner
from crossbrain.core.dataset import Dataset, as_dataset
from crossbrain.core.errors import InputError
from crossbrain.core.names import as_list
from crossbrain.core.reading import Criteria
from crossbrain.core.run import Run
from crossbrain.core.sharing import shared
from crossbrain.core.storable import Storable
from crossbrain.core.threads import quiet_scipy
from crossbrain.decode import cleaning
from crossbrain.decode.cohort import Cohort, calibration_runs
from crossbrain.decode.ensemble import Ensemble, Probabilities
from crossbrain.decode.memory import check_fit, working_bytes
from crossbrain.decode.parts import parts_of
from crossbrain.decode.predictions import prediction_table
from crossbrain.decode.reduction import fit_with_reduction
from crossbrain.decode.saliency import Patterns, Saliency, combine_saliency, fold_saliency, patterns_of
from crossbrain.decode.search import Search
from crossbrain.decode.training import decodable_runs, training_set
from crossbrain.decode.transfer import Transfer
from crossbrain.decode.validation import Validation
from crossbrain.features.plan import Plan, plan_samples
from crossbrain.features.samples import Samples
from crossbrain.features.sampling import cut_samples


class Decoder(BaseEstimator, Storable):
    """Learns labels from some people's runs, and predicts them in other people's.

    Parameters
    ----------
    window, step : scans, or seconds as "43s". The step is a quarter of the window unless given.
    samples : "scans", "windows", "blocks", "epochs" or "betas". By default it suits the design.
    betas : a GLM estimate for each "trial" or each "condition".
    features : "auto", "activity", "correlation", "mesh", "tangent", or a transformer.
    classifier : "auto", "ridge", "logistic", "svm", "nu-svm", "rbf-svm", "knn", "lda"; the networks "mlp", "sdae",
        "tcn" and "rnn", or an object of `cb.networks`; or a scikit-learn classifier. The setting of a named one is
        chosen on held-out training subjects.
    aligner : a name or an object of `cb.align`.
    parcels : average the columns in this many functional parcels, or in the regions of an atlas file.
    voxels : keep the most telling columns (of each parcel, before averaging): a count, or a share under 1.
    encoder : a pretrained `Encoder` or its folder, whose layers stand in for the features.
    layer : which of the encoder's layers to use; 0 is its whitened input. By default validation chooses.
    fine_tune : go on training the encoder on the labels, where by default it is frozen.
    templates : whether `auto` may use the task's schedule, through response templates.
    effort : "quick", or "thorough" for a wider search that includes networks.
    device : "auto", "cpu", "cuda" or "cuda:N", for features, ridge, aligners and networks.
    random_state : the seed.
    """

    # For stored decoders that lack them.
    encoder: Any = None
    encoder_: Any = None
    layer: int | None = None
    fine_tune, device = False, "auto"

    def __init__(
        self,
        window: int | str | None = None,
        *,
        step: int | str | None = None,
        samples: str | None = None,
        betas: str = "trial",
        features: Any = "auto",
        classifier: Any = "auto",
        aligner: Any = None,
        parcels: int | str | None = None,
        voxels: float | None = None,
        encoder: Any = None,
        layer: int | None = None,
        fine_tune: bool = False,
        templates: bool = True,
        effort: str = "quick",
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.window = window
        self.step = step
        self.samples = samples
        self.betas = betas
        self.features = features
        self.classifier = classifier
        self.aligner = aligner
        self.parcels = parcels
        self.voxels = voxels
        self.encoder = encoder
        self.layer = layer
        self.fine_tune = fine_tune
        self.templates = templates
        self.effort = effort
        self.device = device
        self.random_state = random_state

    def plan(self, study: Dataset) -> Plan:
        """What one sample of this study will be. It also checks the parameters."""
        parts_of(self)
        runs = decodable_runs(as_dataset(study))
        cleaning.check_orientation(study.runs)
        make_plan = transfer.plan if (transfer := self.transfer()) else plan_samples
        plan = make_plan(runs, self.samples, self.window, self.step, self.betas)
        check_fit(self.working_bytes(plan, runs))
        return plan

    def working_bytes(self, plan: Plan, runs: Sequence[Run]) -> int:
        """About the memory that a fit on these labelled runs needs."""
        reduced = self.aligner is not None or self.parcels is not None or self.voxels is not None
        return working_bytes(plan, runs, min(runs[0].space.size, 1000) if reduced else None)

    def fit(
        self,
        study: Dataset,
        *,
        calibrate: Criteria | None = None,
        validation: Collection[str] = (),
        plan: Plan | None = None,
    ) -> Self:
        """Fit on every labelled run.

        `calibrate` selects the runs that the aligner is fitted on; by default, those without labels. The subjects
        named in `validation` only choose settings, in place of inner folds. `plan` overrides `self.plan(study)`,
        so that folds cut their samples alike.
        """
        validation = as_dataset(study).select(subject=validation).subjects if as_list(validation) else ()
        if validation and validation == study.subjects:
            raise InputError("validation names every subject, which leaves none to train on. Name fewer.")
        # A copy is fitted, so that a fit that fails leaves this decoder as it was.
        fitted = self.prepared(study, calibrate=calibrate, validation=validation, plan=plan)
        runs, seed, transfer = study.labelled_runs(), self.random_state, self.transfer()
        calibration = calibration_runs(study, calibrate).runs if fitted.cohort_ else ()
        samples = replace(fitted._samples(runs, study), device=self.device)
        samples, classes = training_set(samples, runs, validation, set(calibration))
        fitted.classes_ = np.array(classes, dtype=None if len(set(map(type, classes))) == 1 else object)

        def search(folds: Validation) -> Ensemble:
            def run(features: Any, classifier: Any) -> Ensemble:
                return Search(folds, features, classifier, self.templates, self.effort, seed).run()

            features, classifier = parts_of(self)
            with quiet_scipy():
                return transfer.search(run, classifier, folds) if transfer else run(features, classifier)

        space = None if fitted.cohort_ else fitted.space_
        fitted.parcellation_, fitted.ensemble_ = fit_with_reduction(
            search, samples, self.parcels, self.voxels, space, fitted.plan_.whole_runs, seed
        )
        self.__dict__ = fitted.__dict__
        return self

    def prepared(
        self,
        study: Dataset,
        *,
        calibrate: Criteria | None = None,
        validation: Collection[str] = (),
        plan: Plan | None = None,
    ) -> Self:
        """A copy with all that comes before the samples: the plan, the columns, the encoder and the alignment."""
        study = as_dataset(study)
        parts_of(self)
        fitted, plan, runs = type(self)(**self.get_params(deep=False)), plan or self.plan(study), study.labelled_runs()
        aligned = self.aligner is not None or bool(calibrate)
        (study if aligned else study.with_runs(runs)).verify()
        fitted.plan_, fitted.reading_, fitted.cohort_, fitted.space_ = plan, dict(study.reading), None, runs[0].space
        if transfer := self.transfer():
            if aligned:
                raise InputError("An encoder reads the regions that it was trained on. Leave out --calibrate.")
            fitted.encoder_, fitted.space_ = transfer.encoder, transfer.space(runs)
        if aligned:
            fitted.cohort_ = self._cohort(study, calibrate, validation, plan.centre)
        else:
            fitted.whole_columns_ = cleaning.whole_columns(runs, fitted.space_)
        return fitted

    def transfer(self) -> Transfer | None:
        """The encoder and how it is to be used, if there is one."""
        return Transfer.of(self)

    def calibrate(self, study: Dataset) -> Self:
        """A new decoder that also knows these people, from their runs of the calibration task."""
        self.check_fitted()
        if self.cohort_ is None:
            raise InputError("This decoder has no aligner, so it predicts for new people with no calibration.")
        study = as_dataset(study)
        study.verify()
        extended = copy.copy(self)
        extended.cohort_ = shared("newcomers", (self.cohort_, study), partial(self.cohort_.with_people, study), keep=1)
        return extended

    def predict(self, study: Dataset, *, allow_gaps: bool = False) -> pd.DataFrame:
        """A line for each sample: `subject`, `task`, `run`, `start`, `stop`, `predicted` and `p_<label>`.

        `start` and `stop` are scans. Where runs have labels, samples keep within them and `label` gives the truth.
        The runs that a map was calibrated on are left out. `allow_gaps` accepts NaN in columns that were whole at fit.
        """
        self.check_fitted()
        study = as_dataset(study)
        study.verify()
        runs = study.runs if self.cohort_ is None else self.cohort_.without_calibration(study)
        if self.plan_.kind == "betas":  # a film or rest has no trials to estimate; if no run has any, cutting says so
            runs = [run for run in runs if run.events is not None] or runs
        if not allow_gaps:
            people = {} if self.cohort_ is None else self.cohort_.identify(study)
            for run in runs:
                person = people.get(run.subject)
                space, whole = (person.space, person.whole_columns) if person else (self.space_, self.whole_columns_)
                cleaning.refuse_new_gaps(~cleaning.whole_columns([run], space), whole, space, str(run))
        samples = self._samples(runs, study)
        if not len(samples):
            longest = max(run.recording.n_scans for run in runs)
            raise InputError(
                f"No sample fits in these runs or their blocks; the longest run has {longest} scans. "
                + self.plan_.describe()
            )
        return prediction_table(runs, samples, self.classes_, self.probabilities(samples))

    def predict_windows(self, windows: np.ndarray) -> np.ndarray:
        """A label for each of windows × scans × features, cut from standardised runs. Each is judged alone."""
        return self.classes_[self.predict_windows_proba(windows).argmax(axis=1)]

    def predict_windows_proba(self, windows: np.ndarray) -> np.ndarray:
        """The probabilities behind `predict_windows`, as windows × `classes_`."""
        self.check_fitted()
        if self.cohort_ is not None:
            raise InputError("An aligned decoder must know whose data it gets. Call predict with a Dataset.")
        samples = Samples.of_windows(cleaning.checked_windows(windows, self.plan_, self.space_, self.whole_columns_))
        return self.probabilities(samples.mapped(self.plan_.at_equal_power)).final

    def saliency(self, study: Dataset) -> Saliency:
        """The connections and columns that speak for each class, from the runs that the decoder was fitted on."""
        return combine_saliency([fold_saliency(self, study)], study)

    def patterns(self, study: Dataset) -> Patterns:
        """Each class's pattern in each subject's own columns, and the mean responses before and after alignment."""
        return patterns_of(self, study)

    def describe(self) -> str:
        """What was chosen and fitted, in a few sentences."""
        self.check_fitted()
        parts = self.plan_, self.cohort_, self.parcellation_, self.ensemble_
        return " ".join(part.describe() for part in parts if part is not None)

    @property
    def aligner_(self) -> Aligner | None:
        return None if self.cohort_ is None else self.cohort_.aligner

    @property
    def candidates_(self) -> pd.DataFrame:
        """What validation tried, with its scores. The best of them flatters: only `evaluate` gives an accuracy."""
        return self.ensemble_.candidates

    def _cohort(self, study: Dataset, calibrate: Criteria | None, validation: Collection[str], centre: bool) -> Cohort:
        """The subjects in `validation` get maps, and have no say in the template."""
        settings = self.effort, self.random_state, centre, self.device

        def align() -> Cohort:
            template = study.exclude(subject=list(validation)) if validation else study
            cohort = Cohort.fit(self.aligner or "auto", template, calibration_runs(template, calibrate), *settings)
            return cohort.with_people(calibration_runs(study, calibrate))

        return shared("cohort", (self.aligner, settings, study, calibrate, sorted(validation)), align, keep=1)

    def _samples(self, runs: Sequence[Run], study: Dataset) -> Samples:
        cut = partial(cut_samples, self.plan_, runs, self.cleaner(study))
        return shared("samples", (self.plan_, runs, self.cohort_, self.space_), cut, keep=2)

    def cleaner(self, study: Dataset) -> Callable[[Run], np.ndarray]:
        """A function that puts a run of `study` into this decoder's columns and units."""
        cohort = self.cohort_
        if cohort is None:
            return lambda run: cleaning.standardised(run, self.space_, self.plan_.centre)
        people = cohort.identify(study)
        return lambda run: cohort.shared_rows(people[run.subject], run)

    def probabilities(self, samples: Samples) -> Probabilities:
        """For samples that were cut from cleaned runs."""
        reduced = samples if self.parcellation_ is None else samples.mapped(self.parcellation_.apply)
        return self.ensemble_.probabilities(replace(reduced, device=self.device))

    def check_fitted(self) -> None:
        if not hasattr(self, "ensemble_"):
            raise InputError("This decoder is not fitted yet. Call fit first.")
