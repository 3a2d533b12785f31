import numpy as np
import pytest
from align.subjects import GRID, agreement, matched, planted

from crossbrain import InputError, align
from crossbrain.align import auto, race, validation
from crossbrain.align.calibration import calibration
from crossbrain.align.locality import has_local_structure
from crossbrain.core.scaling import zscore


def chosen(aligner):
    return [type(member.aligner) for member in aligner.template_.members]


def group_of(data, labels=None):
    return list(calibration(data, labels).values())


def first_fold(data, labels=None):
    return next(validation.make_folds(group_of(data, labels)))


@pytest.mark.parametrize("seed", range(5))
def test_noise_falls_back_to_anatomy(seed):
    rng = np.random.default_rng(seed)
    aligner = align.AutoAlign(GRID).fit({s: rng.standard_normal((40, 24)) for s in "abcd"}, np.arange(40) % 4)
    assert chosen(aligner) == [align.Anatomical]
    assert "nothing clearly beat it" in aligner.describe()


def test_perfect_anatomy_is_not_spoilt_by_a_short_calibration():
    calibration, held_out, _ = planted(12, (80,) * 6, k=30, noise=1.5, common=1)
    anatomical = matched(align.Anatomical().fit(calibration).transform(held_out))
    assert matched(align.RidgeCCA().fit(calibration).transform(held_out)) < anatomical - 0.2
    assert matched(align.AutoAlign().fit(calibration).transform(held_out)) > anatomical - 0.03


@pytest.mark.parametrize("effort", ["quick", "thorough"])
def test_function_wins_where_columns_are_not_common(effort):
    calibration, held_out, _ = planted(120, (40,) * 5, k=6, noise=1.5)
    aligner = align.AutoAlign(effort=effort).fit(calibration)
    assert chosen(aligner) == [align.WeightedCCA]
    best = max(matched(align.RidgeCCA(k).fit(calibration).transform(held_out)) for k in (3, 6, 12, 24))
    assert matched(aligner.transform(held_out)) > best - 0.05


def test_a_blend_beats_both_of_its_members(tmp_path):
    import crossbrain as cb

    own, common = planted(80, (60,) * 6, k=3, noise=1), planted(80, (300,) * 6, k=200, noise=4, common=1, seed=1)
    calibration, held_out = ({s: np.hstack([a[s], b[s]]) for s in a} for a, b in zip(own[:2], common[:2], strict=True))
    aligner = align.AutoAlign().fit(calibration)
    assert len(chosen(aligner)) == 2 and "a blend of" in aligner.describe()
    cb.save(aligner, tmp_path / "model")
    shared = cb.load_model(tmp_path / "model").transform(held_out)
    border = aligner.template_.members[0].width
    assert matched(shared) > max(
        matched({s: x[:, part] for s, x in shared.items()}) for part in np.s_[:border, border:]
    )
    assert aligner.inverse_transform(shared)["s0"].shape == held_out["s0"].shape


def test_recurring_labels_are_used_and_bind_a_newcomer():
    rng, labels = np.random.default_rng(0), np.tile(list("abcd"), 8)
    codes = np.unique(labels, return_inverse=True)[1]
    data = {
        s: 0.3 * rng.standard_normal((4, 200 + i))[codes] + rng.standard_normal((32, 200 + i))
        for i, s in enumerate("uvwx")
    }
    aligner = align.AutoAlign().fit(data, labels)
    assert "one response for each label" in aligner.describe()
    newcomer = {"y": data["u"][:, :150]}
    with_labels, without = (aligner.with_subjects(newcomer, given).transform(newcomer)["y"] for given in (labels, None))
    np.testing.assert_array_equal(with_labels, without)


def test_equal_widths_may_be_declared_a_coincidence():
    calibration, _, _ = planted(12, (80,) * 4, k=30, common=1)
    newcomer = {"new": calibration["s0"][:, :50]}
    with pytest.raises(InputError, match="needs the same 80 columns"):
        align.AutoAlign().fit(calibration).with_subjects(newcomer)
    assert "new" in align.AutoAlign(common_columns=False).fit(calibration).with_subjects(newcomer).subjects_


