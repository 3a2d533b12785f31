"""The kernels that a GPU runs, on PyTorch CPU tensors, against NumPy."""

import numpy as np
import pytest
import torch
from simulated import patterned, study

import crossbrain as cb
from crossbrain.core.linalg import on_torch
from crossbrain.decode import closed_form
from crossbrain.decode.classifiers import LinearDiscriminant, Ridge
from crossbrain.decode.design import Design
from crossbrain.features import Activity, Correlation, Mesh, Tangent


def probabilities(decoder, data):
    return decoder.fit(data).predict(data).filter(like="p_").to_numpy()


@pytest.mark.parametrize("features", [Activity(2, weighted=True), Correlation(), Mesh(30.0), Tangent(1.5, delay=2)])
def test_a_decoder_on_tensors_equals_the_one_on_arrays(features, monkeypatch):
    decoder, seen, compute = cb.Decoder(20, features=features, classifier="ridge"), set(), type(features).compute
    expected = probabilities(decoder, study())
    monkeypatch.setattr(type(features), "compute", lambda self, w: seen.add(type(w)) or compute(self, w))
    with on_torch():
        np.testing.assert_allclose(probabilities(decoder, study()), expected, atol=2e-3)
    assert seen == {torch.Tensor}


@pytest.mark.parametrize("kind", [Ridge, LinearDiscriminant])
@pytest.mark.parametrize("width", [10, 200])
def test_both_forms_of_each_solver_run_on_tensors(kind, width, monkeypatch):
    rng, seen, solve = np.random.default_rng(0), set(), closed_form.solve_shifted
    x, y, train = rng.normal(size=(90, width)), np.arange(90) % 3, np.arange(70)
    expected = kind(0).path(kind.grid, Design(x, y), train, np.arange(70, 90))
    monkeypatch.setattr(closed_form, "solve_shifted", lambda gram, *rest: seen.add(type(gram)) or solve(gram, *rest))
    with on_torch():
        np.testing.assert_allclose(kind(0).path(kind.grid, Design(x, y), train, np.arange(70, 90)), expected, atol=1e-6)
    assert seen == {torch.Tensor}


@pytest.mark.parametrize(("device", "message"), [("gpu", "cuda"), ("cuda:99", "GPU")])
def test_a_device_that_is_not_there_is_refused(device, message):
    with pytest.raises(cb.InputError, match=message):
        cb.Decoder(device=device).fit(cb.Dataset.from_arrays(**patterned()))
