"""Python will not convert a number of over 4,300 digits."""

import numpy as np
import pytest

import crossbrain as cb
from crossbrain.app.cli import main
from crossbrain.core.names import natural_sorted
from crossbrain.io.atlas_names import read_names

LONG = "9" * 5000


def manifest(folder, subject="1", censored="3"):
    np.save(folder / "run.npy", np.zeros((9, 2)))
    (folder / "runs.tsv").write_text(f"subject\tpath\tcensored\n{subject}\trun.npy\t{censored}\n")
    return folder


def test_in_tables(tmp_path):
    assert natural_sorted([f"a{LONG}", "b", "a10", "a009", "a"]) == ["a", "a009", "a10", f"a{LONG}", "b"]
    assert list(cb.load(manifest(tmp_path, subject=LONG)).subjects) == [LONG]
    with pytest.raises(cb.InputError, match="censored must list scans"):
        cb.load(manifest(tmp_path, censored=LONG))
    (tmp_path / "names.tsv").write_text(f"index\tname\n1\tV1\n{LONG}\tV2\n")
    assert read_names(tmp_path / "names.tsv", [1]) == {1: "V1"}


@pytest.mark.parametrize("flag", ["--window", "--folds", "--parcels"])
def test_in_flags(tmp_path, capsys, flag):
    with pytest.raises(SystemExit, match="2"):
        main(["decode", str(manifest(tmp_path)), flag, LONG])
    assert f"{flag[2:]} holds a number of over 100 digits" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["step = {}", "step = 0x{}", 'training_subjects = [2, "{}"]'])
def test_in_an_analysis(tmp_path, line):
    (manifest(tmp_path) / "a.toml").write_text(f'study = "runs.tsv"\n{line.format(LONG)}')
    with pytest.raises(cb.InputError, match="holds a number of"):
        cb.run(tmp_path / "a.toml")