@pytest.mark.parametrize("coordinates", [None, np.argwhere(np.ones((25, 10, 10)))], ids=["no coordinates", "grid"])
def test_a_large_study_is_validated_on_a_sample(coordinates, monkeypatch):
    monkeypatch.setitem(auto.EFFORTS, "quick", auto._Effort(10, 3, 2_000, 1, 0.01))
    calibration, held_out, _ = planted(16, (2500,) * 4, k=20, noise=3, common=0.9)
    aligner = align.AutoAlign(coordinates).fit(calibration)
    assert aligner.subjects_ == list(calibration)
    assert matched(aligner.transform(held_out)) > 0.9


def test_held_out_rows_take_no_part_in_a_fold():
    data = planted()[0]
    fold = first_fold(data)
    data["s0"][15:30] = 100 * np.random.default_rng(0).standard_normal((15, 24))
    other = first_fold(data)
    np.testing.assert_allclose(other.fitted[0].values, fold.fitted[0].values, atol=1e-4)
    assert not np.allclose(other.held_out[0].values, fold.held_out[0].values)


LINE = np.arange(90.0)[:, None] * [3, 0, 0]
REHEARSED = [
    align.WeightedCCA(4),
    align.WeightedCCA(2),
    align.WeightedCCA(4, 1.5, level_rows=True, pooling=0.3),
    align.WeightedCCA(4, 1.5, True, "noise", 0.3),
    align.WeightedCCA(3, 1.5, True, "signal", 0.3),
    align.WeightedCCA(3, column_weights="signal", by_class=True),
    align.WeightedCCA(4, 5.0),
    align.AnchoredRidge(LINE, penalty=None),
    align.AnchoredRidge(LINE, 16, 0.5),
    align.AnchoredRidge(LINE, 16, 0.5, 0.15),
    align.AnchoredRidge(LINE, 16, 0.5, 0.15, True),
    align.AnchoredRidge(LINE, 16, 0.5, 0.15, True, 0.25),
    align.AnchoredRidge(LINE, 16, 5.0, 0.0, True, 0.25),
    align.AnchoredRidge(LINE, 60, 5.0, 1.0, True, 0.25),
    align.AnchoredRidge(LINE, 90, 5.0, 1.0, True, 0.5),
]


