"""Training a fully connected classifier. Importing this module imports PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from crossbrain.core.dense import Layer
from crossbrain.core.layers import Units, dropout, fan_in_weights
from crossbrain.core.linalg import beside
from crossbrain.core.optimisers import Optimiser
from crossbrain.core.resources import require_memory
from crossbrain.core.schedule import Schedule, usual_rate
from crossbrain.core.training import History, train
from crossbrain.decode.networks.base import Examples
from crossbrain.decode.networks.crops import spread
from crossbrain.decode.networks.perceptrons import MLP
from crossbrain.decode.networks.supervised import Supervised

_BATCH_SIZES = 32, 256
_USUAL_RATE = 0.01
_TYPICAL_ROWS = 256
_KEPT_FEATURES = 400  # that the default input dropout leaves, unless that is under a tenth of them
_WORTH_SPLITTING = 1 << 16  # weights


class _ThinnedProduct(torch.autograd.Function):
    """For groups of rows that each hold only some `columns`: those rows times those rows of the weights."""

    @staticmethod
    def forward(context: Any, weights: torch.Tensor, parts: list, columns: list, room: torch.Tensor) -> torch.Tensor:
        context.parts, context.columns, context.room = parts, columns, room
        return torch.cat([part @ weights.index_select(0, kept) for part, kept in zip(parts, columns, strict=True)])

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        total = context.room.detach()  # every row is written, as the columns are a partition
        rows = total.numpy() if total.is_cpu else total  # NumPy copies a row at a time, and PyTorch a value
        pieces = gradient.to(total.dtype).split([len(part) for part in context.parts])
        for part, kept, piece in zip(context.parts, context.columns, pieces, strict=True):
            rows[beside(kept, rows)] = beside(part.T @ piece, rows)
        return total, None, None, None


def dropped_product(
    x: torch.Tensor, weights: torch.Tensor, share: float, generator: torch.Generator, room: torch.Tensor
) -> torch.Tensor:
    """dropout(x) @ weights, without multiplying the zeros, and with no gradient for x.

    At a share of 0.9 the columns are dealt at random to ten groups of rows. Each row loses a random nine tenths, as
    in plain dropout, and each weight learns from a tenth of the rows, at a tenth of the work. The gradient is
    written in `room`, shaped as the weights, since fresh memory would cost more than the products.
    """
    n_groups = min(int(1 / (1 - share) + 1e-9), *x.shape)
    if n_groups < 2 or weights.numel() < _WORTH_SPLITTING:
        return dropout(x, share, generator) @ weights
    rest = max(0.0, round(1 - (1 - share) * n_groups, 9))
    columns = torch.randperm(x.shape[1], generator=generator, device=x.device).tensor_split(n_groups)
    parts = [
        dropout(rows.gather(1, kept.expand(len(rows), -1)), rest, generator) * (x.shape[1] / len(kept))
        for rows, kept in zip(x.tensor_split(n_groups), columns, strict=True)
    ]
    return _ThinnedProduct.apply(weights, parts, list(columns), room)


class _Block(torch.nn.Module):
    """linear → batch norm → activation, which starts as the function `layer` of the `typical` inputs."""

    def __init__(self, layer: Layer, typical: np.ndarray, batch_norm: bool) -> None:
        super().__init__()
        self.weights, self.units = _parameter(layer.weights), Units(layer.activation, layer.slope)
        self.norm = torch.nn.BatchNorm1d(layer.width) if batch_norm else None
        self.bias = None if batch_norm else _parameter(layer.bias)
        if self.norm is not None:
            # The norm frees the weights' length. At 1, a learning rate means the same wherever they came from.
            lengths = self.weights.data.norm(dim=0).clamp(min=1e-12)
            sums = torch.as_tensor(typical) @ self.weights.data.div_(lengths)
            self.norm.running_mean, self.norm.running_var = sums.mean(dim=0), sums.var(dim=0, correction=0)
            self.norm.weight = _parameter((lengths * (self.norm.running_var + self.norm.eps).sqrt()).numpy())
            self.norm.bias = _parameter((lengths * self.norm.running_mean).numpy() + layer.bias)

    def forward(self, sums: torch.Tensor) -> torch.Tensor:
        return self.units(sums + self.bias if self.norm is None else self.norm(sums))

    def layer(self) -> Layer:
        if (norm := self.norm) is None:
            return self.units.layer(self.weights, self.bias)
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        return self.units.layer(self.weights * gain, norm.bias - gain * norm.running_mean)


class PerceptronLearner(Supervised):
    """Blocks that begin as the layers `start`, then new ones of these `widths`, then the logits."""

    network: MLP
    memory_remedy = "Use narrower layers, or fewer features."

    def __init__(
        self, network: MLP, examples: Examples, schedule: Schedule, start: Sequence[Layer], widths: Sequence[int]
    ) -> None:
        usual_batch = int(np.clip(len(examples.train) // 4, *_BATCH_SIZES))
        super().__init__(network, examples, network.batch_size or usual_batch, schedule)
        n_features = examples.x.shape[1]
        sizes = [n_features, *(layer.width for layer in start), *widths]
        n_weights = int(np.dot(sizes[:-1], sizes[1:]))
        require_memory(28 * n_weights, f"A network of {n_weights:,} weights", self.memory_remedy)
        usual_share = 1 - 1 / np.clip(n_features // _KEPT_FEATURES, 1 / 0.9, 10)
        self.input_dropout = usual_share if network.input_dropout is None else network.input_dropout
        self.is_small, self.n_started = n_weights < 1 << 18, len(start)

        typical = examples.x[spread(examples.train, _TYPICAL_ROWS)]
        generator, layers = torch.Generator().manual_seed(int(schedule.random_state)), list(start)
        for n_inputs, width in zip(sizes[len(start) :], widths, strict=False):
            weights = fan_in_weights((n_inputs, width), generator).numpy()
            layers.append(Layer(weights, np.zeros(width, np.float32), network.activation, 0.25))
        self.blocks = torch.nn.ModuleList()
        for layer in layers:
            self.blocks.append(_Block(layer, typical, network.batch_norm))
            typical = layer(typical)
        top = fan_in_weights((sizes[-1], examples.n_classes), generator).numpy() * 0.1 / (float(typical.std()) or 1)
        self.blocks.append(_Block(Layer(top, np.zeros(examples.n_classes, np.float32)), typical, batch_norm=False))
        self.to(self.device)
        self.room = torch.empty_like(self.blocks[0].weights)

    def optimiser(self) -> Optimiser:
        network = self.network
        # Without batch norm, one update moves a unit's sum in proportion to the root of its number of inputs.
        adam = _USUAL_RATE if network.batch_norm else min(_USUAL_RATE / 3, 0.1 / self.examples.x.shape[1] ** 0.5)
        rate = network.learning_rate or usual_rate(network.optimiser, adam)
        parts = [(self.blocks[: self.n_started], rate * network.start_rate), (self.blocks[self.n_started :], rate)]
        return Optimiser(parts, network.optimiser, network.l1, network.l2, network.decay)

    def logits(self, chosen: np.ndarray) -> torch.Tensor:
        return self._from_first_sums(self._features(chosen) @ self.blocks[0].weights, None)

    def noisy_logits(self, chosen: np.ndarray, share: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        sums = dropped_product(self._features(chosen), self.blocks[0].weights, self.input_dropout, generator, self.room)
        if self.network.mixing:  # the product is linear, so mixing its sums mixes the features, at less cost
            sums = sums.lerp(sums.roll(1, 0), share.to(sums.dtype))
        return self._from_first_sums(sums, generator)

    def _features(self, chosen: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(self.examples.x.take(chosen, axis=0), device=self.device)

    def _from_first_sums(self, sums: torch.Tensor, generator: torch.Generator | None) -> torch.Tensor:
        x = self.blocks[0](sums)
        for block in self.blocks[1:]:
            x = block(dropout(x, self.network.dropout, generator) @ block.weights)
        return x


def train_perceptron(
    network: MLP, examples: Examples, schedule: Schedule, start: Sequence[Layer], widths: Sequence[int]
) -> tuple[list[Layer], History]:
    learner = PerceptronLearner(network, examples, schedule, start, widths)
    history = train(learner, learner.optimiser(), schedule)
    return [block.layer() for block in learner.blocks], history


def _parameter(values: np.ndarray) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.from_numpy(np.array(values, dtype=np.float32, order="C")))
