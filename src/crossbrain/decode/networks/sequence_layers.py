"""The layers of the networks that read time series, on positions × windows × units. This module imports PyTorch."""

import math
from typing import Any

import torch
from torch.nn import functional

from crossbrain.core.devices import computing
from crossbrain.core.layers import dropout, dropout_mask, fan_in_weights
from crossbrain.decode.networks.recurrence import GatedRecurrence
from crossbrain.decode.networks.resolution import Resolution
from crossbrain.decode.networks.sequences import RNN, SequenceNet, SequenceNetwork

_MEAN_MAGNITUDE = math.sqrt(2 / math.pi)  # of a standard normal
_TELLING_LENGTH = 2  # of the part of a first filter that follows a contrast; the random part has about 1


class _Dense(torch.nn.Module):
    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.empty(n_inputs, n_outputs))
        self.bias = torch.nn.Parameter(torch.empty(n_outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x.flatten(0, -2), self.weights).view(*x.shape[:-1], -1)


class _Power(torch.nn.Module):
    """The strength of spatial filters over the means that share a position. Their average would lose it."""

    def __init__(self, n_axes: int, width: int) -> None:
        super().__init__()
        self.filters, self.merge = _Dense(n_axes, -(-width // 2)), _Dense(-(-width // 2), width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.merge(self.filters(x).abs().mean(dim=0) - _MEAN_MAGNITUDE)


class _Convolution(torch.nn.Module):
    """Three taps, `dilation` apart, as one matrix product."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dense, self.dilation = _Dense(3 * width, width), dilation

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        gap = self.dilation
        padded = functional.pad(x, (0, 0, 0, 0, gap, gap))
        return functional.gelu(self.dense(torch.cat([padded[: len(x)], x, padded[2 * gap :]], dim=2)))


class _Recurrence(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # Built without values, as PyTorch would draw them from its global generator.
        self.gru = torch.nn.GRU(width, width, device="meta").to_empty(device="cpu")

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.is_cpu:  # where PyTorch has a fused kernel
            return self.gru(x)[0]
        inputs = functional.linear(x, self.gru.weight_ih_l0, self.gru.bias_ih_l0)
        return GatedRecurrence.apply(inputs, self.gru.weight_hh_l0, self.gru.bias_hh_l0)


class Stack(torch.nn.Module):
    """Spatial filters, residual layers in time, a wider layer at each position, and the logits of its mean."""

    def __init__(self, network: SequenceNetwork, resolution: Resolution, n_classes: int) -> None:
        super().__init__()
        width, n_axes, self.dropout = network.width, resolution.axes.shape[1], network.dropout
        n_positions, n_means = resolution.starts.shape
        n_dilations = max(1, (n_positions - 1).bit_length())
        self.spatial = _Dense(n_axes, width)
        self.power = _Power(n_axes, width) if n_means > 1 else None
        self.layers = torch.nn.ModuleList(
            _Recurrence(width) if isinstance(network, RNN) else _Convolution(width, 2 ** (index % n_dilations))
            for index in range(network.depth)
        )
        self.top, self.output = _Dense(width, 2 * width), _Dense(2 * width, n_classes)

    def initialise(self, contrasts: torch.Tensor, generator: torch.Generator) -> "Stack":
        """Random weights, with the first filters turned toward the `contrasts` of `Resolution`, a class each in turn.

        A change of power gives a random filter almost no gradient, so training would long stay at chance.
        """
        for weights in self.parameters():
            weights.data = fan_in_weights(weights.shape, generator) if weights.ndim > 1 else torch.zeros_like(weights)
        self.output.weights.data *= 0.1
        for first in [self.spatial, *([self.power.filters] if self.power else [])]:
            for turn, contrast in enumerate(contrasts):
                filters = first.weights.data[:, turn :: len(contrasts)]
                filters += _TELLING_LENGTH * functional.normalize(contrast @ filters, dim=0)
        return self

    def forward(self, means: torch.Tensor, generator: torch.Generator | None = None) -> list[torch.Tensor]:
        """From means × positions × windows × axes, the outputs of each hidden layer, and last the logits.

        With a generator, units are dropped.
        """
        x = self.spatial(means[0]) if self.power is None else self.spatial(means.mean(dim=0)) + self.power(means)
        outputs = []
        for layer in self.layers:
            outputs.append(layer(_without_series(functional.layer_norm(x, x.shape[2:]), self.dropout, generator)))
            x = x + outputs[-1]
        top = functional.gelu(self.top(functional.layer_norm(x, x.shape[2:])))
        return [*outputs, top, self.output(dropout(top.mean(dim=0), self.dropout, generator))]


def _without_series(x: torch.Tensor, share: float, generator: torch.Generator | None) -> torch.Tensor:
    """Dropout of a unit for a whole window, since neighbouring scans would give a single dropped value away."""
    if generator is None or not share:
        return x
    return x * dropout_mask(x.shape[1:], share, generator)


def run_trained(net: SequenceNet, x: Any) -> list[torch.Tensor]:
    means = torch.as_tensor(net.resolution(x)).permute(2, 1, 0, 3).contiguous()
    stack = Stack(net.network, net.resolution, len(net.weights["output.bias"])).requires_grad_(False)
    stack.load_state_dict({name: torch.tensor(values) for name, values in net.weights.items()})
    with computing("The network", "Use shorter windows."):
        return stack.to(means.device, means.dtype)(means)
