"""Batched kernels on the array API: the same lines run on NumPy arrays and on PyTorch tensors."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_torch_array

from crossbrain.core.devices import check_device, find_device

Array: TypeAlias = Any

_always_torch: ContextVar[bool] = ContextVar("always_torch", default=False)


@contextmanager
def on_torch() -> Iterator[None]:
    """Within it, `on_device` gives PyTorch tensors on the processor too. This tests the kernels that a GPU runs."""
    token = _always_torch.set(True)
    try:
        yield
    finally:
        _always_torch.reset(token)


@cache
def has_gpu() -> bool:
    """Whether PyTorch finds a GPU. It takes seconds to import, so it is asked only where the driver is installed."""
    for driver in ("libcuda.so.1", "nvcuda.dll", "libamdhip64.so"):
        try:
            ctypes.CDLL(driver)
        except OSError:
            continue
        return find_device("auto").type == "cuda"
    return False


def uses_torch(name: str) -> bool:
    """Whether kernels for the device `name` run on PyTorch tensors."""
    if name not in ("auto", "cpu"):
        check_device(name)
        return True
    return _always_torch.get() or (name == "auto" and has_gpu())


def on_device(array: Array, name: str = "auto") -> Array:
    """`array` where the kernels for the device `name` run: in NumPy on the processor, and as a tensor on a GPU."""
    if not uses_torch(name):
        return to_numpy(array)
    import torch

    if not is_torch_array(array):
        array = np.asarray(array)
        if not array.flags.writeable or min(array.strides, default=0) < 0:  # tensors can be neither
            array = array.copy()
    return torch.as_tensor(array, device=find_device(name))


def require_device(name: str) -> None:
    """Refuse a device that is not there, before any work is done."""
    on_device(np.zeros(1), name)


def beside(array: Array, other: Array) -> Array:
    """`array`, with its own dtype, in the library and on the device of `other`."""
    if not is_torch_array(other):
        return to_numpy(array)
    with on_torch():
        return on_device(array, str(other.device))


def to_numpy(array: Array) -> np.ndarray:
    return array.detach().cpu().numpy() if is_torch_array(array) else np.asarray(array)


def namespace(array: Array) -> Any:
    """The array API of `array`. NumPy's own, where the wrappers around it would cost more than a small kernel."""
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def like(values: Array, model: Array) -> Array:
    """`values` with the type of `model`, and on its device."""
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def psd_eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues (ascending) and eigenvectors of each positive semi-definite matrix in a (..., n, n) batch."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(matrix)
    return xp.where(values > 0, values, 0.0), vectors  # float32 rounding leaves small negative eigenvalues


def matrix_function(matrix: Array, function: Callable[[Array], Array]) -> Array:
    """`function` applied to the eigenvalues of each positive semi-definite matrix in a (..., n, n) batch."""
    values, vectors = psd_eigh(matrix)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def identity_like(matrix: Array) -> Array:
    return namespace(matrix).eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def mean_eigenvalue(matrix: Array) -> Array:
    """Trace / n of each matrix in a (..., n, n) batch, shaped (..., 1, 1)."""
    return namespace(matrix).linalg.trace(matrix)[..., None, None] / matrix.shape[-1]
