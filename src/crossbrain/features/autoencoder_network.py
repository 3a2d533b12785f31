"""One denoising autoencoder in training. Importing this module imports PyTorch."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from crossbrain.core.dense import Layer, centre_and_scale
from crossbrain.core.devices import find_device
from crossbrain.core.layers import Units, dropout, dropout_mask, fan_in_weights, minibatches
from crossbrain.core.schedule import Schedule
from crossbrain.core.thinning import evenly_spaced
from crossbrain.core.training import Learner

_TYPICAL_ROWS = 1024
_MEASURED_ROWS = 64, 512
_FEWEST_UPDATES = 8  # in a step, so that a small study is not stopped before it has learned
_HIDDEN_IN_TEST = 0.3


class Denoiser(Learner):
    """Rebuilds rows of `x` from copies with a share `corruption` of their values set to the mean.

    The decoder is linear, and has the encoder's weights times one learned gain (tied, as in Vincent et al. 2010).
    """

    title = "Pretraining"
    memory_remedy = "Use narrower layers, or fewer features."

    def __init__(
        self,
        x: np.ndarray,
        held_out: np.ndarray,
        width: int,
        corruption: float,
        activation: str,
        principal: bool,
        batch_size: int,
        schedule: Schedule,
    ) -> None:
        super().__init__()
        self.x, self.held_out, self.corruption, self.batch_size = x, held_out, corruption, batch_size
        self.device = find_device(schedule.device)
        self.rows = np.flatnonzero(~held_out)
        typical = evenly_spaced(self.rows, max(_TYPICAL_ROWS, 2 * width))
        self.centre, self.scale = centre_and_scale(x[typical])
        self.is_small = x.shape[1] * width < 1 << 16
        generator = torch.Generator(self.device).manual_seed(int(schedule.random_state) + 1)
        self.tests = {
            name: self._test(rows, generator)
            for name, rows in (("training", self.rows), ("held_out", np.flatnonzero(held_out)))
            if len(rows)
        }
        weights = fan_in_weights((x.shape[1], width), generator)
        # A wide layer has room for the weak axes too, and training would not bring those back.
        if principal and (spare := 2 * width / x.shape[1]) < 1:
            weights.lerp_(_strong_axes(self._standardised(typical), width, generator), 1 - spare**2)
        self.weights = torch.nn.Parameter(weights)
        self.bias, self.offset = torch.nn.Parameter(torch.zeros(width)), torch.nn.Parameter(torch.zeros(x.shape[1]))
        self.log_gain, self.units = torch.nn.Parameter(torch.zeros(())), Units(activation)
        self.to(self.device)
        with torch.no_grad():
            clean, shown, _ = self.tests["training"]
            self.usual_codes = self._codes(shown).mean(dim=0)  # left in, they would make plain gradient steps unstable
            rebuilt = self(shown)
            self.log_gain += ((rebuilt * clean).sum() / (rebuilt.square().sum() + 1e-30)).clamp(min=1e-6).log()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.offset, (self._codes(x) - self.usual_codes) * self.log_gain.exp(), self.weights.T)

    def losses(self, step: int, generator: torch.Generator) -> Iterator[torch.Tensor]:
        count = max(_FEWEST_UPDATES, -(-len(self.rows) // self.batch_size))
        for rows in minibatches(torch.as_tensor(self.rows, device=self.device), self.batch_size, count, generator):
            x = self._standardised(rows.cpu().numpy())
            yield torch.nn.functional.mse_loss(self(dropout(x, self.corruption, generator)).float(), x)

    def errors(self) -> dict[str, float]:
        """The share of the variance of hidden values that is not rebuilt from the others.

        Every candidate faces the same hidden values, and gains nothing by copying its input.
        """
        return {name: ((self(shown) - x).square_() * hidden).sum() for name, (x, shown, hidden) in self.tests.items()}

    def identity(self) -> Iterable[Any]:
        return self.x, self.held_out, [self.corruption, self.batch_size, self.units.name]

    def layer(self) -> Layer:
        return self.units.layer(self.weights, self.bias).after(self.centre, self.scale)

    def _codes(self, x: torch.Tensor) -> torch.Tensor:
        return self.units(torch.addmm(self.bias, x, self.weights))

    def _test(self, rows: np.ndarray, generator: torch.Generator) -> tuple[torch.Tensor, ...]:
        """Some of these rows, what is shown of them, and weights that average over the rest."""
        x = self._standardised(evenly_spaced(rows, int(np.clip(len(self.rows) // 16, *_MEASURED_ROWS))))
        mask = dropout_mask(x.shape, _HIDDEN_IN_TEST, generator)
        return x, x * mask, (mask == 0) / (mask == 0).sum().clamp(min=1)

    def _standardised(self, rows: np.ndarray) -> torch.Tensor:
        x = np.asarray(self.x[rows], dtype=np.float32)
        x -= self.centre
        x *= self.scale
        return torch.as_tensor(x, device=self.device)


def _strong_axes(x: torch.Tensor, count: int, generator: torch.Generator) -> torch.Tensor:
    """Orthonormal axes of random mixtures of the rows, which lean toward the principal ones."""
    return torch.linalg.qr(x.T @ fan_in_weights((len(x), count), generator)).Q
