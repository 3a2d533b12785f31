"""Files that an earlier release wrote still open, and give what they gave."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crossbrain as cb
from crossbrain.app.cli import main

STORED = Path(__file__).parent / "stored"
FIRST = STORED / "version-1"  # only models have a later one
MODELS = [model.parent for model in sorted(STORED.glob("*/*s/*/model.json"))]
MODELS = [model for model in MODELS if (model.parent / "expected.json").exists()]
OPENERS = {
    "encoder": cb.load_model,
    "tested": cb.load_result,
    "grid": cb.load_grid,
    "map": cb.load_maps,
    "aligners/study": cb.load,
}


def in_each_version(*kinds):
    folders = [folder for kind in kinds for folder in sorted(STORED.glob(f"*/{kind}"))]
    return pytest.mark.parametrize("folder", folders, ids=lambda path: "-".join(path.parts[-2:]))


@in_each_version("templates", "aligned")
def test_a_stored_model_predicts_a_stored_study(folder, tmp_path):
    options = ["--calibrate", "task=film"] * (folder.name == "aligned")
    main(["predict", str(folder / "model"), str(folder / "study"), "--out", str(tmp_path / "p"), *options])
    found, expected = (pd.read_csv(path, sep="\t") for path in (tmp_path / "p", folder / "expected.tsv"))
    pd.testing.assert_frame_equal(found, expected, atol=1e-3)


@in_each_version("result")
def test_a_stored_result_opens_whole(folder):
    result, summary = cb.load_result(folder), json.loads((folder / "results.json").read_bytes())
    assert result.confusion.to_numpy().tolist() == summary["confusion"]
    assert (result.balanced_accuracy, result.auc) == pytest.approx((summary["balanced_accuracy"], summary["auc"]))


@pytest.mark.parametrize("model", MODELS, ids=lambda path: "-".join(path.parts[-3:]))
def test_each_stored_classifier_and_aligner_predicts_a_newcomer(model):
    decoder, newcomer = cb.load_model(model), cb.load(model.parent / "study")
    if decoder.aligner_ is not None:
        runs = {"task": "emotion", "run": 1} if model.name == "ldha" else {"task": "movie"}
        decoder = decoder.calibrate(newcomer.select(**runs))
    expected = json.loads((model.parent / "expected.json").read_bytes())[model.name]
    # A deep aligner trains a network for the newcomer, with PyTorch's random numbers.
    tolerance = 0.2 if model.name in ("dha", "cae") else 1e-3
    np.testing.assert_allclose(decoder.predict(newcomer).filter(regex="^p_").iloc[:, 0], expected, atol=tolerance)
    assert decoder.describe()


@in_each_version("encoder")
def test_a_stored_encoder_gives_its_codes(folder):
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(cb.load_model(folder).transform(expected["windows"]), expected["codes"], atol=1e-4)


def test_the_other_kinds_open_whole():
    def summary(kind):
        return json.loads((FIRST / kind / "results.json").read_bytes())

    def table(name):
        return pd.read_csv(FIRST / name, sep="\t")

    _, tested, grid, maps, study = (open_(FIRST / kind) for kind, open_ in OPENERS.items())
    assert (tested.p_value, tested.null_scores.tolist()) == (
        summary("tested")["p_value"],
        summary("tested")["permutation"]["null"],
    )
    np.testing.assert_allclose(
        tested.saliency.connections["value"], table("tested/saliency/connections.tsv")["value"], rtol=1e-6
    )
    np.testing.assert_allclose(grid.cells["balanced_accuracy"], table("grid/cells.tsv")["balanced_accuracy"])
    assert grid.best == summary("grid")["best"]
    pd.testing.assert_frame_equal(maps.table(), table("map/map.tsv"), check_dtype=False)
    assert maps.to_image().shape == study.runs[0].space.to_image(maps.values).shape == (4, 3, 2)
    assert study.runs[0].motion().shape == (len(study.runs[0].data), 6)


def newer(data):
    return json.dumps(json.loads(data) | {"format_version": 99}).encode()


def cut_short(data):
    return data[: len(data) // 2]


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def without_last_line(data):
    return b"".join(data.splitlines(keepends=True)[:-1])


def one_number_changed(data):
    changed, count = re.subn(rb'("(?:span|n_folds)": )\d+', rb"\g<1>7", data, count=1)
    assert count
    return changed


DESCRIPTIONS = ["encoder/model.json", "tested/results.json", "tested/saliency/saliency.json", "grid/results.json"]
DESCRIPTIONS += ["grid/cells/2/results.json", "map/results.json", "aligners/study/runs.json"]
ARRAYS = ["encoder/arrays.safetensors", "tested/saliency/saliency.safetensors", "map/maps.safetensors"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        *((name, newer, "Upgrade crossbrain") for name in DESCRIPTIONS),
        *((name, cut_short, "damaged|not valid JSON") for name in (*DESCRIPTIONS, *ARRAYS)),
        *((name, lambda _: b'{"format_version": null}', "damaged") for name in DESCRIPTIONS),
        *((name, flipped, "checksum") for name in ARRAYS),
        ("encoder/model.json", one_number_changed, "checksum"),
        ("tested/saliency/saliency.json", one_number_changed, "checksum"),
        ("tested/predictions.tsv", without_last_line, "damaged"),
        ("aligners/study/sub-01/task-emotion_run-1_columns.geometry.npz", cut_short, "damaged"),
    ],
)
def test_damaged_and_newer_files_are_refused(name, damage, message, tmp_path):
    kind = next(kind for kind in OPENERS if name.startswith(kind))
    shutil.copytree(FIRST / kind, tmp_path / kind)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(cb.InputError, match=message):
        OPENERS[kind](tmp_path / kind)


def test_a_stored_name_picks_no_function_but_an_activation(tmp_path):
    folder = shutil.copytree(FIRST / "aligners" / "dha", tmp_path / "dha")
    description = json.loads((folder / "model.json").read_text().replace('"gelu"', '"softplus"'))
    del description["model_sha256"]
    (folder / "model.json").write_text(json.dumps(description))
    with pytest.raises(cb.InputError, match="Unknown activation"):
        cb.load_model(folder).calibrate(cb.load(FIRST / "aligners" / "study", task="movie"))
