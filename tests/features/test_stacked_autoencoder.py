"""The stacked denoising autoencoder, on simulated rows with a few planted factors."""

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles
from scipy.special import expit

import crossbrain as cb
from crossbrain.core.dense import Layer
from crossbrain.features import StackedAutoencoder

RNG = np.random.default_rng(0)
LOADINGS = RNG.standard_normal((3, 24))
X = (50 + 7 * (RNG.standard_normal((400, 3)) @ LOADINGS + 0.3 * RNG.standard_normal((400, 24)))).astype(np.float32)
HELD_OUT = np.arange(400) >= 320


def test_a_linear_layer_finds_the_planted_factors():
    stack = StackedAutoencoder((3,), activation="linear", max_steps=30, learning_rate=0.03).fit(X)
    assert np.degrees(subspace_angles(stack.layers_[0].weights, LOADINGS.T)).max() < 8
    assert stack.curves_["training"].iloc[-1] < 0.3 < stack.curves_["training"].iloc[0]


def test_the_search_is_greedy_and_a_layer_is_not_changed_by_those_above():
    options = {"corruption": ([0.2, 0.95], 0.1), "max_steps": 8}
    deep = StackedAutoencoder(([1, 8], [2, 6]), **options).fit(X, held_out=HELD_OUT)
    assert deep.search_["layer"].tolist() == [1] * 4 + [2] * 2
    assert deep.search_.query("chosen")[["width", "corruption"]].values.tolist() == [[8, 0.2], [6, 0.1]]
    assert deep.transform(X).shape == (400, 6) and deep.curves_.groupby("layer")["kept"].sum().tolist() == [1, 1]
    shallow = StackedAutoencoder((8,), 0.2, max_steps=8).fit(X, held_out=HELD_OUT)
    np.testing.assert_array_equal(deep.transform(X, layer=1), shallow.transform(X))


def test_a_narrow_layer_starts_on_the_strong_axes_and_a_wide_one_keeps_the_weak():
    narrow, wide = (StackedAutoencoder((width,), max_steps=1).fit(X).layers_[0].weights for width in (1, 48))
    assert np.degrees(subspace_angles(narrow, LOADINGS.T)).max() < 15 and np.linalg.cond(wide) < 10


def test_held_out_rows_train_nothing():
    other = np.where(HELD_OUT[:, None], X[::-1], X)
    first, second = (StackedAutoencoder((4,), max_steps=2).fit(x, held_out=HELD_OUT).layers_[0] for x in (X, other))
    np.testing.assert_array_equal(first.weights, second.weights)


def test_it_is_saved_whole(tmp_path):
    cb.save(stack := StackedAutoencoder((5, 2), max_steps=1).fit(X), tmp_path / "stack")
    np.testing.assert_array_equal(cb.load_model(tmp_path / "stack").transform(X), stack.transform(X))


@pytest.mark.parametrize(
    ("name", "slope", "formula"),
    [
        ("sigmoid", 0, expit),
        ("tanh", 0, np.tanh),
        ("relu", 0, lambda s: s.clip(0)),
        ("prelu", 0.2, lambda s: np.maximum(s, s / 5)),
    ],
)
def test_layers_follow_their_formulas_in_both_libraries(name, slope, formula):
    weights, centre = LOADINGS.T.astype(np.float32), X.mean(axis=0)
    layer = Layer(weights, np.float32([1, 0, -1]), name, slope).after(centre, 0.01)
    expected = formula((X - centre) * 0.01 @ weights + [1, 0, -1])
    np.testing.assert_allclose(layer(X), expected, atol=1e-4)
    np.testing.assert_allclose(layer(torch.as_tensor(X)).numpy(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"widths": ([2, 4],)}, X, "needs held-out"),
        ({"widths": ()}, X, "for each layer"),
        ({"widths": "wide"}, X, "whole number"),
        ({"corruption": 1}, X, "corruption must be"),
        ({}, X * np.nan, "NaN"),
    ],
)
def test_mistakes_are_named(options, x, message):
    with pytest.raises(cb.InputError, match=message):
        StackedAutoencoder(**options).fit(x)
