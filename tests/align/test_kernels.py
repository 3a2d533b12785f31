import numpy as np
import pytest
from align.subjects import assert_same_geometry, planted, procrustes, standardised
from hypothesis import given
from hypothesis import strategies as st

from crossbrain import align
from crossbrain.align import kernels
from crossbrain.align.polar import polar
from crossbrain.align.responses import ColumnScale, Responses
from crossbrain.core.linalg import on_torch

seeds, sides = st.integers(0, 1000), st.integers(1, 70)


@given(seeds, sides, sides, sides, st.sampled_from([np.float32, np.float64]))
def test_polar_equals_the_svd_at_any_rank(seed, n, m, rank, dtype):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, m))
    np.testing.assert_allclose(polar(matrix.astype(dtype)), procrustes(np.eye(n), matrix), atol=2e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(("weakest", "last"), [(1, 1), (0.3, 0), (0.02, 0), (0.02, 1e-4), (0.3, 1e-3), (1e-4, 1e-4)])
def test_polar_is_right_whether_or_not_iteration_can_reach_it(weakest, last, unit):
    import torch

    left, right = (np.linalg.qr(np.random.default_rng(n).standard_normal((n, 110)))[0] for n in (140, 110))
    values = np.r_[np.geomspace(1, weakest, 108), last, last]
    matrix = (unit * left * values @ right.T).astype("f")
    for given_matrix in (matrix, torch.tensor(matrix)):
        np.testing.assert_allclose(polar(given_matrix), left * np.sign(values) @ right.T, atol=2e-4)
    assert not polar(0 * matrix).any()


@given(seeds, st.integers(1, 140), st.sampled_from([np.float32, np.float64]))
def test_inverse_cholesky_equals_numpys(seed, size, dtype):
    x = np.random.default_rng(seed).standard_normal((2, 2 * size + 5, size))
    gram = np.asfortranarray(x.mT @ x)
    np.testing.assert_allclose(
        kernels.inverse_cholesky(gram.astype(dtype)), np.linalg.inv(np.linalg.cholesky(gram)), atol=1e-5
    )


def test_polar_of_a_large_matrix():
    matrix = np.random.default_rng(0).standard_normal((700, 610)) * np.geomspace(1, 0.01, 610)
    np.testing.assert_allclose(polar(matrix.astype("f")), procrustes(np.eye(700), matrix), atol=1e-4)


@pytest.mark.parametrize("name", ["ha", "svd", "srm", "ldha", "kha:kernel=linear", "kha:kernel=polynomial,degree=5"])
@pytest.mark.parametrize("n_rows", [12, 40])
def test_thousands_of_copies_of_one_column_can_be_aligned(name, n_rows):
    for seed in range(2):
        data, _, labels = planted(n_rows, (3000, 3000), k=1, noise=0, seed=seed)
        shared = align.make_aligner(name).fit_transform(data, labels)
        assert np.corrcoef(shared["s0"].ravel(), shared["s1"].ravel())[0, 1] > 0.9


@given(seeds, sides, sides)
def test_ridge_solves_the_normal_equations(seed, n, m):
    rng = np.random.default_rng(seed)
    x, target = rng.standard_normal((2, n, m)), rng.standard_normal((2, n, 3))
    expected = np.linalg.solve(x.mT @ x + 0.5 * np.eye(m), x.mT @ target)
    np.testing.assert_allclose(kernels.ridge(x, target, 0.5), expected, atol=1e-8)


@given(seeds, st.integers(2, 50), st.sampled_from([0, 1, 1e4]), st.sampled_from([1e-4, 1, 100]))
def test_column_scale_keeps_its_digits(seed, n_rows, offset, unit):
    rows = (unit * (offset + np.random.default_rng(seed).standard_normal((n_rows, 300)))).astype("f")
    rows[:, 0] = rows[0, 0]
    scale = ColumnScale.of(rows)
    np.testing.assert_allclose(scale.spread, rows.astype(float).std(axis=0), rtol=1e-4)
    assert not scale.live[0]


@pytest.mark.parametrize("name", ["ha", "rha", "kha", "svd", "srm", "gcca", "ldha", "gha"])
@pytest.mark.parametrize("shape", [(170, 105), (105, 170)])
def test_tensors_large_enough_to_be_shelved_give_what_arrays_give(name, shape):
    data, held_out, labels = planted(shape[0], (shape[1],) * 2, k=20, noise=1)
    with on_torch():
        shared = align.make_aligner(name).fit(data, labels).transform(held_out)
    assert_same_geometry(shared.values(), align.make_aligner(name).fit(data, labels).transform(held_out).values(), 5e-3)


@pytest.mark.parametrize("name", ["ha", "rha", "kha", "svd", "srm", "gcca", "ldha", "gha", "ot"])
@pytest.mark.parametrize("shape", [(40, 10), (12, 30)])
def test_methods_run_on_batches_of_tensors(name, shape):
    import torch

    aligner, labels = align.make_aligner(name), np.arange(shape[0]) % 3
    if "n_iter" in aligner.get_params():
        aligner.set_params(n_iter=1)  # a batch settles later than its members
    studies = [planted(shape[0], (shape[1],) * 3, seed=seed, dtype=np.float64)[0] for seed in (0, 1)]
    batches = [torch.from_numpy(np.stack(pair)) for pair in zip(*map(standardised, studies), strict=True)]
    template, maps = aligner.fit_group([Responses(x, np.ones(shape[0], dtype=bool), labels) for x in batches])
    shared = [aligner.apply_map(own, template, x).numpy() for own, x in zip(maps, batches, strict=True)]
    for index, study in enumerate(studies):
        assert_same_geometry([x[index] for x in shared], aligner.fit_transform(study, labels).values(), 5e-3)
