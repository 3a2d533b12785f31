"""Each method against its literal formula, on tall and on wide data, and against planted maps."""

import numpy as np
import pytest
import scipy.linalg
from align.subjects import assert_same_geometry, matched, planted, procrustes, standardised

from crossbrain import InputError, align
from crossbrain.align import gradient, srm, transport
from crossbrain.core.scaling import zscore


@pytest.fixture(params=[(50, 12), (14, 40)], ids=["tall", "wide"])
def study(request):
    """Standardised calibration rows, new rows in the same units, and labels."""
    n_rows, width = request.param
    calibration, held_out, _ = planted(n_rows, (width,) * 4, dtype=np.float64)
    new = {s: (held_out[s] - rows.mean(axis=0)) / rows.std(axis=0) for s, rows in calibration.items()}
    return dict(zip(calibration, standardised(calibration), strict=True)), new, np.arange(n_rows) % 2


def assert_maps(aligner, new, maps, tolerance=1e-6):
    expected = [rows @ weights for rows, weights in zip(new.values(), maps, strict=True)]
    assert_same_geometry(aligner.transform(new).values(), expected, tolerance)


def mean_square(x):
    return np.sum(x**2) / min(x.shape)


def three_passes(xs):
    mapped = [xs[0]]
    for x in xs[1:]:
        mapped.append(x @ procrustes(x, np.mean(mapped, axis=0)))
    mapped = [x @ procrustes(x, (sum(mapped) - own) / (len(xs) - 1)) for x, own in zip(xs, mapped, strict=True)]
    return [procrustes(x, np.mean(mapped, axis=0)) for x in xs]


def test_hyperalignment(study):
    data, new, _ = study
    assert_maps(align.Hyperalignment().fit(data), new, three_passes(list(data.values())))


def test_hyperalignment_from_anatomy_keeps_the_columns(study):
    data, new, _ = study
    template = np.mean(list(data.values()), axis=0)
    template = np.mean([x @ procrustes(x, template) for x in data.values()], axis=0)
    shared = align.Hyperalignment(start="anatomy").fit(data).transform(new)
    np.testing.assert_allclose(shared["s1"], new["s1"] @ procrustes(data["s1"], template), atol=1e-6)


@pytest.mark.parametrize("alpha", [0.05, 0.5, 1.0])
def test_regularized(study, alpha):
    data, new, _ = study
    covariances = [(1 - alpha) * x.T @ x / mean_square(x) + alpha * np.eye(x.shape[1]) for x in data.values()]
    roots = [np.linalg.inv(scipy.linalg.sqrtm(c)) for c in covariances]
    rotations = three_passes([x @ a for x, a in zip(data.values(), roots, strict=True)])
    maps = [a @ r for a, r in zip(roots, rotations, strict=True)]
    assert_maps(align.RegularizedHyperalignment(alpha).fit(data), new, maps)
    assert_maps(align.KernelHyperalignment("linear", alpha).fit(data), new, maps)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial", "sigmoid"])
def test_kernel_hyperalignment_is_regularized_hyperalignment_of_explicit_features(kernel):
    from sklearn.decomposition import KernelPCA
    from sklearn.metrics.pairwise import pairwise_kernels

    calibration, held_out, _ = planted(20, (30,) * 3, noise=1, dtype=np.float64)
    options = {
        "gaussian": {"metric": "rbf", "gamma": 0.5 / 30},
        "polynomial": {"metric": "poly", "gamma": 1 / 30, "degree": 2, "coef0": 1},
        "sigmoid": {"metric": "sigmoid", "gamma": 0.2 / 30, "coef0": 0},
    }[kernel]
    fitted, fresh = [], []
    for s, rows in calibration.items():
        x, y = zscore(rows), (held_out[s] - rows.mean(axis=0)) / rows.std(axis=0)
        features = KernelPCA(19, kernel="precomputed", eigen_solver="dense").fit(pairwise_kernels(x, **options))
        gain = (0.5 * features.eigenvalues_ / (features.eigenvalues_.sum() / 20) + 0.5) ** -0.5
        gain *= (20 * 30 / features.eigenvalues_.sum()) ** 0.5
        fitted.append(features.transform(pairwise_kernels(x, **options)) * gain)
        fresh.append(features.transform(pairwise_kernels(y, x, **options)) * gain)
    aligner = align.KernelHyperalignment(kernel, gamma=0.2 if kernel == "sigmoid" else 1).fit(calibration)
    expected = [y @ rotation for y, rotation in zip(fresh, three_passes(fitted), strict=True)]
    assert_same_geometry(aligner.transform(held_out).values(), expected, 1e-5)


