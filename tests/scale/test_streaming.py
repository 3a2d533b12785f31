"""Runs and aligners under a budget that is far smaller than the study."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import simulated
from align.subjects import GRID, assert_same_geometry, planted
from scale.on_disk import contents, film, written

import crossbrain as cb
from crossbrain import align
from crossbrain.align import calibration, responses, search, validation
from crossbrain.core import shelf
from crossbrain.core.linalg import on_torch
from crossbrain.decode.cohort import Cohort
from crossbrain.evaluation.agreement import align_study
from crossbrain.io.reduction import FileRecording
from crossbrain.io.writing import write_manifest

LINEAR = [name for name in align.ALIGNERS if name not in ("dha", "cae")]
WEIGHTED = align.WeightedCCA(3, level_rows=True, column_weights="signal", pooling=0.3)
ANCHORED = align.AnchoredRidge(GRID, size=8, centre_rows=True, flatten=0.25)


def build(name):
    return align.make_aligner(name, GRID) if isinstance(name, str) else name.unfitted()


def there_and_back(aligner, data, held_out, labels):
    *known, new = data
    aligner = aligner.fit({s: data[s] for s in known}, labels).with_subjects({new: data[new]}, labels)
    shared = aligner.transform(held_out)
    return aligner, shared.values(), np.vstack(list(aligner.inverse_transform(shared).values()))


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(responses, "_KEPT", 10)
    monkeypatch.setattr(calibration, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(shelf, "_SMALLEST", 256)


def test_runs_let_go_and_are_read_again(tmp_path, monkeypatch):
    study, reads, read = cb.load(film(tmp_path, 8, (50, 500))), [], FileRecording.read
    monkeypatch.setattr(FileRecording, "read", lambda self: reads.append(self) or read(self))
    with cb.resources(memory="1MB", jobs=1):
        assert peak_of(study.verify) < 8 * 100_000
        facts = [(run.fingerprint, run.recording.scan_marks) for run in study.runs]
        assert len(reads) == len({fingerprint for fingerprint, _ in facts}) == 8
        np.testing.assert_array_equal(study.runs[0].data, np.load(tmp_path / "s0.npy"))
        assert study.runs[0].data is study.runs[0].data and len(reads) == 9
        np.save(tmp_path / "s1.npy", np.load(tmp_path / "s1.npy")[::-1])
        with pytest.raises(cb.InputError, match=r"s1\.npy has changed"):
            _ = study.runs[1].data


def test_the_shelf_holds_its_share_and_keeps_values_and_layout():
    x = np.random.default_rng(0).standard_normal((300, 40))
    with cb.resources(memory="8MB"):
        before = shelf._shelf.held
        views = [x.T.copy(order="K"), x[::2], x > 0, x.astype("f")] * 20
        kept = shelf.shelved([view.copy(order="K") for view in views])
        assert shelf._shelf.held <= max(before, 10**6) and sum(not array.flags.owndata for array in kept) > 40
    for array, view in zip(map(shelf.about_to_read, kept), views, strict=True):
        np.testing.assert_array_equal(array, view, strict=True)
        assert np.isfortran(array) == np.isfortran(view)
        array[0] = 1
    assert all((shelf.about_to_read(array)[0] == 1).all() for array in kept)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="it reads the resident size from /proc")
def test_only_one_subjects_pages_stay_resident(tmp_path, as_if_large, monkeypatch):
    monkeypatch.setattr(shelf, "shelf_memory", lambda: 0)
    study, sizes, fit_map = cb.load(film(tmp_path, 8, (50, 5_000))), [], align.Hyperalignment.fit_map

    def resident():
        maps = re.findall(r"\(deleted\)\n(?:.*\n)+?Rss: +(\d+)", Path("/proc/self/smaps").read_text())
        return 1024 * sum(map(int, maps))

    before = resident()
    monkeypatch.setattr(align.Hyperalignment, "fit_map", lambda *given: sizes.append(resident()) or fit_map(*given))
    with cb.resources(jobs=1):
        Cohort.fit("ha", study, study, "quick", 0)
    assert len(sizes) == 8 and max(sizes) - before < 4e6  # a subject is 1 MB, and the system maps ahead


@pytest.mark.parametrize("name", [*LINEAR, "dha", WEIGHTED, ANCHORED], ids=str)
def test_from_files_under_a_budget_equals_in_memory(name, tmp_path, monkeypatch, request):
    data, held_out, labels = planted(12, common=0.5)
    data["s1"][3], data["s2"][:, 0] = np.nan, 5
    _, shared, back = there_and_back(build(name), data, held_out, labels)
    for subject, rows in data.items():
        np.save(tmp_path / subject, rows)
    files = {subject: tmp_path / f"{subject}.npy" for subject in data} | {"s0": np.load(tmp_path / "s0.npy", "r")}
    request.getfixturevalue("as_if_large")
    monkeypatch.setattr(shelf, "shelf_memory", lambda: 0)
    for _ in ("kept", "resumed"):
        with cb.resources(resume=tmp_path / "kept"):
            aligner, streamed, streamed_back = there_and_back(build(name), files, held_out, labels)
        assert_same_geometry(streamed, shared, 2e-3)
        np.testing.assert_allclose(streamed_back, back, atol=0.02)
    loaded = cb.load_model(cb.save(aligner, tmp_path / "model"))
    assert_same_geometry(loaded.transform(held_out).values(), streamed, 1e-5)
    assert safetensors.numpy.load_file(tmp_path / "model/arrays.safetensors")


@pytest.mark.parametrize("name", [*LINEAR, WEIGHTED, ANCHORED], ids=str)
@pytest.mark.parametrize("n_rows", [12, 40], ids=["wide", "tall"])
def test_on_tensors_equals_numpy(name, n_rows, monkeypatch):
    import torch

    if name == "auto":
        monkeypatch.setattr(search, "PENALTIES", (0.5, 1.5))
    data, held_out, labels = planted(n_rows, common=0.5, dtype=np.float64)
    data["s1"][3], data["s2"][:, 0] = np.nan, 5
    _, shared, back = there_and_back(build(name), data, held_out, labels)
    products, multiply = [], torch.Tensor.__matmul__
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: products.append(1) or multiply(a, b))
    with on_torch():
        aligner, found, found_back = there_and_back(build(name), data, held_out, labels)
    assert products or name == "none"
    assert_same_geometry(found, shared, 1e-4)
    np.testing.assert_allclose(found_back, back, atol=1e-3)
    kinds = set()
    shelf.with_arrays(lambda array: kinds.add(type(array)) or array, [aligner.template_, aligner.maps_])
    assert kinds <= {np.ndarray}


@pytest.mark.parametrize("name", [name for name in align.ALIGNERS if name != "none"])
def test_every_aligner_takes_a_device(name):
    with pytest.raises(cb.InputError, match="Unknown device 'gpu'"):
        align.make_aligner(name, GRID, device="gpu").fit(planted()[0], planted()[2])


@pytest.mark.parametrize("method", ["auto", "ha", "piecewise"])
def test_memory_does_not_grow_with_the_subjects(method, tmp_path, as_if_large, monkeypatch):
    monkeypatch.setitem(align.auto.EFFORTS, "quick", align.auto._Effort(1, 3, 100, 1, 0.5))
    monkeypatch.setattr("crossbrain.align.local._BATCH_VALUES", 4_000)
    shape, peaks = (80, 1_000), []
    aligner = align.Local(parcels=np.arange(1_000) // 50) if method == "piecewise" else method

    def job():
        alignment = align_study(cb.load(folder), aligner)
        write_manifest(alignment.study, tmp_path / "out")
        cb.save(alignment.aligner, tmp_path / "model")

    for n_subjects in (3, 3, 12):  # the first run imports
        folder = film(tmp_path / str(n_subjects), n_subjects, shape)
        with cb.resources(memory="4MB", jobs=1):
            peaks.append(peak_of(job))
    assert (peaks[2] - peaks[1]) / 9 < 0.4 * 4 * np.prod(shape)


def test_a_resumed_search_scores_nothing_again_but_for_other_data(tmp_path, as_if_large, monkeypatch):
    data, trials, score = planted(12, (30, 31, 32))[0], [], validation.Fold.mapped
    monkeypatch.setattr(validation.Fold, "mapped", lambda *given: trials.append(1) or score(*given))
    with cb.resources(resume=tmp_path):
        first, count = align.AutoAlign().fit_transform(data), len(trials)
        pieces = contents(tmp_path)
        np.testing.assert_array_equal(align.AutoAlign().fit_transform(data)["s1"], first["s1"])
        assert len(trials) == count > 0 and contents(tmp_path) == pieces
        data["s2"][0, 0] += 1
        align.AutoAlign().fit(data)
        assert len(trials) > count


def test_what_cannot_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    files = {path.stem: path for path in film(tmp_path, 3, (100, 1_000)).glob("*.npy")}
    with cb.resources(memory="1MB"), pytest.raises(cb.InputError, match=r"needs about 1.6 MB.*budget is 1 MB.*mask"):
        align.SharedResponseModel().fit(files)
    monkeypatch.setattr("shutil.disk_usage", lambda _: pd.Series({"free": 1_000}))
    with cb.resources(memory="2MB"), pytest.raises(cb.InputError, match=r"1.2 MB for working data.*TMPDIR"):
        align_study(cb.load(tmp_path), "srm")
    with pytest.raises(cb.InputError, match=r"sub-s0.*runs.tsv cannot be read as a .npy file"):
        align.SharedResponseModel().fit(files | {"s0": tmp_path / "runs.tsv"})


def test_a_budget_changes_no_prediction(tmp_path):
    folder, found = written(simulated.film_and_task(n_subjects=4), tmp_path), []
    for memory in (None, "4MB"):
        with cb.resources(memory=memory):
            found.append(cb.evaluate(cb.Decoder(aligner="gcca", classifier="ridge"), cb.load(folder), 2).predictions)
    pd.testing.assert_frame_equal(*found, atol=1e-4)


def test_a_label_that_is_the_persons_has_no_say_in_the_pairing():
    from crossbrain.features.pairing import Pairing

    data = planted()[0]
    study = cb.Dataset.from_arrays(data.values(), list(data), ["patient", "control"] * 2, tasks="film")
    pairing = Pairing.of(study.by_subject())
    assert pairing.labels == [None] * 60
    np.testing.assert_array_equal(pairing.rows_of(study.runs[1:2], lambda run: run.data), data["s1"])
