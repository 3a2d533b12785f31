import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import logm
from sklearn.feature_selection import f_classif

import crossbrain as cb
from crossbrain.core.scaling import zscore
from crossbrain.features import Activity, Tangent, mesh_windows, pearson_windows
from crossbrain.features.activity import f_ratio
from crossbrain.features.logarithm import log_ratio
from crossbrain.features.tangent import log_covariance

SHAPES = st.integers(0, 1000), st.integers(3, 14), st.integers(2, 12), st.integers(1, 5)


def series(seed, n_columns):
    return np.random.default_rng(seed).standard_normal((30, n_columns)).astype(np.float32)


def ridge_by_seed(window, alpha):
    window, arcs = window.astype(float), []
    for seed in range(window.shape[1]):
        others = np.delete(window, seed, axis=1)
        arcs.append(np.linalg.solve(others.T @ others + alpha * np.eye(others.shape[1]), others.T @ window[:, seed]))
    return np.concatenate(arcs)


@given(*SHAPES, st.sampled_from([0, 10_000]))
def test_pearson_windows_equal_corrcoef(seed, width, n_columns, step, offset):
    x = series(seed, n_columns) + offset
    expected = [np.corrcoef(x[i : i + width].T)[np.triu_indices(n_columns, 1)] for i in range(0, 31 - width, step)]
    found = pearson_windows(x, width=width, step=step)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=2e-5)


@given(*SHAPES, st.sampled_from([0, 1000]), st.sampled_from([0.5, 256]))
def test_mesh_windows_equal_a_ridge_for_each_seed(seed, width, n_columns, step, offset, alpha):
    x = series(seed, n_columns) + offset
    expected = [ridge_by_seed(x[i : i + width], alpha) for i in range(0, 31 - width, step)]
    found = mesh_windows(x, width=width, step=step, alpha=alpha)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@given(*SHAPES[:3])
def test_log_covariance_equals_the_matrix_logarithm(seed, width, n_columns):
    z = series(seed, n_columns)[:width]
    moment = (z.T @ z).astype(float)
    expected = logm(np.eye(n_columns) + moment / np.trace(moment) * n_columns / 0.2)
    expected[np.diag_indices(n_columns)] /= np.sqrt(2)
    np.testing.assert_allclose(log_covariance(z[None])[0], expected[np.triu_indices(n_columns)], atol=1e-3)


@pytest.mark.parametrize("kernel", [pearson_windows, mesh_windows])
def test_kernels_keep_float64_run_on_tensors_and_survive_dead_columns(kernel):
    import torch

    x = series(0, 5).astype(float)
    x[:, 1], x[3, 2] = 7.0, np.nan
    found = kernel(x, 10)
    assert found.dtype == np.float64
    assert np.isfinite(found).all()
    np.testing.assert_allclose(kernel(torch.asarray(x), 10).numpy(), found, atol=1e-9)
    with pytest.raises(cb.InputError, match="31 scans does not fit in 30"):
        kernel(x, 31)


@pytest.mark.parametrize(
    "features", [Tangent(), Tangent(1, bands=True), Tangent(1.5, delay=2, centre=True), Activity(3)]
)
def test_a_window_has_the_same_features_in_any_company(features):
    windows = np.random.default_rng(0).standard_normal((40, 12, 5)).astype(np.float32)
    together = features.fit(windows).transform(windows)
    np.testing.assert_allclose(features.transform(windows[7:8])[0], together[7], atol=1e-4)


def test_f_ratio_is_proportional_to_the_anova_statistic():
    x, y = series(1, 6), np.arange(30) % 3
    np.testing.assert_allclose(f_ratio(x, y) * 27 / 2, f_classif(x, y)[0], rtol=0.03)


def test_f_ratio_reads_chosen_rows_in_place():
    x, rows = series(1, 6), np.arange(29, 5, -2)
    np.testing.assert_allclose(f_ratio(x, rows % 3, rows), f_ratio(x[rows], rows % 3), rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
def test_z_scores_depend_on_no_unit_and_dead_columns_get_zero(unit):
    x = series(2, 5) + 100
    expected = (x - x.mean(axis=0, dtype=float)) / x.std(axis=0, dtype=float) * [1, 0, 0, 1, 1]
    x[:, 1], x[4, 2] = 7.3, np.nan
    np.testing.assert_allclose(zscore(x * np.float32(unit)), expected, atol=1e-4)


@pytest.mark.parametrize("setting", ["smoothing", "shrinkage", "delay", "n_components"])
def test_tangent_refuses_a_negative_setting(setting):
    with pytest.raises(cb.InputError, match=setting):
        Tangent(**{setting: -1}).fit(series(0, 4).reshape(3, 10, 4))


@pytest.mark.parametrize("largest", [5, 580, 5120])
def test_the_logarithm_by_products_holds_over_the_whole_spectrum(largest):
    values = np.r_[0, np.geomspace(1e-3, largest, 29)]
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((30, 30)))[0]
    matrix = (axes * values) @ axes.T
    found = log_ratio(matrix[None], largest)[0] @ matrix
    np.testing.assert_allclose(axes.T @ found @ axes, np.diag(np.log1p(values)), atol=1e-4)


@pytest.mark.parametrize("features", [Activity(), Activity(2, weighted=True), Activity(4, weighted=True)])
def test_activity_in_one_pass_equals_a_fit_and_a_transform(features):
    windows, y = np.random.default_rng(0).standard_normal((20, 4, 3)), np.arange(20) % 2
    given = windows.copy()
    at_once = features.fit_transform(given, y)
    np.testing.assert_allclose(at_once, features.transform(windows))
    np.testing.assert_allclose(at_once, features.fit(windows, y).transform(windows))
    np.testing.assert_array_equal(given, windows)
