import json
import os
import subprocess
import sys
from collections import Counter
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import simulated
from sklearn.linear_model import LogisticRegression

import crossbrain as cb
from crossbrain.core import codec
from crossbrain.core.models import read_model, write_model
from crossbrain.decode.classifiers import CLASSIFIERS


@pytest.fixture(scope="module")
def study():
    return simulated.study(n_subjects=4, strength=0.5)


@pytest.fixture
def saved(study, tmp_path):
    return cb.save(cb.Decoder(20, features="correlation").fit(study), tmp_path / "model")


@pytest.mark.parametrize(
    "options", [{}, {"parcels": 4, "voxels": 0.5}, *({"classifier": name} for name in CLASSIFIERS)], ids=str
)
def test_a_loaded_decoder_predicts_the_same(study, options, tmp_path):
    decoder = cb.Decoder(20, step=10, **options).fit(study)
    loaded = cb.load_model(cb.save(decoder, tmp_path))
    pd.testing.assert_frame_equal(loaded.predict(study), decoder.predict(study), atol=1e-5)
    assert loaded.describe() == decoder.describe()
    assert loaded.get_params() == decoder.get_params()


def test_a_new_process_predicts_the_same(study, tmp_path):
    decoder, windows = cb.Decoder(20).fit(study), np.random.default_rng(0).standard_normal((50, 20, 8))
    cb.save(decoder, tmp_path / "model")
    np.save(tmp_path / "in.npy", windows)
    script = "import numpy as np, crossbrain as cb; model = cb.load_model('model'); "
    script += "np.save('out', model.predict_windows_proba(np.load('in.npy')))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), decoder.predict_windows_proba(windows), atol=1e-5)


def test_transposed_and_sliced_arrays_survive(saved, tmp_path):
    decoder, x = cb.load_model(saved), np.arange(24.0).reshape(4, 6)
    decoder.views_ = [x.T, x[::2, 1::2], x[::-1], np.array(3.0)]
    for found, expected in zip(cb.load_model(cb.save(decoder, tmp_path / "again")).views_, decoder.views_, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("labels", [["<b>", "=1+1", "n/a"], [3, 1, 2]])
def test_a_result_opens_whole(labels, tmp_path):
    study = cb.Dataset.from_arrays(**simulated.coupled(strength=0.5) | {"labels": labels * 6}, tasks="t")
    result = cb.evaluate(cb.Decoder(20, features="correlation"), study, cv=2)
    loaded = cb.load_result(cb.save(result, tmp_path))
    pd.testing.assert_frame_equal(loaded.predictions, result.predictions)
    assert (loaded.score, loaded.summary(), loaded.settings) == (result.score, result.summary(), result.settings)


def test_what_cannot_be_saved_is_refused_and_nothing_is_written(study, tmp_path):
    foreign = cb.Decoder(20, features="correlation", classifier=LogisticRegression()).fit(study)
    for model, message in ((cb.Decoder(), "not fitted"), (foreign, "LogisticRegression cannot be saved")):
        with pytest.raises(cb.InputError, match=message):
            cb.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("arrays.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("model.json", lambda data: data[:100], "damaged"),
        (
            "model.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 3}).encode(),
            "Upgrade crossbrain",
        ),
        ("model.json", lambda data: data.replace(b'"decode.Decoder"', b'"subprocess.Popen"'), "may not hold"),
    ],
)
def test_damaged_and_newer_models_are_refused(saved, name, change, message):
    (saved / name).write_bytes(change((saved / name).read_bytes()))
    with pytest.raises(cb.InputError, match=message):
        cb.load_model(saved)


def test_a_model_keeps_its_arrays_as_they_lay(tmp_path):
    values = np.arange(24.0).reshape(2, 3, 4)
    arrays = [values, values.T, values[:, ::2].T, values.astype(">i4"), values > 3, values[:0], np.array(2.5)]
    write_model(arrays, tmp_path)
    np.testing.assert_equal(found := read_model(tmp_path), arrays)
    assert [np.isfortran(array) for array in found[:3]] == [False, True, False]


@pytest.mark.skipif(os.name != "posix", reason="file modes and limits")
def test_the_arrays_are_as_readable_as_the_rest_and_a_full_disk_is_named(saved):
    import resource

    assert (saved / "arrays.safetensors").stat().st_mode == (saved / "model.json").stat().st_mode
    model, before = cb.load_model(saved), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with pytest.raises(cb.InputError, match="no room on the disk"):
            cb.save(model, saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert cb.load_model(saved).describe() == model.describe()


def test_no_two_storable_classes_share_a_name():
    for layer in codec.LAYERS_WITH_STORABLES:
        for module in codec.modules_of(layer):
            import_module(module)
    names = Counter(map(codec.stored_name, set(codec.storable_classes())))
    assert [name for name, count in names.items() if count > 1] == []
