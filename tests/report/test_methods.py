"""The methods recognise phrases of `describe()`. Each is held here to a model that was really fitted."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import simulated

import crossbrain as cb
from crossbrain.report import wording
from crossbrain.report.methods import alignment_methods, decoding_methods, maps_methods

SEARCHED = "The method was chosen on held-out calibration rows."


@pytest.fixture
def told(guesses):
    def tell(decoder, study, **options):
        model = decoder.fit(study, **options)
        settings = {"features": decoder.features, "classifier": decoder.classifier, "random_state": 0}
        result = replace(guesses(2, ["a", "b"]), choices={"fold 1": model.describe()}, settings=settings)
        return decoding_methods(result, model, None)

    return tell


@pytest.mark.parametrize(
    ("aligner", "words"),
    [
        ("srm", "et al. 2015)."),
        ("piecewise", ", in parcels."),
        ("searchlight", ", in searchlights"),
        ("auto", SEARCHED),
    ],
)
def test_the_aligner(told, film, aligner, words):
    text = told(cb.Decoder(aligner=aligner, features="activity", classifier="ridge"), film, calibrate="task=film")
    assert words in text["Alignment"] and "the settings name" not in text["Alignment"]
    assert (SEARCHED in text["Alignment"]) == (aligner == "auto")


def test_an_aligner_that_only_reports_on_held_out_rows_was_not_chosen_there(film):
    alignment = cb.align_study(film, "ha", "task=film")
    doubted = replace(alignment, description="Hyperalignment; no better than anatomy on held-out calibration rows")
    text = alignment_methods(doubted, {})
    assert SEARCHED not in text["Alignment"] and text["Evaluation"].startswith("Agreement was measured")


def test_a_search_that_kept_anatomy_is_still_a_search():
    response, *noises = np.random.default_rng(0).normal(size=(5, 60, 20))
    alike = cb.Dataset.from_arrays([response + 0.3 * own for own in noises], subjects=list("1234"), tr=2)
    text = alignment_methods(cb.align_study(alike), {})["Alignment"]
    assert "anatomy alone" in text and SEARCHED in text


def test_parcels_of_the_decoder_are_not_the_aligners(told, film):
    decoder = cb.Decoder(aligner="none", parcels=4, features="activity", classifier="ridge")
    assert "parcels" not in told(decoder, film, calibrate="task=film")["Alignment"]


@pytest.mark.parametrize(("n_subjects", "level"), [(6, "subjects"), (1, "runs")])
def test_what_was_held_out_to_choose(told, n_subjects, level):
    study = simulated.study(n_subjects=n_subjects, repeats=4 // min(n_subjects, 4))
    text = told(cb.Decoder(20, features="correlation", classifier="ridge"), study)
    assert f"were chosen on held-out {level} of each training set" in text["Decoding"] and "Alignment" not in text
    assert "blended" not in text["Decoding"]


def test_a_blend(guesses):
    model = cb.Decoder(20, features="correlation", classifier="ridge").fit(simulated.study(n_subjects=3))
    blend = replace(model.ensemble_, members=model.ensemble_.members * 2, blend=SimpleNamespace(shares=[0.5, 0.5]))
    result = replace(guesses(2, ["a", "b"]), choices={"fold 1": blend.describe()})
    assert "their scores were blended" in decoding_methods(result, None, None)["Decoding"]


def test_a_network_on_the_time_series(told):
    text = told(cb.Decoder(20, classifier=cb.networks.TCN(max_steps=1)), simulated.study(n_subjects=4))["Decoding"]
    assert "the time series itself" in text and "The features" not in text


def test_the_samples(film):
    def sampling(decoder, study):
        return " ".join(wording.sampling(decoder.plan(study).describe(), {"usual_lag": 5}))

    windows = sampling(cb.Decoder(20), simulated.study(n_subjects=2))
    assert "One sample was a window of 20 scans" in windows and "windows started 5 apart" in windows
    betas = sampling(cb.Decoder(samples="betas"), film.select(task="task"))
    assert "Mumford" in betas and "shifted" not in betas and "standardised" in betas
    estimates = list(np.random.default_rng(0).normal(size=(4, 40, 20)))
    rows = sampling(cb.Decoder(), cb.Dataset.from_arrays(estimates, subjects=list("1122"), labels=list("abab")))
    assert "scaled, and not centred" in rows and rows.endswith("One sample was a single row.")


def test_the_places_of_a_map(searchlight):
    assert "decoded in searchlights" in maps_methods(searchlight)["Map"]