def test_svd(study):
    data, new, _ = study
    left, values, _ = np.linalg.svd(np.hstack(list(data.values())), full_matrices=False)
    assert_maps(align.SVDHyperalignment(4).fit(data), new, [x.T @ left[:, :4] / values[:4] for x in data.values()])


def test_ridge_cca(study):
    data, new, _ = study
    n_rows = len(data["s0"])
    inverses = [np.linalg.inv(x @ x.T + 0.2 * mean_square(x) * np.eye(n_rows)) for x in data.values()]
    pairs = list(zip(data.values(), inverses, strict=True))
    template = np.linalg.eigh(sum(x @ x.T @ inverse for x, inverse in pairs))[1][:, -4:] * n_rows**0.5
    assert_maps(align.RidgeCCA(4, 0.2).fit(data), new, [x.T @ inverse @ template for x, inverse in pairs])


def test_discriminant_solves_the_cca_problem_with_rows_paired_by_class():
    calibration, _, _ = planted(48, (10,) * 3, dtype=np.float64)
    labels, xs = np.arange(48) % 4, standardised(calibration)
    joined = np.hstack(xs)
    between = joined.T @ (labels[:, None] == labels) @ joined
    within = scipy.linalg.block_diag(*(x.T @ x + 0.5 * mean_square(x) * np.eye(10) for x in xs))
    expected = scipy.linalg.eigh(between, within)[1][:, ::-1][:, :3]
    aligner = align.DiscriminantHyperalignment().fit(calibration, labels)
    weights = np.vstack([aligner.maps_[s].weights for s in calibration])
    cosines = np.sum(weights * expected, axis=0) / np.linalg.norm(weights, axis=0) / np.linalg.norm(expected, axis=0)
    np.testing.assert_allclose(np.abs(cosines), [1, 1, 1])


def test_discriminant_needs_labels_of_two_classes():
    calibration, _, labels = planted()
    aligner = align.DiscriminantHyperalignment()
    for given, message in [(None, "needs a label"), (["a"] * 60, "fewer than 2"), (labels[:5], "one label for each")]:
        with pytest.raises(InputError, match=message):
            aligner.fit(calibration, given)
        with pytest.raises(InputError, match=message):
            align.DiscriminantHyperalignment().fit(calibration, labels).with_subjects(calibration, given)
    with pytest.raises(InputError, match="2 classes give at most 1"):
        aligner.set_params(n_components=2).fit(calibration, ["a", "b", None] * 20)


@pytest.mark.parametrize("probabilistic", [False, True])
def test_shared_response_model(study, probabilistic, monkeypatch):
    monkeypatch.setattr(srm, "_TOLERANCE", 0)
    data, new, _ = study
    xs, n_rows = list(data.values()), len(data["s0"])
    left, values, _ = np.linalg.svd(np.hstack(xs), full_matrices=False)
    template = left[:, :3] * np.sqrt(np.mean(values[:3] ** 2) / 4)
    prior, noise = template.T @ template / n_rows, np.ones(4)
    for _ in range(4):
        mapped = [x @ procrustes(x, template) for x in xs]
        template = np.mean(mapped, axis=0)
        if probabilistic:
            posterior = np.linalg.inv(np.linalg.inv(prior) + np.sum(1 / noise) * np.eye(3))
            template = sum(y / level for y, level in zip(mapped, noise, strict=True)) @ posterior
            prior = posterior + template.T @ template / n_rows
            errors = [np.sum(x**2) - 2 * np.sum(y * template) for x, y in zip(xs, mapped, strict=True)]
            noise = (np.array(errors) + n_rows * np.trace(prior)) / xs[0].size
    aligner = align.SharedResponseModel(3, probabilistic, n_iter=4).fit(data)
    assert_maps(aligner, new, [procrustes(x, template) for x in xs])


