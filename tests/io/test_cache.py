import os
from types import SimpleNamespace

import numpy as np
import pytest
from study_files import nifti, noise, table

import crossbrain as cb
from crossbrain.io import cache
from crossbrain.io.cache import Cache
from crossbrain.io.reduction import Reduction


@pytest.fixture
def reductions(monkeypatch, tmp_path):
    """Counts the runs that are really read, with an empty cache."""
    calls, apply = [], Reduction.apply
    monkeypatch.setenv("CROSSBRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Reduction, "apply", lambda self, source: calls.append(source) or apply(self, source))
    table(tmp_path / "runs.tsv", {"subject": ["01"], "path": ["run.nii.gz"]})
    nifti(tmp_path / "run.nii.gz", noise(9))
    return calls


def read(folder, **options):
    return cb.load(folder, confounds="none", **options).runs[0].data


def test_content_and_settings_are_the_key(tmp_path, reductions):
    for _ in range(2):
        np.testing.assert_array_equal(read(tmp_path), noise(9))
    assert len(reductions) == 1
    before = (tmp_path / "run.nii.gz").stat()
    os.utime(nifti(tmp_path / "run.nii.gz", -noise(9)), ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(read(tmp_path), -noise(9))
    for voxel in (0, 1):
        mask = nifti(tmp_path / "mask.nii", (np.arange(24) == voxel).astype(np.uint8))
        np.testing.assert_array_equal(read(tmp_path, mask=mask), -noise(9)[:, [voxel]])
    assert not np.allclose(read(tmp_path, smooth=6), -noise(9))


def test_a_file_is_hashed_again_only_if_it_may_have_changed(tmp_path, reductions, monkeypatch):
    hashed, checksum = [], cache.file_checksum
    monkeypatch.setattr(cache, "file_checksum", lambda path: hashed.append(path) or checksum(path))
    before = (tmp_path / "run.nii.gz").stat()
    for age, due in ((0, 2), (4, 3)):  # a file that was just written could change again within its clock's tick
        monkeypatch.setattr(cache, "time", SimpleNamespace(time_ns=lambda age=age: before.st_ctime_ns + age * 10**9))
        read(tmp_path), read(tmp_path)
        assert (len(hashed), len(reductions)) == (due, 1)
    (note,) = (tmp_path / "cache/runs").glob("*.source")
    note.write_text("cut short")
    np.testing.assert_array_equal(read(tmp_path), noise(9))
    os.utime(nifti(tmp_path / "run.nii.gz", -noise(9)), ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(read(tmp_path), -noise(9))
    assert (len(hashed), len(reductions)) == (5, 2)


def test_a_damaged_entry_is_made_again(tmp_path, reductions):
    read(tmp_path)
    (entry,) = (tmp_path / "cache/runs").glob("*.npz")
    content = bytearray(entry.read_bytes())
    content[400] ^= 1
    entry.write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path), noise(9))
    assert len(reductions) == 2


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_the_cache_is_private_or_unused(tmp_path, reductions):
    read(tmp_path)
    folder = tmp_path / "cache/runs"
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    folder.chmod(0o777)
    read(tmp_path)
    assert len(reductions) == 2


def test_the_cache_is_bounded_and_drops_only_its_own(tmp_path):
    cache, source = Cache(tmp_path / "cache", limit=10_000), table(tmp_path / "source", {"a": [1]})
    cache.folder.mkdir(0o700)
    (cache.folder / "notes.txt").touch()
    for key in "abcde":
        cache.fetch([source], key, lambda: np.zeros(500))
    assert len(list(cache.folder.glob("*.npz"))) == 2 and (cache.folder / "notes.txt").exists()
