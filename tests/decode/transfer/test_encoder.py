"""Pretraining, against literal formulas, scikit-learn and planted truths."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import fractional_matrix_power
from simulated import coupled, noise, study
from sklearn.base import clone
from sklearn.decomposition import PCA

import crossbrain as cb
from crossbrain.core.scaling import zscore
from crossbrain.decode.transfer.linear import Whitening, independent_layers
from crossbrain.decode.transfer.resampling import resample, resampled


def windows_of(arrays, width, step):
    return np.stack([x[i : i + width] for x in map(zscore, arrays) for i in range(0, len(x) - width + 1, step)])


@pytest.mark.parametrize("ratio", [2, 3, 5])
def test_resampling_by_a_whole_number_averages_scans(ratio):
    x = noise(np.random.default_rng(0), 31, 3)
    whole = len(x) // ratio * ratio
    np.testing.assert_allclose(resample(x, ratio), x[:whole].reshape(-1, ratio, 3).mean(axis=1), atol=1e-6)


@given(st.floats(0.3, 6))
def test_resampling_keeps_a_slow_wave_in_time(ratio):
    def wave(scans):
        return np.sin(scans / 30)[:, None]

    found = resample(wave(np.arange(300.0)), ratio)[:-4]
    np.testing.assert_allclose(found, wave(np.arange(len(found)) * ratio + max(ratio - 1, 0) / 2), atol=0.01)


def test_missing_scans_stay_missing_and_do_not_spread():
    x = noise(np.random.default_rng(0), 60, 4)
    x[20:30], x[41] = np.nan, np.nan
    (run,) = cb.Dataset.from_arrays([x], ["1"], tr=1.0).runs
    coarse = resampled(run, run.space, 2.0)
    assert coarse.tr == 2
    assert np.flatnonzero(np.isnan(coarse.data).any(axis=1)).tolist() == [10, 11, 12, 13, 14]


def test_pca_is_scikit_learns_on_the_features_of_whole_runs():
    given = coupled()
    encoder = cb.Encoder(20, step=10, features="correlation", method="pca", widths=(2, 27), whiten=False).fit(
        cb.Dataset.from_arrays(**given)
    )
    windows = windows_of(given["arrays"], 20, 10)
    x = np.stack([np.corrcoef(window.T)[np.triu_indices(8, 1)] for window in windows])
    peer = PCA(2).fit(x)
    np.testing.assert_allclose(abs(encoder.transform(windows, 1)), abs(peer.transform(x)), atol=1e-3)
    assert encoder.layers_["explained"][0] == pytest.approx(peer.explained_variance_ratio_.sum(), abs=1e-4)


def test_group_ica_recovers_planted_maps():
    rng = np.random.default_rng(0)
    maps = rng.laplace(size=(4, 600)) ** 3
    maps /= maps.std(axis=1, keepdims=True)
    weights = rng.normal(size=(200, 4))
    x = (weights @ maps + 0.2 * rng.normal(size=(200, 600))).astype(np.float32)
    (layer,), _ = independent_layers(x, np.arange(200) // 40, [4], 0)
    assert abs(np.corrcoef(weights.T, layer(x).T)[:4, 4:]).max(axis=1).min() > 0.98


def test_whitening_is_the_inverse_root_of_the_shrunk_covariance():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6)) + 3).astype(np.float32)
    covariance = np.cov(x.T, bias=True)
    expected = fractional_matrix_power(covariance + 0.3 * np.trace(covariance) / 6 * np.eye(6), -0.5)
    found = Whitening.fit(x).as_layer().weights
    np.testing.assert_allclose(found / found[0, 0], expected / expected[0, 0], atol=1e-3)


def test_autoencoder_learns_searches_and_repeats():
    options = {"features": "correlation", "widths": ([1, 16], 8), "epochs": 6}  # three classes need two units
    encoder = cb.Encoder(20, **options).fit(study())
    assert encoder.widths_ == [16, 8]
    assert encoder.layers_["explained"][0] > 0.3
    assert encoder.digest_ == cb.Encoder(20, **options).fit(study()).digest_
    assert encoder.digest_ != cb.Encoder(20, **options, random_state=1).fit(study()).digest_


@pytest.mark.parametrize("features", ["activity", "correlation", "mesh", "tangent"])
def test_labels_have_no_say_and_saving_keeps_everything(features, tmp_path):
    given = coupled(n_subjects=3)
    first, second = (
        cb.Encoder("20s", features=features, method="ica", widths=3).fit(cb.Dataset.from_arrays(**given | change))
        for change in ({}, {"labels": [np.arange(90) % 2] * 9})
    )
    windows = windows_of(given["arrays"][:1], 10, 10)
    loaded = cb.load_model(cb.save(second, tmp_path / "encoder"))
    np.testing.assert_array_equal(first.transform(windows), loaded.transform(windows))


def test_runs_of_different_trs_are_resampled_to_one():
    mixed = cb.Dataset.from_arrays(**coupled(n_subjects=2) | {"tr": [1.0] * 3 + [2.0] * 3})
    with pytest.raises(cb.InputError, match="--resample"):
        cb.Encoder(10, method="pca").fit(mixed)
    encoder = cb.Encoder("30s", step=1, method="pca", resample=3).fit(mixed)
    assert (encoder.plan_.span, encoder.plan_.tr, encoder.n_windows_) == (10, 3, 3 * 21 + 3 * 51)


def test_memory_does_not_follow_the_number_of_subjects():
    def peak(n_subjects):
        runs = study(n_subjects=n_subjects, width=40, lengths=(120,))
        tracemalloc.start()
        encoder = cb.Encoder(10, step=1, method="pca", widths=4, max_windows=1200).fit(runs)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert encoder.n_windows_ == 1200
        assert len(encoder.subjects_) == n_subjects
        return most

    assert peak(64) < 1.15 * peak(32)


def test_refitting_a_clone_leaves_the_original():
    encoder = cb.Encoder(10, method="pca").fit(study(n_subjects=2))
    digest, twin = encoder.digest_, clone(encoder)
    assert twin.digest_ == digest
    assert twin.fit(study(seed=1, n_subjects=2)).digest_ != digest == encoder.digest_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": None}, "needs a window"),
        ({"window": 91}, "longest run has 90 scans"),
        ({"window": 60, "resample": 4}, "longest run has 45 scans"),
        ({"resample": 0}, "at least 0.1"),
        ({"method": "cca"}, "Unknown method"),
        ({"features": "corelation"}, "Did you mean"),
        ({"features": cb.features.Activity(weighted=True)}, "needs labels"),
        ({"window": 1, "features": "correlation"}, "at least 2 scans"),
        ({"method": "pca", "widths": 37}, "at most 36 components"),
        ({"method": "pca", "widths": ()}, "whole number"),
        ({"method": "pca", "epochs": 3}, "for the autoencoder"),
        ({"widths": (8, 0)}, "whole number"),
        ({"corruption": 1.5}, "corruption"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.Encoder(**{"window": 10} | options).fit(study(n_subjects=2))


def test_the_default_widths_of_group_ica_fit_a_study_whose_columns_repeat_a_few_sources():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(80, 3)) @ rng.normal(size=(3, 40)) for _ in range(4)]
    study = cb.Dataset.from_arrays(arrays, range(4), tr=2)
    assert max(cb.Encoder(1, features="activity", method="ica").fit(study).widths_) <= 12
