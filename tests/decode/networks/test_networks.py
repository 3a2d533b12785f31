"""The networks as a decoder's classifier, on simulated studies."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import simulated
import torch

import crossbrain as cb
from crossbrain.decode.networks import MLP, NETWORKS, RNN, SDAE, TCN, cross_fitted
from crossbrain.decode.validation import Validation
from crossbrain.features import Activity
from crossbrain.features.samples import Samples

SMALL = {
    "mlp": MLP((16,), max_steps=4),
    "sdae": SDAE((16, 8), max_steps=4, pretraining_steps=1),
    "tcn": TCN(16, 1, max_steps=12),
    "rnn": RNN(12, 1, max_steps=6),
}


def decoder(name, **options):
    features = "auto" if SMALL[name].reads_series else "correlation"
    return cb.Decoder(12, features=features, classifier=SMALL[name], **options)


def accuracy(fitted, study):
    answers = fitted.predict(study)
    return (answers["predicted"] == answers["label"]).groupby(answers["label"]).mean().mean()


@pytest.fixture(scope="module", params=SMALL)
def fitted(request):
    return decoder(request.param).fit(simulated.study())


def test_planted_coupling_is_decoded_in_new_people(fitted):
    assert accuracy(fitted, simulated.study(seed=1, first=20)) > 0.85


def test_a_saved_network_answers_alike(fitted, tmp_path):
    cb.save(fitted, tmp_path / "model")
    loaded, study = cb.load_model(tmp_path / "model"), simulated.study(seed=1, n_subjects=1)
    assert loaded.predict(study).equals(fitted.predict(study)) and loaded.describe() == fitted.describe()


def test_logits_equal_the_scores_and_have_their_gradient(fitted):
    (member,), windows = fitted.ensemble_.members, np.random.default_rng(0).standard_normal((5, 12, 8), np.float32)
    z = torch.tensor((member.features.transform(windows) - member.centre) * member.scale, requires_grad=True)
    logits = member.logits(z)
    np.testing.assert_allclose(logits.detach(), member.scores(Samples.of_windows(windows)), atol=1e-4)
    (slope,) = torch.autograd.grad(logits[:, 0].sum(), z)
    nudge = 1e-3 * slope / slope.norm()
    rise = (member.logits(z + nudge) - member.logits(z - nudge))[:, 0].sum() / 2e-3
    assert rise.item() == pytest.approx(slope.norm().item(), rel=0.05)


def test_curves_and_histograms_are_kept(fitted):
    (member,) = fitted.ensemble_.members
    assert (member.curves.groupby("stage")["kept"].sum() == 1).all()
    assert member.curves["stage"].str.startswith("pretraining").any() == isinstance(member.network, SDAE)
    errors = member.curves.query("stage == 'training'")[["training", "held_out"]]
    assert (errors.iloc[-1] < errors.iloc[0]).all()
    np.testing.assert_allclose(member.activations.groupby("layer")["share"].sum(), 1)


@pytest.mark.parametrize("name", SMALL)
def test_noise_scores_chance_though_run_lengths_tell_the_class(name):
    study = simulated.study(strength=0, lengths=(60, 90, 180), n_subjects=12)
    assert abs(cb.evaluate(decoder(name), study, cv=2).balanced_accuracy - 1 / 3) < 0.08


@pytest.mark.parametrize("name", ["sdae", "tcn"])
def test_the_seed_alone_decides(name):
    study, state = simulated.study(n_subjects=3), torch.get_rng_state()
    first, again, other = (decoder(name, random_state=seed).fit(study).predict(study) for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", ["mlp", "tcn"])
def test_a_rare_class_is_found_in_single_rows(name):
    train, test = (
        cb.Dataset.from_arrays(**simulated.patterned(seed, shares=(0.9, 0.1), strength=0.8)) for seed in (0, 1)
    )
    assert accuracy(cb.Decoder(classifier=SMALL[name]).fit(train), test) > 0.85


@pytest.mark.parametrize("kind", [TCN, RNN])
def test_a_weak_coupling_among_many_regions_is_learned_at_once(kind):
    rng, labels = np.random.default_rng(0), np.arange(48) % 2
    networks = rng.standard_normal((2, 1, 80), np.float32) / 6  # each triples the variance along one axis of 80
    arrays = [simulated.noise(rng, 200, 1, 0) @ networks[label] + simulated.noise(rng, 200, 80, 0) for label in labels]
    study = cb.Dataset.from_arrays(arrays, subjects=np.arange(48) // 2, labels=labels)
    known, new = study.select(subject=study.subjects[:18]), study.select(subject=study.subjects[18:])
    fitted = cb.Decoder(40, classifier=kind(16, 1, batch_size=16, max_steps=4)).fit(known, validation=["0", "1"])
    assert accuracy(fitted, new) > 0.85


def test_a_convolution_reads_the_order_of_scans():
    def study(seed):  # the second column leads the first or follows it; each scan alone looks the same
        sources = np.random.default_rng(seed).standard_normal((12, 200))
        arrays = [np.c_[source, np.roll(source, (-1) ** index)] for index, source in enumerate(sources)]
        return cb.Dataset.from_arrays(arrays, subjects=np.arange(12) // 2, labels=["follows", "leads"] * 6)

    assert accuracy(cb.Decoder(12, classifier=TCN(12, 1, max_steps=10, input_dropout=0)).fit(study(0)), study(1)) > 0.85


@pytest.mark.parametrize("name", SMALL)
def test_one_sample_of_each_class_is_enough_to_fit(name):
    study = simulated.study(n_subjects=1, lengths=(12, 12))
    fitted = decoder(name).fit(study)
    assert fitted.ensemble_.members[0].curves["held_out"].isna().all() and accuracy(fitted, study) == 1


@pytest.mark.parametrize("features", [Activity(), Activity(weighted=True)])
def test_cross_fitted_scores_never_saw_their_labels(features):
    rng, rows = np.random.default_rng(0), np.arange(320)
    table = pd.DataFrame({"row": rows, "start": rows, "stop": rows + 1, "origin": rows, "y": rows % 2})
    table = table.assign(family=rows // 40, source=rows // 40, reserved=False, trusted=True)
    for strength, low, high in ((0, 0.4, 0.6), (0.4, 0.9, 1)):
        scans = (rng.standard_normal((320, 200)) + strength * (rows % 2)[:, None]).astype(np.float32)
        validation = Validation(Samples(scans, 1, {name: column.to_numpy() for name, column in table.items()}))
        member, scores = cross_fitted(MLP((16,), max_steps=3), features, validation)
        assert low <= (scores.argmax(axis=1) == validation.truth).mean() <= high
        assert (member.scores(validation.samples).argmax(axis=1) == validation.y).mean() > 0.7


def test_the_search_over_widths_drops_a_bottleneck():
    study = simulated.study(lengths=(60,) * 5)
    network = SDAE([[1, 16]], max_steps=1, pretraining_steps=2)
    assert "(16 units)" in cb.Decoder(12, features="correlation", classifier=network).fit(study).describe()


@pytest.mark.parametrize(
    "options",
    [
        {"optimiser": "adadelta", "l1": 1e-4, "l2": 1e-4},
        {"optimiser": "momentum", "activation": "tanh", "batch_norm": False},
        {"optimiser": "sgd", "activation": "sigmoid"},
        {"activation": "relu", "precision": "bfloat16"},
    ],
)
def test_each_of_the_thesis_choices_learns(options):
    network = SDAE((16,), max_steps=5, pretraining_steps=1, **options)
    fitted = cb.Decoder(12, features="correlation", classifier=network).fit(simulated.study())
    assert accuracy(fitted, simulated.study(seed=1)) > 0.85


def test_the_calibration_of_a_timid_network_suits_the_one_that_is_trained_last():
    network = SDAE((16,), max_steps=5, pretraining_steps=1, optimiser="sgd", activation="sigmoid")
    fitted = cb.Decoder(12, features="correlation", classifier=network, random_state=5).fit(simulated.study())
    assert accuracy(fitted, simulated.study(seed=1)) > 0.85


def test_presets_are_the_published_ones_and_need_no_torch():
    network = NETWORKS["thesis-correlation"]()
    assert (network.widths, network.input_dropout, network.optimiser) == ((3000, 2000, 1000), 0.9, "adadelta")
    code = "from crossbrain.decode.networks import *; import sys; [n().check() for n in NETWORKS.values()]"
    subprocess.run([sys.executable, "-c", code + "; sys.exit('torch' in sys.modules)"], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classifier": MLP(64)}, "widths must list"),
        ({"classifier": MLP(dropout=1)}, "dropout must be"),
        ({"classifier": SDAE(activation="gelu")}, "Unknown activation"),
        ({"classifier": TCN(depth=0)}, "depth must be"),
        ({"classifier": "tcn", "features": "mesh"}, "takes no features"),
        ({"classifier": MLP(start=[1])}, "list of layers"),
        ({"classifier": MLP((8,), optimiser="sgd", learning_rate=1e12)}, "diverged"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.Decoder(12, **options).fit(simulated.study(n_subjects=2))
