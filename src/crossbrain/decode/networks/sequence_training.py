"""Training on random crops of time series. Importing this module imports PyTorch."""

import numpy as np
import torch

from crossbrain.core.layers import dropout_mask
from crossbrain.core.linalg import to_numpy
from crossbrain.core.optimisers import Optimiser
from crossbrain.core.schedule import Schedule
from crossbrain.core.training import History, train
from crossbrain.decode.networks.base import Examples
from crossbrain.decode.networks.resolution import Resolution
from crossbrain.decode.networks.sequence_layers import Stack
from crossbrain.decode.networks.sequences import SequenceNetwork
from crossbrain.decode.networks.supervised import Supervised

_BATCH_POSITIONS = 512
_BATCH_WINDOWS = 16, 256
_USUAL_RATE = 0.015


class _SequenceLearner(Supervised):
    memory_remedy = "Use a smaller width or batch_size."

    def __init__(
        self, network: SequenceNetwork, examples: Examples, resolution: Resolution, schedule: Schedule
    ) -> None:
        usual = min(_BATCH_POSITIONS // len(resolution.starts), len(examples.train) // 4)
        super().__init__(network, examples, network.batch_size or int(np.clip(usual, *_BATCH_WINDOWS)), schedule)
        self.starts, self.is_small = resolution.starts, network.width <= 128
        generator = torch.Generator().manual_seed(int(schedule.random_state))
        contrasts = torch.as_tensor(resolution.contrasts(examples))
        self.stack = Stack(network, resolution, examples.n_classes).initialise(contrasts, generator).to(self.device)

    def logits(self, chosen: np.ndarray) -> torch.Tensor:
        return self.stack(self._means(chosen))[-1]

    def noisy_logits(self, chosen: np.ndarray, share: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """Mixing and dropout both keep the variance of a window, because its power is part of the signal."""
        means, dropped = self._means(np.concatenate([chosen[-1:], chosen])), self.network.input_dropout or 0
        kept = dropout_mask((len(chosen), means.shape[-1]), dropped, generator).sqrt_()
        mixed = (means[:, :, 1:] * (kept * (1 - share).sqrt())).addcmul_(means[:, :, :-1], kept * share.sqrt())
        return self.stack(mixed, generator)[-1]

    def _means(self, chosen: np.ndarray) -> torch.Tensor:
        rows = self.examples.row[chosen] + self.starts.T[..., None]
        return torch.as_tensor(self.examples.x.take(rows, axis=0), device=self.device)


def train_sequence(
    network: SequenceNetwork, examples: Examples, resolution: Resolution, schedule: Schedule
) -> tuple[dict[str, np.ndarray], History]:
    """The rows of `examples.x` are the means that `resolution` made."""
    learner = _SequenceLearner(network, examples, resolution, schedule)
    optimiser = Optimiser([(learner, network.learning_rate or _USUAL_RATE)], "adam", decay=network.decay)
    history = train(learner, optimiser, schedule)
    return {name: to_numpy(values) for name, values in learner.stack.state_dict().items()}, history
