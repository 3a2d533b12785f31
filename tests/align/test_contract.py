"""What every aligner promises."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from align.subjects import GRID, WIDTH, agreement, assert_same_geometry, planted
from hypothesis import given, reject
from hypothesis import strategies as st
from sklearn.base import clone

import crossbrain as cb
from crossbrain import InputError, align
from crossbrain.core.scaling import zscore

OTHERS = {
    "svd": lambda: align.SVDHyperalignment(3),
    "deterministic srm": lambda: align.SharedResponseModel(3, probabilistic=False),
    "ha from anatomy": lambda: align.Hyperalignment(start="anatomy"),
    "polynomial kha": lambda: align.KernelHyperalignment("polynomial"),
    "sigmoid kha": lambda: align.KernelHyperalignment("sigmoid"),
    "piecewise srm": lambda: align.Local(align.SharedResponseModel(3), GRID, size=10),
    "piecewise ldha": lambda: align.Local(align.DiscriminantHyperalignment(), GRID, size=10),
    "piecewise ot": lambda: align.Local(align.OptimalTransport(), GRID, size=13),
    "piecewise weighted": lambda: align.Local(align.WeightedCCA(3), GRID, size=12),
    "searchlight gcca": lambda: align.Local(align.RidgeCCA(3), GRID, "searchlight", radius=4.5, spacing=3),
    "searchlight kha": lambda: align.Local(align.KernelHyperalignment(), GRID, "searchlight", radius=5, spacing=5),
    "piecewise dha": lambda: align.Local(align.DeepHyperalignment(3, stopping="never", max_steps=1), GRID, size=12),
    "searchlight cae": lambda: align.Local(
        align.ConvolutionalAutoencoder(stopping="never", max_steps=1), GRID, "searchlight", radius=7, spacing=7
    ),
    "dha with no skip": lambda: align.DeepHyperalignment(3, skip=False, stopping="never", max_steps=3),
    "weighted": lambda: align.WeightedCCA(3, level_rows=True, column_weights="signal", pooling=0.3),
    "anchored": lambda: align.AnchoredRidge(GRID, size=16, centre_rows=True, flatten=0.25),
}
CALIBRATION, HELD_OUT, LABELS = planted(common=0.6)


def build(name):
    return OTHERS[name]() if name in OTHERS else align.make_aligner(name, GRID)


@cache
def fitted(name):
    return build(name).fit(CALIBRATION, LABELS)


def changed(data, subject, change):
    """The data with a copy of one subject's rows, on which `change` has been called."""
    rows = data[subject].copy()
    change(rows)
    return data | {subject: rows}


def blank(where, value=np.nan):
    return lambda rows: rows.__setitem__(where, value)


@pytest.fixture(params=align.ALIGNERS | OTHERS)
def name(request):
    return request.param


def test_units_do_not_matter(name):
    def in_scanner_units(data):
        scaled = {"s0": data["s0"] * 50 + 10_000, "s1": data["s1"] * 1e-4, "s2": data["s2"] * 100}
        return scaled | {"s3": np.round(data["s3"] * 2000 + 10_000).astype(np.int16)}

    shared = build(name).fit(in_scanner_units(CALIBRATION), LABELS).transform(in_scanner_units(HELD_OUT))
    assert {rows.dtype for rows in shared.values()} == {np.dtype(np.float32)}
    assert_same_geometry(shared.values(), fitted(name).transform(HELD_OUT).values(), 0.02)


def test_float64_stays_float64_and_agrees(name):
    calibration, held_out, _ = planted(common=0.6, dtype=np.float64)
    aligner = build(name).fit(calibration, LABELS)
    shared = aligner.transform(held_out)
    assert shared["s0"].dtype == aligner.inverse_transform(shared)["s0"].dtype == np.float64
    assert_same_geometry(shared.values(), fitted(name).transform(HELD_OUT).values(), 0.02)


