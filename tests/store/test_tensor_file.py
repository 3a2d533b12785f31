import numpy as np
import pytest
import safetensors.numpy

from crossbrain.core.checksums import Crc32
from crossbrain.core.models import read_model, write_model
from crossbrain.core.tensor_file import read_arrays, write_arrays

ARRAYS = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in ("?", "u1", "i2", ">i4", "i8", "f2", "f4", "f8")}
ARRAYS |= {"empty": np.empty((0, 3)), "scalar": np.array(2.5)}


def test_the_library_reads_the_same_arrays(tmp_path):
    arrays = ARRAYS | {"in pieces": np.random.default_rng(0).random((700, 401))}
    checksum = write_arrays(arrays, path := tmp_path / "arrays", Crc32())
    np.testing.assert_equal(safetensors.numpy.load_file(path), arrays)
    found = read_arrays(path, Crc32(), checksum)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array.astype(array.dtype.newbyteorder("<")), strict=True)


def test_any_changed_missing_or_added_byte_is_found(tmp_path):
    checksum = write_arrays(ARRAYS, path := tmp_path / "arrays", Crc32())
    whole, random = path.read_bytes(), np.random.default_rng(0)
    changed = [whole[:n] + bytes([whole[n] ^ 1 << random.integers(8)]) + whole[n + 1 :] for n in range(len(whole))]
    for number, content in enumerate([*changed, *(whole[:n] for n in range(0, len(whole), 7)), whole + b"\0"]):
        (path := tmp_path / str(number)).write_bytes(content)
        with pytest.raises((ValueError, LookupError, TypeError)):
            read_arrays(path, Crc32(), checksum)


def test_a_model_keeps_its_arrays_as_they_lay(tmp_path):
    values = np.arange(24.0).reshape(2, 3, 4)
    write_model(arrays := [values, values.T, values[:, ::2].T, values.transpose(1, 0, 2)], tmp_path)
    np.testing.assert_equal(found := read_model(tmp_path), arrays)
    assert [np.isfortran(array) for array in found] == [False, True, False, False]
