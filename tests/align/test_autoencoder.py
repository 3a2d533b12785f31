"""The convolutional autoencoder against dense convolution and planted shifts."""

import numpy as np
import pytest
import torch
from align.bent import newcomers_matched, shifted
from align.subjects import GRID, planted
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate
from scipy.spatial.transform import Rotation
from scipy.special import rel_entr

from crossbrain import InputError, align
from crossbrain.align import ConvolutionalAutoencoder, autoencoder, convolution
from crossbrain.align.autoencoder_network import sparsity_penalty
from crossbrain.align.convolution import convolve
from crossbrain.align.lattice import cube_neighbours, grid_indices


@given(st.integers(0, 99), st.sampled_from([1, 3, 5]))
def test_gathering_neighbours_is_dense_convolution_in_a_mask(seed, size):
    rng = np.random.default_rng(seed)
    mask = rng.random((6, 6, 6)) < 0.9
    volumes, filters = rng.standard_normal((2, *mask.shape)) * mask, rng.standard_normal((3, 2, size, size, size))
    expected = [sum(correlate(v, f, mode="constant") for v, f in zip(volumes, own, strict=True)) for own in filters]
    arguments = volumes[:, mask, None], filters.reshape(3, 2, -1), cube_neighbours(np.argwhere(mask), size)
    np.testing.assert_allclose(convolve(*map(torch.tensor, arguments))[..., 0], np.array(expected)[:, mask], atol=1e-10)


@pytest.mark.parametrize("leading", [(), (2,)])
def test_the_gradients_of_a_convolution_in_pieces_equal_finite_differences(leading, monkeypatch):
    monkeypatch.setattr(convolution, "_CACHED_VALUES", 500)
    rng = np.random.default_rng(0)
    neighbours = torch.tensor(cube_neighbours(np.argwhere(rng.random((3, 3, 2)) < 0.8), 3))
    shapes = (*leading, 2, neighbours.shape[1], 2), (*leading, 3, 2, len(neighbours))
    volumes, filters = (torch.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes)
    for given_volumes in (volumes, volumes.detach()):
        assert torch.autograd.gradcheck(convolve, (given_volumes, filters, neighbours), fast_mode=True)
    expected = 5 * torch.tanh(convolve(volumes, filters, neighbours) / 5)
    torch.testing.assert_close(convolution.feature_maps(volumes, filters, neighbours), expected)


def test_filters_learned_in_some_parcels_serve_the_whole_mask(monkeypatch):
    monkeypatch.setattr(autoencoder, "_PARCEL_SIZE", 125)
    monkeypatch.setattr(autoencoder, "_TRAINED_PARCELS", 2)
    *data, coordinates = shifted(60, shape=(10, 10, 5))
    assert newcomers_matched(aligner := ConvolutionalAutoencoder(coordinates, max_steps=2), *data) > 0.9
    assert aligner.n_shared_ == 4 * 500


@given(st.integers(0, 99))
def test_the_grid_is_found_however_it_is_turned_and_stretched(seed):
    rng = np.random.default_rng(seed)
    indices = rng.permutation(np.argwhere(rng.random((5, 6, 4)) < 0.7))
    places = Rotation.random(random_state=seed).apply(indices * rng.choice([1, 2.5, 6], 3)) + rng.normal(0, 50, 3)
    found, expected = (
        np.abs(a[:, None] - a).sum(axis=-1) for a in (grid_indices(places.astype("f").astype("d")), indices)
    )
    np.testing.assert_array_equal(found, expected)


def test_the_sparsity_penalty_is_the_kl_divergence():
    maps = torch.tensor([[[1.0, -1.0]], [[2.0, 3.0]]])
    expected = np.mean([rel_entr([0.1, 0.9], [share, 1 - share]).sum() for share in (0.2, 0.5)])
    assert sparsity_penalty(maps, 0.1).item() == pytest.approx(expected)


@pytest.mark.parametrize("chunk", [12, 2])
def test_it_undoes_shifts_that_defeat_anatomy_and_ridge_cca(chunk):
    *data, coordinates = shifted()
    assert max(newcomers_matched(rival, *data) for rival in (align.Anatomical(), align.RidgeCCA())) < 0.4
    assert newcomers_matched(aligner := ConvolutionalAutoencoder(coordinates, chunk=chunk), *data) > 0.75
    assert list(aligner.error_curve_) == ["step", "training", "held_out", "held_out_anatomy"]
    assert "not clearly better" not in aligner.describe()


def test_training_improves_the_rebuilding_of_a_subject_from_the_others():
    calibration, held_out, coordinates = shifted(n_subjects=4)

    def error(max_steps):
        aligner = ConvolutionalAutoencoder(coordinates, stopping="never", max_steps=max_steps)
        shared = aligner.fit(calibration).transform(held_out)
        rebuilt = aligner.inverse_transform({"s0": np.mean([shared[s] for s in ("s1", "s2", "s3")], axis=0)})["s0"]
        return np.mean((rebuilt - held_out["s0"]) ** 2) / held_out["s0"].var()

    assert error(8) < min(0.95, error(0) - 0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coordinates": None}, "needs the voxel grid"),
        ({"coordinates": np.random.default_rng(0).normal(0, 30, GRID.shape)}, "not those of distinct voxels"),
        ({"coordinates": GRID // 6}, "not those of distinct voxels"),
        ({"filter_size": 4}, "must be odd"),
        ({"sparsity": 0}, "sparsity must be"),
        ({"n_filters": 10**8}, r"needs about .* GB"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        ConvolutionalAutoencoder(**{"coordinates": GRID} | options).fit(planted()[0])


def test_local_gives_each_parcel_its_own_grid():
    *data, coordinates = shifted()
    assert newcomers_matched(align.Local(ConvolutionalAutoencoder(max_steps=2), coordinates, size=130), *data) > 0.6
    with pytest.raises(InputError, match="needs the voxel grid"):
        align.Local(ConvolutionalAutoencoder(), parcels=np.arange(24) % 2).fit(planted()[0])


def test_thorough_auto_takes_the_filters_where_they_win():
    calibration, _, coordinates = shifted(60, 4, shape=(5, 5, 5))
    assert "convolutional autoencoder" in align.AutoAlign(coordinates, "thorough").fit(calibration).describe()
