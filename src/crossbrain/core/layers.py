"""Parts of networks that draw from a given generator, where PyTorch's own would use the global one."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch

from crossbrain.core.dense import Layer
from crossbrain.core.errors import check_choice
from crossbrain.core.linalg import to_numpy

_FUNCTIONS = "gelu", "relu", "sigmoid", "silu", "tanh"


def activation(name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    check_choice("activation", name, _FUNCTIONS)  # the name may come from a saved model
    return getattr(torch.nn.functional, name)


class Units(torch.nn.Module):
    """An activation of `core.dense`. PReLU learns one slope for the whole layer."""

    def __init__(self, name: str, slope: float = 0.25) -> None:
        super().__init__()
        self.name = name
        self.slope = torch.nn.Parameter(torch.tensor([slope])) if name == "prelu" else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.slope is not None:
            return torch.nn.functional.prelu(x, self.slope.to(x.dtype))
        return x if self.name == "linear" else activation(self.name)(x)

    def layer(self, weights: torch.Tensor, bias: torch.Tensor) -> Layer:
        slope = 0.0 if self.slope is None else self.slope.item()
        return Layer(to_numpy(weights).copy(), to_numpy(bias).copy(), self.name, slope)


def fan_in_weights(shape: tuple[int, ...], generator: torch.Generator) -> torch.Tensor:
    """Normal (..., inputs, outputs) weights that keep the variance of their inputs, so that no unit saturates."""
    return torch.randn(shape, generator=generator, device=generator.device) / shape[-2] ** 0.5


def dropout_mask(shape: Sequence[int], share: float, generator: torch.Generator) -> torch.Tensor:
    """Zeros in this share of the places, and elsewhere the value that makes the mean 1."""
    count = math.prod(shape)
    # Four 16-bit numbers from each draw: drawing floats would take longer than the products that they mask.
    bits = torch.empty(-(-count // 4), dtype=torch.int64, device=generator.device)
    numbers = bits.random_(-(2**63), None, generator=generator).view(torch.int16)[:count].view(shape)
    return numbers.float().ge_((share - 0.5) * 2**16).mul_(1 / (1 - share))


def dropout(x: torch.Tensor, share: float, generator: torch.Generator | None) -> torch.Tensor:
    """x with this share of its values zeroed, and the rest raised to keep the mean. Without a generator, x itself."""
    if generator is None or not share:
        return x
    return x * dropout_mask(x.shape, share, generator).to(x.dtype)


def minibatches(rows: torch.Tensor, size: int, count: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
    """`count` batches of at most `size` of the row numbers, which are shuffled anew whenever all have been used."""

    def endless() -> Iterator[torch.Tensor]:
        while True:
            order = torch.randperm(len(rows), generator=generator, device=rows.device)
            yield from rows[order].tensor_split(-(-len(rows) // size))

    return islice(endless(), count)
