"""The shortcuts in training, each against the plain way of doing it."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import noise

from crossbrain.core.dense import Layer, through
from crossbrain.core.layers import dropout_mask
from crossbrain.core.optimisers import Optimiser
from crossbrain.core.schedule import Schedule
from crossbrain.decode.networks import MLP
from crossbrain.decode.networks.base import Examples
from crossbrain.decode.networks.crops import Crops
from crossbrain.decode.networks.perceptron_training import PerceptronLearner, dropped_product, train_perceptron
from crossbrain.decode.networks.recurrence import GatedRecurrence
from crossbrain.decode.networks.resolution import Resolution
from crossbrain.decode.networks.scaling import Scaling
from crossbrain.features import Activity, Correlation
from crossbrain.features.samples import Samples


def examples(x, y, width=1):
    numbers = np.arange(len(y))
    return Examples(x.astype(np.float32), numbers * width, width, y, y.max() + 1, numbers, numbers[:0], len(y), 0)


@pytest.mark.parametrize(
    ("name", "rate", "peer"),
    [
        ("adadelta", 1.0, torch.optim.Adadelta),
        ("adam", 0.01, torch.optim.Adam),
        ("sgd", 0.01, torch.optim.SGD),
        ("momentum", 0.01, lambda *given: torch.optim.SGD(*given, momentum=0.9)),
    ],
)
def test_penalties_in_the_update_equal_penalties_in_the_loss(name, rate, peer):
    torch.manual_seed(0)
    ours, x = torch.nn.Linear(300, 150).double(), torch.randn(20, 300).double()  # more than one block
    plain = copy.deepcopy(ours)
    optimisers = Optimiser([(ours, rate)], name, l1=0.003, l2=0.1), peer(plain.parameters(), rate)
    for _ in range(5):
        penalty = 0.003 * plain.weight.abs().sum() + 0.1 / 2 * plain.weight.square().sum()
        for optimiser, loss in zip(
            optimisers, (ours(x).square().mean(), plain(x).square().mean() + penalty), strict=True
        ):
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7, 0.9])
def test_the_thinned_product_is_dropout_with_its_gradient(share):
    generator = torch.Generator().manual_seed(0)
    x, weights = 1 + torch.rand(43, 307, generator=generator), torch.eye(307, requires_grad=True)
    room = torch.full_like(weights, torch.nan)
    dropped = dropped_product(x, weights, share, generator, room)
    dropped.backward(upstream := torch.randn(43, 307, generator=generator))
    torch.testing.assert_close(weights.grad, dropped.detach().T @ upstream, atol=1e-3, rtol=1e-4)
    assert (dropped == 0).float().mean().item() == pytest.approx(share, abs=0.02)
    assert (dropped / x).mean().item() == pytest.approx(1, abs=0.04)
    assert not torch.equal(dropped == 0, dropped_product(x, weights, share, generator, room) == 0)


@pytest.mark.parametrize("batch_norm", [True, False])
def test_fine_tuning_starts_at_the_given_layers_and_folds_back_into_layers(batch_norm):
    rng = np.random.default_rng(0)
    given = examples(rng.standard_normal((80, 6)) + 1, np.arange(80) % 2)
    start = [Layer(*(rng.standard_normal(shape, np.float32) for shape in ((6, 5), 5)), "prelu", 0.1)]
    network = MLP(batch_norm=batch_norm)
    untrained, _ = train_perceptron(network, given, Schedule(0, "never"), start, ())
    np.testing.assert_allclose(untrained[0](given.x), start[0](given.x), atol=1e-4)
    learner = PerceptronLearner(network, given, Schedule(), start, (4,))
    optimiser = learner.optimiser()
    for loss in learner.losses(1, torch.Generator()):
        loss.backward()
        optimiser.step()
    folded = through([block.layer() for block in learner.blocks], given.x)
    np.testing.assert_allclose(folded, learner.eval().logits(given.train).detach(), atol=1e-4)


@pytest.mark.parametrize("features", [Activity(), Correlation()])
def test_scaling_decorrelates_and_folds_into_the_first_layer(features):
    rng = np.random.default_rng(0)
    windows = (rng.standard_normal((400, 30, 8)) + rng.standard_normal((400, 30, 1)) + 3).astype(np.float32)
    raw = features.fit(windows).transform(windows)
    scaling, scaled = Scaling.fit(features, raw, whitened=True), raw.copy()
    scaling.apply_in_place(scaled)
    before, after = (np.linalg.cond(np.cov(x.T)) for x in (raw, scaled))
    assert after < before / 2 and scaled.var(axis=0).mean() == pytest.approx(1, abs=0.1)
    layer = Layer(rng.standard_normal((raw.shape[1], 3), np.float32), np.ones(3, np.float32), "tanh")
    np.testing.assert_allclose(scaling.on_raw(layer)(raw), layer(scaled), atol=1e-3)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=12), st.integers(1, 6), st.integers(1, 3)
)
def test_a_crop_holds_only_scans_of_the_chosen_samples_in_one_stretch(samples, width, spacing):
    rows, chosen = np.cumsum([gap for gap, _ in samples]), np.flatnonzero([taken for _, taken in samples])
    crops = Crops.of(Samples(np.zeros((200, 1)), width, {"row": rows, "origin": rows // 20}, True), spacing)
    starts = crops.row[crops.within(chosen)]
    assert set(rows[chosen]) <= set(starts)
    for start in starts:
        same_stretch = rows[chosen][rows[chosen] // 20 == start // 20]
        assert set(range(start, start + width)) <= {row + scan for row in same_stretch for scan in range(width)}


def test_thinning_bounds_the_crops_and_keeps_a_rare_class():
    y = (np.arange(10_000) < 9_990).astype(int)
    kept = Crops(*[np.arange(10_000)] * 3).thinned(100, y)
    assert len(kept) <= 150 and (y[kept.first] == 0).sum() == 10 and kept.row.max() > 9_800


@pytest.mark.parametrize("slow", [True, False])
def test_scans_are_averaged_only_where_the_signal_is_slow(slow):
    rng, y = np.random.default_rng(0), np.arange(240) % 2
    source = noise(rng, 240 * 23, 1, 0.95 if slow else -0.8) * np.float32([[1, 1, 0, 0], [1, -1, 0, 0]])[y.repeat(23)]
    given = examples(0.35 * source + rng.standard_normal(source.shape), y, width=23)
    resolution, means = Resolution.fit(given)
    assert (resolution.span > 1) == slow
    in_training = means[given.row[:, None, None] + resolution.starts]
    np.testing.assert_allclose(resolution(given.x.reshape(240, -1)), in_training, atol=1e-4)
    assert set((resolution.starts[..., None] + np.arange(resolution.span)).ravel()) == set(range(23))


@pytest.mark.parametrize("n_positions", [1, 6])
def test_the_recurrence_equals_pytorchs(n_positions):
    torch.manual_seed(0)
    gru, x = torch.nn.GRU(5, 4), torch.randn(n_positions, 3, 5, requires_grad=True)
    ours = GatedRecurrence.apply(x @ gru.weight_ih_l0.T + gru.bias_ih_l0, gru.weight_hh_l0, gru.bias_hh_l0)
    plain, upstream = gru(x)[0], torch.randn(n_positions, 3, 4)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, *gru.parameters()], upstream) for y in (ours, plain)))


def test_correlations_that_the_subjects_do_not_share_are_not_whitened():
    rng, coupled = np.random.default_rng(0), np.kron(np.eye(2), np.ones((100, 4)))  # other columns in each half
    windows = rng.standard_normal((200, 30, 8)) + rng.standard_normal((200, 30, 1)) * coupled[:, None]
    raw = (features := Correlation()).fit(windows).transform(windows).astype(np.float32)
    whitened = Scaling.fit(features, raw, whitened=True).whiten(raw)
    assert np.corrcoef(whitened.ravel(), raw.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_dropout_mask_drops_its_share_everywhere_and_keeps_the_mean(share):
    mask = dropout_mask((20_001, 7), share, torch.Generator().manual_seed(0))
    np.testing.assert_allclose((mask == 0).float().mean(dim=0), share, atol=0.01)
    assert mask.max().item() == pytest.approx(1 / (1 - share))