def test_dead_columns_are_left_out_and_never_shift(name):
    data = changed(changed(CALIBRATION, "s0", blank(np.s_[:, 0], 7.0)), "s1", blank(np.s_[5, [0, 3]]))
    aligner = build(name).fit(data, LABELS)
    assert aligner.left_out_ == {"s0": 1, "s1": 2, "s2": 0, "s3": 0}
    assert "3 constant or missing columns" in aligner.describe()
    shared = aligner.transform(HELD_OUT)
    assert agreement(shared) > agreement(fitted(name).transform(HELD_OUT)) - 0.1
    again = aligner.transform(changed(changed(HELD_OUT, "s0", blank(np.s_[:, 0], 99.0)), "s1", blank(np.s_[:, 3])))
    np.testing.assert_array_equal(np.vstack(list(again.values())), np.vstack(list(shared.values())))
    back = aligner.inverse_transform(shared)
    assert (back["s0"][:, 0] == 7).all()
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(back["s1"]).any(axis=0)), [0, 3])


def test_half_of_a_subject_outside_the_field_of_view(name):
    aligner = build(name).fit(changed(CALIBRATION, "s0", blank(np.s_[:, : WIDTH // 2])), LABELS)
    shared = aligner.transform(HELD_OUT)
    assert np.isfinite(list(shared.values())).all()
    del shared["s0"]
    assert agreement(shared) > agreement(fitted(name).transform(HELD_OUT)) - 0.15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (blank(..., 0), "s2: every column is zero"),
        (blank(...), "s2 has 0 rows with data"),
        (blank(np.s_[3, 5], np.inf), "s2: column 5 holds infinity"),
        (blank(..., CALIBRATION["s1"]), "s2 holds the same data as sub-s1"),
    ],
)
def test_unusable_subjects_are_refused(name, change, message):
    data = changed(CALIBRATION, "s2", change)
    with pytest.raises(InputError, match=message):
        build(name).fit(data, LABELS)
    with pytest.raises(InputError, match=message):
        fitted(name).with_subjects(data, LABELS)


def test_bad_rows_are_refused_at_transform(name):
    aligner = fitted(name)
    for rows, message in [
        (changed(HELD_OUT, "s1", blank(np.s_[2, 4])), "s1: column 4 holds NaN"),
        (changed(HELD_OUT, "s1", blank(np.s_[2, 4], -np.inf)), "s1: column 4 holds infinity"),
        ({"s1": HELD_OUT["s1"].T}, "looks transposed"),
        ({"s1": HELD_OUT["s1"][0]}, "samples × features"),
        ({"stranger": HELD_OUT["s1"]}, "no map for sub-stranger.*with_subjects"),
        (list(HELD_OUT.values()), "Give a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            aligner.transform(rows)
    with pytest.raises(InputError, match="the shared space has"):
        aligner.inverse_transform({"s1": np.ones((2, aligner.n_shared_ + 1))})
    with pytest.raises(InputError, match="not fitted"):
        build(name).transform(HELD_OUT)


def test_one_subject_and_transposed_subjects_are_refused(name):
    with pytest.raises(InputError, match="at least 2 subjects"):
        build(name).fit({"s0": CALIBRATION["s0"]}, LABELS)
    with pytest.raises(InputError, match="s1 has"):
        build(name).fit(CALIBRATION | {"s1": CALIBRATION["s1"].T}, LABELS)
    with pytest.raises(InputError, match="new has"):
        fitted(name).with_subjects({"new": CALIBRATION["s1"].T}, LABELS)


def test_subjects_go_by_name_and_rows_map_alone(name):
    shared = fitted(name).transform(HELD_OUT)
    reordered = build(name).fit(dict(reversed(CALIBRATION.items())), LABELS)
    some = reordered.transform({"s3": HELD_OUT["s3"][::-1], "s0": HELD_OUT["s0"][7:8]})
    assert list(some) == ["s3", "s0"]
    np.testing.assert_allclose(some["s3"], shared["s3"][::-1], atol=1e-4)
    np.testing.assert_allclose(some["s0"], shared["s0"][7:8], atol=1e-4)


def test_unequal_widths_are_aligned_or_refused(name):
    calibration, held_out, labels = planted(widths=(WIDTH, 17, 120, 30))
    aligner = build(name)
    if aligner.needs_common_columns:
        with pytest.raises(InputError, match=r"needs the same 24 columns.*s1 has 17"):
            aligner.fit(calibration, labels)
        return
    newcomer = {"s3": calibration.pop("s3")}
    aligner = aligner.fit(calibration, labels).with_subjects(newcomer, labels)
    shared = aligner.transform(held_out)
    assert agreement(shared) > 0.6
    assert {s: x.shape for s, x in aligner.inverse_transform(shared).items()} == {
        s: x.shape for s, x in held_out.items()
    }


def test_missing_rows_are_skipped(name):
    data = changed(changed(CALIBRATION, "s0", blank(np.s_[:20])), "s1", blank(np.s_[1::4]))
    aligner = build(name).fit(data, LABELS).with_subjects({"s2": changed(data, "s2", blank(np.s_[45:]))["s2"]}, LABELS)
    assert not any(aligner.left_out_.values())
    assert agreement(aligner.transform(HELD_OUT)) > agreement(fitted(name).transform(HELD_OUT)) - 0.1
    shared = aligner.transform(data)["s0"]
    assert np.isnan(shared[:20]).all() and np.isfinite(shared[20:]).all()
    assert np.isnan(aligner.inverse_transform({"s0": shared})["s0"][:20]).all()


def test_a_newcomer_leaves_the_template_alone(name):
    aligner = build(name).fit({s: CALIBRATION[s] for s in ("s0", "s1", "s2")}, LABELS)
    known = {s: HELD_OUT[s] for s in aligner.subjects_}
    before = aligner.transform(known)
    extended = aligner.with_subjects({"s3": CALIBRATION["s3"], "s0": -CALIBRATION["s3"]}, LABELS)
    assert aligner.subjects_ == ["s0", "s1", "s2"] and extended.subjects_ == ["s0", "s1", "s2", "s3"]
    np.testing.assert_array_equal(aligner.transform(known)["s0"], before["s0"])
    np.testing.assert_array_equal(extended.transform(known)["s1"], before["s1"])
    joined = before | extended.transform({"s3": HELD_OUT["s3"]})
    assert agreement(joined) > agreement(fitted(name).transform(HELD_OUT)) - 0.1

    namesake = aligner.with_subjects({"s0": CALIBRATION["s3"]}, LABELS)
    np.testing.assert_array_equal(namesake.transform({"s0": HELD_OUT["s3"]})["s0"], joined["s3"])


def test_one_persons_map_is_predicted_from_the_others(name):
    aligner = fitted(name)
    shared = aligner.transform(HELD_OUT)
    predicted = aligner.inverse_transform({"s0": np.mean([shared[s] for s in ("s1", "s2", "s3")], axis=0)})["s0"]
    floor = 0.45 if not aligner.needs_shared_stimulus else 0.7  # without paired rows, only the common part is known
    assert np.corrcoef(predicted.ravel(), HELD_OUT["s0"].ravel())[0, 1] > floor


def test_saving_keeps_predictions_and_the_template(name, tmp_path):
    strided = {s: np.asfortranarray(np.repeat(rows, 2, axis=1))[:, ::2] for s, rows in CALIBRATION.items()}
    aligner = build(name).fit(strided, LABELS)
    cb.save(aligner, tmp_path / "model")
    loaded = cb.load_model(tmp_path / "model")
    assert loaded.describe() == aligner.describe()
    results = []
    for model in (aligner, loaded):
        model = model.with_subjects({"new": CALIBRATION["s0"][:, ::-1]}, LABELS)
        shared = model.transform(HELD_OUT | {"new": HELD_OUT["s1"]})
        results.append([*shared.values(), *model.inverse_transform(shared).values()])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_named_columns_are_matched_or_refused(name):
    names = [f"region {i}" for i in range(WIDTH)]
    tables = {s: pd.DataFrame(rows, columns=names) for s, rows in CALIBRATION.items()}
    aligner = build(name).fit(tables | {"s2": tables["s2"][names[::-1]]}, LABELS)
    table = pd.DataFrame(HELD_OUT["s2"], columns=names)
    expected = fitted(name).transform(HELD_OUT)["s2"]
    assert_same_geometry([aligner.transform({"s2": table[sorted(names)]})["s2"]], [expected], 1e-3)
    with pytest.raises(InputError, match="other column names"):
        aligner.transform({"s2": table.rename(columns={"region 3": "elsewhere"})})


def test_the_callers_arrays_are_neither_changed_nor_kept(name):
    data = {s: (rows - rows.mean(axis=0)) / rows.std(axis=0) for s, rows in CALIBRATION.items()}
    original = copy.deepcopy(data)
    aligner = clone(build(name)).fit(data, LABELS)
    before = aligner.transform(data)
    for s, rows in data.items():
        np.testing.assert_array_equal(rows, original[s])
        rows[:] = 0
    np.testing.assert_array_equal(aligner.transform(original)["s1"], before["s1"])
    assert before["s1"].any()


def test_noise_stays_unmatched(name):
    rng = np.random.default_rng(1)
    calibration, held_out = ({s: rng.standard_normal((n, WIDTH), dtype="f") for s in CALIBRATION} for n in (60, 400))
    assert abs(agreement(build(name).fit(calibration, LABELS).transform(held_out))) < 0.08


@pytest.mark.parametrize("name", align.ALIGNERS)
@pytest.mark.parametrize(("n_rows", "width"), [(2, 3), (3, 40), (9, 3), (12, 40)])
def test_tiny_studies(name, n_rows, width):
    calibration, held_out, _ = planted(n_rows, (width, width), k=2)
    aligner = align.make_aligner(name, np.arange(3.0 * width).reshape(-1, 3)).fit(calibration, np.arange(n_rows) % 2)
    shared = aligner.transform(held_out)
    assert shared["s0"].any()
    assert np.isfinite(list(shared.values())).all()
    assert np.isfinite(list(aligner.inverse_transform(shared).values())).all()


@pytest.mark.parametrize("name", [name for name in align.ALIGNERS if "n_components" in build(name).get_params()])
def test_too_many_components_are_refused_with_the_limit(name):
    with pytest.raises(InputError, match="24 columns can give at most 24"):
        build(name).set_params(n_components=25).fit(CALIBRATION, LABELS)
    with pytest.raises(InputError, match="10 centred rows can give at most 9"):
        build(name).set_params(n_components=10).fit({s: rows[:10] for s, rows in CALIBRATION.items()}, LABELS[:10])


@given(st.sampled_from([*align.ALIGNERS, "auto", "auto", "weighted", "anchored"]), st.integers(0, 10_000))
def test_ragged_studies_give_finite_rows_or_a_refusal(name, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_subjects, noise = rng.integers(4, 40), rng.integers(2, 5), rng.choice([0, 0.1, 3])
    data, held_out, _ = planted(n_rows, (WIDTH,) * n_subjects, rng.integers(1, 5), noise, 0.9 * rng.random(), seed)
    for rows in data.values():
        rows[:, rng.random(WIDTH) < rng.choice([0, 0.3, 0.9])] = rng.choice([np.nan, 1])
        rows[rng.random(n_rows) < rng.choice([0, 0.2, 0.6])] = np.nan
    labels = rng.choice(np.array(["a", "b", "c", None]), n_rows)
    try:
        aligner = build(name).fit(data, labels).with_subjects({"new": data["s0"]}, labels)
    except InputError:
        reject()
    shared = aligner.transform(held_out | {"new": held_out["s0"]})
    assert np.abs(list(shared.values())).max() < 1e6
    assert np.isfinite(aligner.inverse_transform(shared)["s0"][:, aligner.scales_["s0"].live]).all()


def test_a_method_cannot_write_into_the_callers_rows():
    class Doubling(align.Anatomical):
        def apply_map(self, subject_map, template, rows):
            rows *= 2
            return rows

    data = dict(enumerate(zscore(x) for x in np.random.default_rng(0).standard_normal((2, 20, 3))))
    before = data[0].copy()
    with pytest.raises(ValueError, match="read-only"):
        Doubling().fit(data).transform(data)
    np.testing.assert_array_equal(data[0], before)