@pytest.mark.parametrize("n_rows", [40, 160])
def test_trials_that_share_work_equal_separate_fits(n_rows):
    data, _, labels = planted(n_rows, (90,) * 4, k=6, noise=1, common=0.5, dtype=np.float64)
    data["s1"][[2, n_rows // 3]], data["s2"][:, 7] = np.nan, 0
    fold = first_fold(data, labels)
    for aligner in REHEARSED:
        template, maps = aligner.solve(fold.fitted)
        expected = [aligner.apply_map(m, template, held.values) for m, held in zip(maps, fold.held_out, strict=True)]
        np.testing.assert_allclose(fold.mapped(aligner), expected, atol=1e-6, err_msg=repr(aligner))


@pytest.mark.parametrize("noise", [0.3, 3, 100])
def test_evidence_is_that_of_the_best_softmax_of_cosines(noise):
    data = planted(44, noise=noise, common=0.5)[0]
    data["s0"][13] = np.nan
    fold = first_fold(data)
    rows, lines = np.stack([held.values for held in fold.held_out]), []
    for subject, row in np.argwhere(fold.scored):
        others = np.delete(rows, subject, axis=0).sum(axis=0)
        cosines = others @ rows[subject, row] / np.linalg.norm(others, axis=1) / np.linalg.norm(rows[subject, row])
        lines.append((cosines - cosines[row])[row % 3 :: 3].astype(float))
    best = max(np.mean([-np.log(np.exp(s * line).mean()) for line in lines]) for s in np.geomspace(1e-3, 300, 150))
    found = validation.evidence([validation.held_out_similarities(align.Anatomical(), [fold], 4)])
    assert found.mean() == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize(("tolerance", "n_folds"), [(0.01, 1), (0, 4)])
def test_a_clear_race_ends_after_one_fold_unless_it_is_thorough(tolerance, n_folds):
    course = race.Race(validation.make_folds(group_of(planted(200, noise=1)[0])), tolerance)
    plain, functional = (race.Trial(aligner, course) for aligner in (align.Anatomical(), align.WeightedCCA(3)))
    assert course.lead(functional, plain, 2) > 0.5 and course.lead(plain, functional) == 0
    assert len(course.folds) == n_folds


@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_without_signal_does_not_decide(seed):
    data, held_out, _ = planted(160, (40,) * 6, k=6, noise=1, seed=seed)
    for rows, blank in zip(data.values(), np.random.default_rng(seed).standard_normal((6, 40, 40)), strict=True):
        rows[40:80] = blank
    found, told = (matched(aligner.fit(data).transform(held_out)) for aligner in (align.AutoAlign(), align.RidgeCCA(6)))
    assert found > told - 0.08


def locally_mixed(n_rows, seed=0):
    """Every three columns in a line have two sources of their own, which each subject mixes in its own way."""
    rng = np.random.default_rng(seed)
    sources = rng.standard_normal((n_rows + 100, 80, 2))
    mixed = {s: np.einsum("tpk,pkv->tpv", sources, rng.standard_normal((80, 2, 3))) for s in "abcde"}
    rows = {s: (x + 2.5 * rng.standard_normal(x.shape)).reshape(len(x), -1).astype("f") for s, x in mixed.items()}
    places = np.arange(240.0)[:, None] * [3, 0, 0]
    return {s: x[:n_rows] for s, x in rows.items()}, {s: x[n_rows:] for s, x in rows.items()}, places


def test_local_structure_is_found_and_used_where_anatomy_is_of_no_use():
    data, held_out, places = locally_mixed(300)
    assert has_local_structure(group_of(data), places)
    assert not has_local_structure(group_of(data), np.random.default_rng(0).permutation(places))
    local, blind = (align.AutoAlign(given).fit(data) for given in (places, None))
    assert "corrected by ridge regression" in local.describe()
    assert matched(local.transform(held_out)) > matched(blind.transform(held_out)) + 0.05


def test_the_default_correction_does_not_spoil_anatomy_with_as_many_rows_as_columns():
    data, held_out, _ = planted(90, (90,) * 4, k=10, noise=2.5, common=0.6)
    newcomer = {"s3": data.pop("s3")}
    plain, corrected, overfitted = (
        matched(aligner.fit(data).with_subjects(newcomer).transform(held_out))
        for aligner in (align.Anatomical(), align.AnchoredRidge(), align.AnchoredRidge(penalty=0.2))
    )
    assert corrected > plain - 0.03 > overfitted


def test_column_weights_find_the_few_columns_with_signal():
    calibration, held_out, _ = planted(100, (30,) * 5, noise=1)
    rng = np.random.default_rng(1)
    for data in (calibration, held_out):
        data |= {s: np.hstack([x, rng.standard_normal((len(x), 600), dtype="f")]) for s, x in data.items()}
    equal, weighted = (align.WeightedCCA(3, column_weights=kind).fit(calibration) for kind in ("equal", "signal"))
    assert agreement(weighted.transform(held_out)) > agreement(equal.transform(held_out)) + 0.05


def read_runs(shared, study, subjects):
    folders = sorted((shared / "data" / study).glob("sub-*"))[:subjects]
    return {
        folder.name: [zscore(np.load(path).astype("f")) for path in sorted(folder.glob("*.npy"))] for folder in folders
    }


@pytest.mark.parametrize(("study", "width", "gain"), [("sherlock", 9, 0.15), ("mdtb", 1, 0.05)])
def test_real_newcomers_are_matched_better_than_by_anatomy(shared, study, width, gain):
    runs = read_runs(shared, study, 9)
    columns = np.s_[:2000]
    places = np.genfromtxt(shared / "data" / study / "columns.tsv", names=True, delimiter="\t")
    places = np.column_stack([places[axis][columns] for axis in "xyz"])
    first, second = ({s: x[run][:500, columns] for s, x in runs.items()} for run in (0, 1))
    known, new = list(runs)[:6], list(runs)[6:]
    scores = []
    for aligner in (align.Anatomical(), align.AutoAlign(places)):
        mapped = aligner.fit({s: first[s] for s in known}).with_subjects({s: first[s] for s in new}).transform(second)
        found = align.segment_matching({s: mapped[s] for s in new}, width, {s: mapped[s] for s in known})
        scores.append(np.mean(list(found.values())))
    assert scores[1] > scores[0] + gain
