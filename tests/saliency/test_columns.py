import tracemalloc

import numpy as np
import pandas as pd
import pytest
import simulated
import study_files
from hypothesis import given
from hypothesis import strategies as st
from saliency.planted import EDGES, connected, likeness, recall
from scipy.stats import false_discovery_control, ttest_1samp
from scipy.stats import t as student

import crossbrain as cb
from crossbrain.core.scaling import zscore
from crossbrain.decode.saliency import combine_saliency, fold_saliency
from crossbrain.decode.saliency.evidence import Evidence, class_evidence
from crossbrain.decode.saliency.forms import Pairs
from crossbrain.features import Tangent

ACTIVITY = {"features": cb.features.Activity(), "classifier": "ridge"}


def labelled(arrays, labels, **more):
    return cb.Dataset.from_arrays(arrays, range(len(arrays)), labels, **more)


def test_weights_mark_a_column_that_only_cancels_noise_and_the_pattern_does_not():
    """The example of Haufe et al. 2014."""
    rng = np.random.default_rng(0)
    labels = [rng.permutation(np.arange(200) % 2) for _ in range(6)]
    arrays = [
        3 * rng.standard_normal((200, 1)) + 0.3 * rng.standard_normal((200, 2)) + np.outer(y, [2, 0]) for y in labels
    ]
    study = labelled(arrays, labels)
    found = cb.Decoder(**ACTIVITY).fit(study).saliency(study)
    weights, pattern = found.maps["weights"][1], found.maps["pattern"][1]
    assert weights[1] < -0.8 * weights[0] < 0
    assert abs(pattern[1]) < 0.25 * pattern[0]  # the penalty lets some of the noise into the score
    assert found.kind == "columns" and found.connections.empty and found.regions.empty
    assert found.top(1).column[0] == 0 and found.top(1).reliable[0]


@pytest.mark.parametrize("options", [{}, {"classifier": "knn"}, {"voxels": 10}, {"parcels": 12}, {"samples": "betas"}])
def test_planted_activity_is_found_in_the_original_columns(options):
    study = cb.Dataset.from_arrays(**simulated.with_events())
    truth = np.random.default_rng(99).standard_normal((3, 20))
    found = cb.Decoder(**options).fit(study).saliency(study)
    assert likeness(found.maps["pattern"], truth - truth.mean(axis=0)) > 0.9


def test_t_is_that_of_the_subjects_covariances():
    study = cb.Dataset.from_arrays(**simulated.patterned(n_runs=1))
    lines = cb.Decoder(**ACTIVITY).fit(study).saliency(study).top(1).sort_values("column")
    parts = np.array([(run.rows["label"].to_numpy(float) - 0.5) @ zscore(run.data) for run in study.runs])
    errors = parts.std(axis=0, ddof=1)
    expected = ttest_1samp(parts, 0).statistic * np.minimum(1, errors / np.median(errors))
    np.testing.assert_allclose(lines.t, expected, rtol=1e-3)


NULL_STUDIES = {
    "subjects": lambda seed: simulated.patterned(seed, n_runs=1, strength=0),
    "runs": lambda seed: simulated.patterned(seed, 2, 5, n_rows=20, strength=0),
    "trials": lambda seed: simulated.patterned(seed, 1, 1, strength=0, shares=(0.8, 0.2)),
}


@pytest.mark.parametrize("units", NULL_STUDIES)
def test_noise_is_seldom_reliable(units):
    false = []
    for seed in range(20):
        study = cb.Dataset.from_arrays(**NULL_STUDIES[units](seed))
        plan = cb.Decoder().plan(study)
        evidence = class_evidence(ACTIVITY["features"], plan, study.runs, lambda run: run.data, study.classes)
        false.append(evidence.reliable(evidence.t[0], 20).any())
    assert evidence.units == units and np.mean(false) <= 0.1


