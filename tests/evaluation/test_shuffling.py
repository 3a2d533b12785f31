from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import simulated

import crossbrain as cb
from crossbrain.evaluation.permutation import shuffled
from crossbrain.evaluation.setup import prepare


def dealt(arguments, decoder=None, cv=2, study=None, **options):
    """The samples, with the true class as `y` and 40 rearrangements as columns 0 to 39; and the shuffling."""
    setup = prepare(decoder or cb.Decoder(), study or cb.Dataset.from_arrays(**arguments), cv, **options)
    used, shuffling = shuffled(setup)
    table, runs = pd.DataFrame(setup.design().facts), setup.labelled_runs
    y, *drawn = shuffling.labellings(40)[:, shuffling.slot]
    assert [shuffling.classes[code] for code in y] == table["label"].tolist()
    table = table.assign(y=y, unit=shuffling.unit, subject=[runs[i].subject for i in table["source"]])
    table = pd.concat([table, pd.DataFrame(np.transpose(drawn))], axis=1)
    assert (table.groupby("unit")[DRAWS].nunique() == 1).all(axis=None)
    return table, shuffling, used


DRAWS = list(range(40))


def keeps_counts_within(table, column):
    units = table.drop_duplicates("unit")
    truth = units.groupby(column)["y"].apply(sorted).tolist()
    return all(units.groupby(column)[draw].apply(sorted).tolist() == truth for draw in DRAWS[:8])


@pytest.mark.parametrize(
    "decoder", [cb.Decoder(samples=kind) for kind in ("scans", "blocks", "epochs", "betas")] + [cb.Decoder(4)]
)
def test_whole_blocks_trade_labels_within_their_run(decoder):
    table, shuffling, _ = dealt(simulated.with_events(n_subjects=2), decoder)
    assert table.groupby("source")["unit"].nunique().tolist() == [6] * 4
    assert keeps_counts_within(table, "source")
    assert shuffling.moves.all() and (table[DRAWS].nunique(axis=1) == 3).all()


def test_whole_runs_trade_labels_within_their_subject_and_are_cut_to_one_length():
    table, shuffling, _ = dealt(simulated.coupled(lengths=(40, 80, 120)), cb.Decoder(20))
    assert table["unit"].nunique() == 18
    assert keeps_counts_within(table, "subject") and not keeps_counts_within(table, "source")
    assert (shuffling.comparable == (table["stop"] <= 40)).all()
    assert np.exp(shuffling.log_arrangements) == pytest.approx(6**6 / 6)


def test_rows_with_labels_of_their_own_move_alone():
    table, _, _ = dealt(simulated.patterned(shares=(0.8, 0.2)))
    assert table["unit"].is_unique and keeps_counts_within(table, "source")


def test_runs_that_share_a_schedule_are_shuffled_in_step_even_if_a_block_is_censored():
    arguments = simulated.with_events(labels="aaabbbccc", n_subjects=3)
    arguments["events"] = arguments["events"][0]
    arguments["arrays"][0][16:28] = np.nan
    table, shuffling, _ = dealt(arguments, cb.Decoder(4))
    assert table.groupby("source")["unit"].nunique().tolist() == [8] + [9] * 5
    assert (table.groupby("start")[DRAWS].nunique() == 1).all(axis=None)
    assert not shuffling.fixed_schedule


def test_a_shared_schedule_of_few_blocks_is_shuffled_run_by_run_and_says_so():
    arguments = simulated.with_events(labels="abab")
    table, shuffling, _ = dealt(arguments | {"events": arguments["events"][0]})
    assert table.groupby("start")[0].nunique().max() == 2
    assert "place in the run" in shuffling.describe()


def patients(n_subjects):
    arguments = simulated.coupled(n_subjects=n_subjects, lengths=(40, 40))
    return arguments | {"labels": np.repeat(np.arange(n_subjects) % 2, 2)}


def test_labels_of_subjects_move_with_whole_groups_and_within_folds():
    groups = {f"{i + 1:02}": f"{i % 2} {i // 4}" for i in range(24)}
    table, _, used = dealt(patients(24), cb.Decoder(20), groups=groups)
    assert table.groupby(table["subject"].map(groups))["unit"].nunique().tolist() == [1] * 12
    fold = {run.subject: split.name for split in used.splits for run in split.scored}
    assert len(used.splits) == 2 and keeps_counts_within(table.assign(fold=table["subject"].map(fold)), "fold")


def test_twins_with_different_labels_trade_them_with_each_other():
    groups = {f"{i + 1:02}": i // 2 for i in range(16)}
    table, _, _ = dealt(patients(16), cb.Decoder(20), groups=groups)
    assert table["unit"].nunique() == 16
    assert keeps_counts_within(table.assign(pair=table["subject"].map(groups)), "pair")


def test_few_subjects_are_held_out_one_at_a_time_and_too_few_are_reported():
    _, shuffling, used = dealt(patients(6), cb.Decoder(20), cv=3)
    assert len(used.splits) == 6
    assert "only 10 distinct arrangements" in shuffling.describe()


def test_a_label_of_a_session_moves_with_all_its_runs():
    study = simulated.study(n_subjects=8, lengths=(40, 40), repeats=2)
    study = study.with_runs(replace(run, entities={**run.entities, "session": run.label}) for run in study.runs)
    table, _, _ = dealt(None, cb.Decoder(20), study=study)
    assert table.groupby("unit")["source"].nunique().tolist() == [2] * 16


def test_runs_that_are_never_scored_keep_their_labels():
    arguments = simulated.with_events() | {"tasks": ["learn", "probe"] * 6}
    table, shuffling, _ = dealt(arguments, calibrate={"task": "learn"})
    assert (shuffling.moves == (table["source"] % 2 == 1)).all()


def test_more_permutations_begin_with_the_same_ones():
    shuffling = dealt(simulated.with_events(n_subjects=2))[1]
    assert (shuffling.labellings(9, seed=3)[:5] == shuffling.labellings(4, seed=3)).all()
    assert (shuffling.labellings(4, seed=3) != shuffling.labellings(4, seed=4)).any()
