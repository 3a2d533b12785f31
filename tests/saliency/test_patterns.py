import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import study_files
from saliency.planted import connected, likeness, own_maps

import crossbrain as cb
from crossbrain.core.scaling import zscore
from crossbrain.decode.saliency import patterns_of
from crossbrain.store.saliency import write_patterns

QUICK = {"features": cb.features.Activity(), "classifier": "ridge"}


@pytest.mark.parametrize("aligner", ["auto", "srm", "ha", "gcca"])
def test_each_subject_gets_its_own_planted_map(aligner):
    given, truth = own_maps(widths=60 if aligner == "ha" else None)
    study = cb.Dataset.from_arrays(**given)
    patterns = cb.Decoder(aligner=aligner, **QUICK).fit(study).patterns(study)
    assert min(likeness(patterns.pattern(subject), own) for subject, own in truth.items()) > 0.8


def test_a_newcomer_gets_its_map_from_the_film_alone():
    given, truth = own_maps()
    study = cb.Dataset.from_arrays(**given)
    film = study.select(subject="05", task="film")
    decoder = cb.Decoder(aligner="srm", **QUICK).fit(study.exclude(subject="05")).calibrate(film)
    patterns = decoder.patterns(study.exclude(subject="05", task="task"))
    assert likeness(patterns.pattern("05"), truth["05"]) > 0.8
    assert np.isnan(patterns.before("05")).all()


def test_responses_agree_only_after_alignment():
    given, truth = own_maps(widths=60)
    study = cb.Dataset.from_arrays(**given)
    decoder = cb.Decoder(aligner="srm", samples="scans", **QUICK).fit(study)
    patterns = decoder.patterns(study)
    assert "no columns stand out in the mean subject" in decoder.saliency(study).summary()
    assert abs(patterns.agreement.before.mean()) < 0.2 and patterns.agreement.after.min() > 0.7
    runs = study.select(subject="03", task="task").runs
    scans = np.vstack([zscore(run.data)[run.rows.label == "b"] for run in runs])
    np.testing.assert_allclose(patterns.before("03")[1], scans.mean(axis=0), atol=1e-5)
    for brain in ("01", "04"):
        after = patterns.after("03", brain)
        assert likeness(after - after.mean(axis=0), truth[brain]) > 0.7


def test_within_subjects_each_has_a_decoder_and_a_table_of_its_own():
    given, truth = own_maps(n_subjects=3)
    study = cb.Dataset.from_arrays(**given).select(task="task")
    decoders = {subject: cb.Decoder(**QUICK).fit(study.select(subject=subject)) for subject in truth}
    patterns = patterns_of(decoders, study)
    assert min(likeness(patterns.pattern(subject), own) for subject, own in truth.items()) > 0.8

    found = cb.evaluate(cb.Decoder(**QUICK), study, protocol="within", saliency=True).saliency
    assert found.space is None and found.columns.subject.unique().tolist() == list(truth)
    for subject, lines in found.top("a").groupby("subject"):
        assert np.corrcoef(lines.value, truth[subject][0, lines.column])[0, 1] > 0.8


def test_a_decoder_on_connections_maps_their_strength():
    study = connected(n_scans=240, n_subjects=4)
    patterns = cb.Decoder(20, features="correlation", classifier="ridge").fit(study).patterns(study)
    assert patterns.kind == "connection strength" and not patterns.has_responses
    assert len({0, 7, 3, 12, 5, 20} & {*np.argsort(-patterns.pattern("02")[0])[:6]}) >= 5
    with pytest.raises(cb.InputError, match="every mean response is 0"):
        patterns.before("02")


def test_aligned_connections_come_back_to_each_subjects_own_columns():
    """Each subject has the regions in an order of its own, which a film reveals."""
    rng, tasks = np.random.default_rng(0), connected(n_subjects=5, share=0.7)
    film, orders, arrays = rng.standard_normal((200, 24)), {}, []
    for subject, runs in tasks.by_subject().items():
        orders[subject] = order = rng.permutation(24)
        watched = film + 0.3 * rng.standard_normal(film.shape)
        arrays += [values[:, order] for values in (watched, *(run.data for run in runs))]
    study = cb.Dataset.from_arrays(arrays, np.repeat(tasks.subjects, 4), [None, *"abc"] * 5, 2.0, tasks=[*"fabc"] * 5)
    patterns = cb.Decoder(20, aligner="ha", features="correlation", classifier="ridge").fit(study).patterns(study)
    for subject, order in orders.items():
        assert {*order[np.argsort(-patterns.pattern(subject)[0])[:6]]} == {0, 7, 3, 12, 5, 20}


def on_disk(folder, given, form):
    lines = []
    for index, (values, subject, task, events) in enumerate(zip(*list(given.values())[:4], strict=True)):
        path = study_files.run_in_format(folder / f"run{index}", values, form)
        table = None if events is None else study_files.table(folder / f"events{index}.tsv", events).name
        lines.append({"subject": subject, "task": task, "run": index % 3, "path": path, "tr": 2.0, "events": table})
    return cb.load(study_files.table(folder / "runs.tsv", lines))


READERS = {
    "nifti": lambda stem: nib.load(f"{stem}.nii.gz").get_fdata().reshape(24, -1, order="F").T,
    "cifti": lambda stem: nib.load(f"{stem}.dscalar.nii").get_fdata(),
    "gifti": lambda stem: np.hstack([np.array(nib.load(f"{stem}_hemi-{side}.func.gii").agg_data()) for side in "LR"]),
    "npy": lambda stem: pd.read_csv(f"{stem}.tsv", sep="\t")[["class_a", "class_b", "class_c"]].to_numpy().T,
}


@pytest.mark.parametrize("form", READERS)
def test_patterns_are_written_in_the_format_that_was_read(form, tmp_path):
    given, truth = own_maps(widths=24, n_subjects=4)
    study = on_disk(tmp_path / "study", given, form)
    write_patterns(cb.Decoder(aligner="srm", **QUICK).fit(study).patterns(study), tmp_path)
    for subject, own in truth.items():
        assert likeness(READERS[form](tmp_path / "patterns" / f"sub-{subject}_pattern"), own) > 0.7
    assert READERS[form](tmp_path / "patterns" / "sub-02_response-aligned_in-sub-01").shape == (3, 24)


def test_saliency_is_saved_with_its_result(tmp_path):
    names = ["=SUM(A1)", "n/a", "007", *(f"area {number}" for number in range(21))]
    decoder = cb.Decoder(20, features="mesh", classifier="ridge")
    result = cb.evaluate(decoder, connected(names=names, n_subjects=4), cv=2, saliency=True)
    found, again = result.saliency, cb.load_result(cb.save(result, tmp_path / "out")).saliency
    for name in ("connections", "regions", "columns", "stability"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(again, name))
    assert again.describe() == found.describe() and again.space.names == tuple(names)
    np.testing.assert_array_equal(again.maps["pattern"], found.maps["pattern"])
    table = pd.read_csv(tmp_path / "out" / "saliency" / "connections.tsv", sep="\t")
    assert "'=SUM(A1)" in {*table.source} and np.allclose(table.value, found.connections.value)

    (tmp_path / "out" / "saliency" / "saliency.safetensors").write_bytes(b"cut")
    with pytest.raises(cb.InputError, match="damaged"):
        cb.load_result(tmp_path / "out")