@given(st.integers(0, 1000))
def test_reliability_is_benjamini_and_hochbergs(seed):
    t = np.random.default_rng(seed).standard_t(3, 60) * 2
    expected = false_discovery_control(2 * student.sf(abs(t), 11)) <= 0.05
    assert (Evidence(t, 12, "subjects").reliable(t, 60) == expected).all()


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(2, 9))
def test_factored_pairs_equal_the_whole_matrix(seed, k, n_columns):
    rng = np.random.default_rng(seed)
    matrices, basis = rng.standard_normal((2, k, k)), rng.standard_normal((k, n_columns))
    factored, whole = Pairs(matrices, basis), Pairs(basis.T @ matrices @ basis)
    for ours, theirs in zip(factored.strongest(True), whole.strongest(True), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_folds_whose_columns_come_in_another_order_are_matched_by_name():
    study, names = connected(n_subjects=4), [f"area {number}" for number in range(24)]
    tables = [pd.DataFrame(run.data, columns=names) for run in study.runs]
    given = [run.subject for run in study.runs], [run.label for run in study.runs], 2.0
    plain, turned = (cb.Dataset.from_arrays(each, *given) for each in (tables, [t[names[::-1]] for t in tables]))
    decoder = cb.Decoder(20, features="correlation", classifier="ridge")
    folds = [fold_saliency(decoder.fit(each), each) for each in (plain, turned)]
    lines = combine_saliency(folds, plain).top("a", "weights")
    assert (lines.stability == 1).all()


def test_many_folds_keep_only_their_largest_values():
    study = cb.Dataset.from_arrays(**simulated.patterned(width=3000, n_subjects=3, n_runs=1, n_rows=12))
    decoder = cb.Decoder(**ACTIVITY).fit(study)
    whole, short = (fold_saliency(decoder, study, n_folds) for n_folds in (1, 10_000))
    assert short.brains[0].entries["columns", "weights"].values.size < 1000
    tops = [combine_saliency([fold], study).top(0, "weights").column.tolist() for fold in (whole, short)]
    assert tops[0] == tops[1]


def test_memory_does_not_grow_with_the_subjects():
    rng, labels, peaks = np.random.default_rng(0), np.arange(20) % 2, []
    study = labelled([rng.standard_normal((20, 100_000), dtype=np.float32) for _ in range(12)], [labels] * 12)
    decoder = cb.Decoder(**ACTIVITY).fit(study.select(subject=[0, 1]))
    for count in (5, 12):
        tracemalloc.start()
        decoder.saliency(study.select(subject=range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.15 * peaks[0]


def test_folds_that_chose_different_features_give_what_most_of_them_have():
    study = connected(n_subjects=5)
    choices = [ACTIVITY, {"features": Tangent(), "classifier": "knn"}, {"features": Tangent(), "classifier": "ridge"}]
    found = combine_saliency([fold_saliency(cb.Decoder(20, **each).fit(study), study) for each in choices], study)
    assert found.methods == ["pattern"] and found.columns.empty and recall(found) == 1


@pytest.mark.parametrize("kind", ["atlas", "functional"])
def test_connections_between_parcels_are_named_and_placed(kind, tmp_path):
    """Each of the 24 planted regions is a line of 24 voxels."""
    rng, study, region = np.random.default_rng(0), connected(n_subjects=6), np.repeat(np.arange(24), 24)
    arrays = [run.data[:, region] + rng.standard_normal((80, 576)) for run in study.runs]
    coordinates = 3.0 * np.column_stack([np.arange(576) % 24 / (1 if kind == "atlas" else 24), region, 0 * region])
    given = [run.subject for run in study.runs], [run.label for run in study.runs], 2.0
    study = cb.Dataset.from_arrays(arrays, *given, coordinates=coordinates)
    atlas = study_files.nifti(tmp_path / "atlas.nii.gz", (region + 1).astype(np.int16), shape=(24, 24, 1))
    decoder = cb.Decoder(20, features="correlation", classifier="ridge", parcels=str(atlas) if kind == "atlas" else 40)
    found = cb.evaluate(decoder, study, cv=2, saliency=True).saliency
    for label, edges in EDGES.items():
        lines = found.top(label).query("value > 0").head(3)
        pairs = {tuple(sorted(ends)) for ends in region[lines[["source_column", "target_column"]]]}
        assert pairs == {*edges} if kind == "atlas" else pairs and pairs <= {*edges}  # a region may be split in two
        assert lines.stability.head(1 if kind == "atlas" else 3).max() == 1  # folds may split a region differently
    assert found.maps["pattern"].shape == (3, 576)
    assert found.top("a").source[0].startswith("parcel of (") == (kind == "functional")


def test_mistakes_are_named():
    study = cb.Dataset.from_arrays(**simulated.patterned())
    with pytest.raises(cb.InputError, match="not fitted"):
        cb.Decoder().saliency(study)
    decoder = cb.Decoder(**ACTIVITY).fit(study)
    found = decoder.saliency(study)
    mistakes = {
        "Expected a Dataset": lambda: decoder.saliency(study.runs[0].data),
        "labelled with the decoder's classes": lambda: decoder.saliency(connected(width=24)),
        "class": lambda: found.top("faces"),
        "method": lambda: found.top(0, "maximisation"),
        "no connections": lambda: found.matrix(0),
        "no aligner": lambda: decoder.patterns(study).after("1"),
        "subject": lambda: decoder.patterns(study).pattern("99"),
        "did not come from an image": lambda: decoder.patterns(study).image("1"),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(cb.InputError, match=words):
            mistake()
