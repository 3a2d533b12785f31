"""Training any network on labelled examples. Importing this module imports PyTorch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, one_hot

from crossbrain.core.devices import find_device
from crossbrain.core.metrics import balanced_weights
from crossbrain.core.schedule import Schedule
from crossbrain.core.training import Learner
from crossbrain.decode.blend import fit_blend
from crossbrain.decode.networks.base import Examples, Network
from crossbrain.decode.networks.crops import spread

_UPDATES = 8, 100  # the fewest and the most in a step
_MEASURED_ROWS = 4096  # of `x`, in each of the errors
_MEASURED_EXAMPLES = 256, 2048
_FEWEST_MEASURED = 32
_OVERLAPS = 4  # held-out windows that are measured for each independent one; more would tell nothing new


class Supervised(Learner):
    """Minimises the cross-entropy of class-balanced minibatches, with mixup (Zhang et al. 2018)."""

    title = "Training the network"

    def __init__(self, network: Network, examples: Examples, batch_size: int, schedule: Schedule) -> None:
        super().__init__()
        self.network, self.examples, self.batch_size = network, examples, batch_size
        self.device = find_device(schedule.device)
        self.y = torch.as_tensor(examples.y, device=self.device)
        self.chances = np.cumsum(balanced_weights(examples.y[examples.train]))
        self.n_updates = int(np.clip(examples.n_per_step / batch_size, *_UPDATES))

    def logits(self, chosen: np.ndarray) -> torch.Tensor:
        """Of these examples, with no noise."""
        raise NotImplementedError

    def noisy_logits(self, chosen: np.ndarray, share: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """With dropout, and with a `share` (examples × 1) of each example taken from the one before it."""
        raise NotImplementedError

    def losses(self, step: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
        # Evenly spaced draws, shuffled, repeat an example no more often than its weight asks.
        count = self.n_updates * self.batch_size
        order = torch.randperm(count, generator=generator, device=self.device).cpu().numpy()
        shifts = torch.rand(count, generator=generator, device=self.device).cpu().numpy()
        drawn = np.searchsorted(self.chances[:-1], (order + shifts) * self.chances[-1] / count)
        chosen = self.examples.train[drawn].reshape(self.n_updates, -1)
        shares = self.network.mixing * torch.rand(*chosen.shape, 1, generator=generator, device=self.device)
        targets = one_hot(self.y[chosen], self.examples.n_classes).float()
        for batch, share, mixed in zip(chosen, shares, targets.lerp(targets.roll(1, 1), shares), strict=True):
            yield cross_entropy(self.noisy_logits(batch, share, generator).float(), mixed)

    def errors(self) -> dict[str, float]:
        """The class-balanced log loss; on held-out examples, after the calibration that the decoder will apply.

        Uncalibrated, it would rise with the network's confidence while its answers were still improving.
        """
        examples = self.examples
        most = int(np.clip(_MEASURED_ROWS // examples.width, *_MEASURED_EXAMPLES))
        chosen = spread(examples.train, np.clip(self.n_updates * self.batch_size // 16, _FEWEST_MEASURED, most // 4))
        losses = cross_entropy(self._in_parts(chosen), self.y[chosen], reduction="none")
        errors = {"training": float(np.mean(losses.cpu().numpy() * balanced_weights(examples.y[chosen])))}
        n_held_out = np.clip(int(_OVERLAPS * examples.n_independent), _FEWEST_MEASURED, most)
        if len(chosen := spread(examples.held_out, n_held_out)) and np.isfinite(errors["training"]):
            scores = self._in_parts(chosen).cpu().numpy()
            errors["held_out"] = fit_blend([scores], examples.y[chosen], examples.n_independent).loss
        return errors

    def identity(self) -> Iterable[Any]:
        return *vars(replace(self.examples, scaling=None)).values(), self.network.get_params()

    def _in_parts(self, chosen: np.ndarray) -> torch.Tensor:
        size = 4 * self.batch_size  # with no gradients to keep
        return torch.cat([self.logits(chosen[start : start + size]) for start in range(0, len(chosen), size)])
