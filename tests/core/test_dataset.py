import numpy as np
import pandas as pd
import pytest
import simulated

import crossbrain as cb

X = np.random.default_rng(0).standard_normal((30, 4))


def test_runs_know_their_rows_and_columns():
    labels = ["rest", ["a"] * 10 + [None] * 10 + ["b"] * 10]
    study = cb.Dataset.from_arrays([X.astype("int16"), X], [10, 2], labels, 0.72, names=list("wxyz"))
    first, second = study.runs
    assert study.subjects == ["2", "10"]
    assert (first.data.dtype, second.data.dtype) == (np.float32, np.float64)
    assert first.rows["label"].tolist() == ["rest"] * 30
    assert second.rows["label"].tolist() == labels[1]
    assert first.space.names == ("w", "x", "y", "z")
    assert study.classes == ["a", "b", "rest"]


def test_a_dataset_does_not_follow_changes_to_its_arrays():
    x = X.copy()
    run = cb.Dataset.from_arrays([x], ["01"]).runs[0]
    x[:] = 0
    np.testing.assert_array_equal(run.data, X)
    with pytest.raises(ValueError, match="read-only"):
        run.data[0, 0] = 1


def test_selection_ignores_padding_and_refuses_what_is_absent():
    study = simulated.study()
    assert [(run.subject, run.run) for run in study.select(subject=[1, "sub-02"], run="01").runs] == [
        ("01", "1"),
        ("02", "1"),
    ]
    assert len(study.exclude(subject="01", run=2)) == len(study) - 1
    with pytest.raises(cb.InputError, match="Unknown subject '77'"):
        study.select(subject=["01", "77"])
    with pytest.raises(cb.InputError, match="Did you mean 'subject'"):
        study.select(subjct="01")


def test_classes_are_kept_merged_and_narrowed_again():
    merged = simulated.study().select_classes("a,other=b+c")
    assert [run.rows["label"][0] for run in merged.runs[:3]] == ["a", "other", "other"]
    assert [run.rows["label"][0] for run in merged.select_classes(["other"]).runs[:3]] == [None, "other", "other"]
    with pytest.raises(cb.InputError, match="Unknown class 'd'"):
        merged.select_classes("a,d")


def test_events_are_lagged_and_rest_comes_only_when_asked_for():
    events = pd.DataFrame({"onset": [3, 23], "duration": [10, 10], "trial_type": ["a", "b"]})
    study = cb.Dataset.from_arrays([X], ["01"], tr=2, events=events)
    expected = [None] * 4 + ["a"] * 5 + [None] * 5 + ["b"] * 5 + [None] * 11
    assert study.runs[0].rows["label"].tolist() == expected
    with_rest = study.select_classes(["a", "rest"]).runs[0].rows["label"].tolist()
    assert with_rest == [{None: "rest", "a": "a", "b": None}[label] for label in expected]


def test_dropping_the_cerebellum_leaves_the_98_regions_of_the_thesis(shared):
    whole = cb.load(shared / "data" / "hcp", subject="01").runs[0]
    run = cb.load(shared / "data" / "hcp", subject="01", drop_columns="Cerebelum*").runs[0]
    assert run.space.size == 98
    np.testing.assert_array_equal(run.data[:, -1], whole.data[:, whole.space.names.index(run.space.names[-1])])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arrays": X, "subjects": ["01"]}, "must be a list"),
        ({"arrays": [X, X], "subjects": ["01"]}, "1 entries for 2 arrays"),
        ({"arrays": [X[0]], "subjects": ["01"]}, "samples × features"),
        ({"arrays": [X.T], "subjects": ["01"], "labels": [["a"] * 30]}, "transposed"),
        ({"arrays": [X.T], "subjects": ["01"], "names": list("wxyz")}, "transposed"),
        ({"arrays": [X.astype(str)], "subjects": ["01"]}, "real numbers"),
        ({"arrays": [X], "subjects": ["01"], "tr": 0}, "positive"),
        ({"arrays": [X], "subjects": ["01"], "names": list("wwyz")}, "repeat: w"),
        ({"arrays": [], "subjects": []}, "at least one run"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(cb.InputError, match=message):
        cb.Dataset.from_arrays(**arguments)


def test_runs_that_differ_in_one_value_are_no_copies_and_true_copies_are_found():
    x = np.random.default_rng(0).standard_normal((40, 30))
    nearly = x.copy()
    nearly[0, 1] += 1
    study = cb.Dataset.from_arrays([x, nearly], ["a", "b"])
    assert study.runs[0].recording.glance == study.runs[1].recording.glance
    study.verify()
    with pytest.raises(cb.InputError, match=r"sub-c run 1 holds the same data as sub-a"):
        cb.Dataset.from_arrays([x, nearly, x.astype("f")], ["a", "b", "c"]).verify()