def test_the_rough_spectral_start_finds_the_planted_sources():
    xs = [np.stack([x, x]) for x in standardised(planted(80, (20,) * 4, dtype=np.float64)[0])]
    exact = np.linalg.svd(np.hstack([x[0] for x in xs]))[0][:, :3]
    assert scipy.linalg.subspace_angles(srm.spectral_start(xs, 3)[1], exact).max() < 1e-3


def test_the_gradient_is_that_of_the_contrast():
    rng = np.random.default_rng(0)
    x, weights, direction = rng.standard_normal((30, 6)), *rng.standard_normal((2, 6, 2))
    scale = np.array([[0.7, 2.0]])
    up, down = (np.sum(scale**2 * np.log(np.cosh(x @ (weights + h * direction) / scale))) for h in (1e-6, -1e-6))
    slope = np.sum(x.T @ gradient.contrast_slope(x @ weights, scale) * direction)
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-6)


def test_gradient_steps_reach_the_stationary_point(study):
    data, _, _ = study
    aligner = align.GradientHyperalignment(3, n_epochs=100, batch_size=5, learning_rate=0.1).fit(data)
    scale = np.sqrt(np.mean(aligner.template_**2, axis=0))
    expected = procrustes(data["s2"], scale * np.tanh(aligner.template_ / scale))
    np.testing.assert_allclose(aligner.maps_["s2"].weights, expected, atol=0.03)


def test_transport_plans_equal_pot(study, monkeypatch):
    ot = pytest.importorskip("ot")
    monkeypatch.setattr(transport, "_TOLERANCE", 1e-10)
    data, new, _ = study
    template, width = np.mean(list(data.values()), axis=0), data["s0"].shape[1]
    cost = 1 - np.corrcoef(data["s1"].T, template.T)[:width, width:]
    plan = ot.sinkhorn(ot.unif(width), ot.unif(width), cost, 0.5 * cost.std(), stopThr=1e-12)
    shared = align.OptimalTransport(0.5, n_iter=0).fit(data).transform(new)
    np.testing.assert_allclose(shared["s1"], new["s1"] @ plan * width, atol=1e-6)


@pytest.mark.parametrize("epsilon", [0.01, 0.1])
def test_transport_undoes_a_permutation(epsilon):
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((80, 30), dtype="f")
    data = {s: signal + 0.1 * rng.standard_normal((80, 30), dtype="f") for s in "abc"}
    order = rng.permutation(30)
    aligner = align.OptimalTransport(epsilon).fit({s: data[s] for s in "ab"}).with_subjects({"c": data["c"][:, order]})
    np.testing.assert_allclose(aligner.maps_["c"].weights, np.eye(30)[order], atol=1e-3)


@pytest.mark.parametrize("name", ["ha", "rha", "srm", "gcca", "gha", "auto"])
def test_planted_rotations_are_recovered(name):
    rng = np.random.default_rng(0)
    sources = np.linalg.qr(zscore(rng.standard_normal((60, 8))))[0] * 60**0.5
    rotations = {s: np.linalg.qr(rng.standard_normal((8, 8)))[0] for s in "abc"}
    aligner = align.make_aligner(name).fit({s: sources @ rotations[s] for s in "ab"})
    aligner = aligner.with_subjects({"c": sources @ rotations["c"]})
    a_to_c = aligner.inverse_transform({"c": aligner.transform({"a": np.eye(8)})["a"]})["c"]
    np.testing.assert_allclose(a_to_c, rotations["a"].T @ rotations["c"], atol=0.01)


@pytest.mark.parametrize("name", ["ha", "rha", "kha", "svd", "srm", "gcca", "ldha", "gha", "ot", "auto"])
def test_planted_mixtures_are_matched_on_new_rows(name):
    calibration, held_out, labels = planted(200, (60,) * 5, noise=0.2)
    aligner = align.make_aligner(name).fit(calibration, labels)
    assert matched(held_out, 2) < 0.15
    assert matched(aligner.transform(held_out), 2) > 0.75
