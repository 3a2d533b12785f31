"""Where networks run, and at what precision. PyTorch is imported only when a function here needs it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from crossbrain.core.errors import InputError, unknown

PRECISIONS = ("auto", "float32", "bfloat16")
_LARGE_LAYER = 1 << 18  # weights; on smaller products the casts cost about what half precision saves


def check_device(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise unknown("device", name, ("auto", "cpu", "cuda", "cuda:0"))


def find_device(name: str) -> Any:
    """The PyTorch device of this name. `"auto"` is the GPU if there is one."""
    check_device(name)
    import torch

    n_gpus = 0 if name == "cpu" else torch.cuda.device_count()
    device = torch.device(("cuda" if n_gpus else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= n_gpus:
        raise InputError(f'device is {name!r}, but PyTorch finds {n_gpus or "no"} GPU here. Use "auto" or "cpu".')
    return device


def uses_bfloat16(precision: str, device: Any, largest_layer: int) -> bool:
    """Whether to multiply in bfloat16. `"auto"` does where the hardware has it and a layer is large enough to gain."""
    if precision != "auto":
        return precision == "bfloat16"
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = hasattr(torch.cpu, "get_capabilities") and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return native and largest_layer >= _LARGE_LAYER


@contextmanager
def computing(job: str, remedy: str, alone: bool = False) -> Iterator[None]:
    """Runs PyTorch on no more threads than BLAS has now, or on one if `alone`, and names a lack of memory.

    `parallel_map` shares out the threads of BLAS, so networks in parallel folds do not fight over the cores.
    """
    import torch

    from crossbrain.core.parallel import blas

    before = torch.get_num_threads()
    allowed = max((pool["num_threads"] for pool in blas().info()), default=before)
    allowed = 1 if alone else allowed
    if allowed < before:
        torch.set_num_threads(allowed)
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a processor, PyTorch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise InputError(f"{job} ran out of memory. {remedy}") from error
        raise
    finally:
        if allowed < before:
            torch.set_num_threads(before)
