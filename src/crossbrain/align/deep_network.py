"""The networks of `DeepHyperalignment`, as one batch over subjects. Importing this module imports PyTorch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from crossbrain.align.incremental import incremental_template, truncated_whitener
from crossbrain.align.kernels import reciprocal, widen
from crossbrain.align.responses import Responses
from crossbrain.align.trained import matching_error, matching_gains
from crossbrain.core import layers
from crossbrain.core.devices import computing
from crossbrain.core.linalg import beside, on_device
from crossbrain.core.training import Learner

if TYPE_CHECKING:
    from crossbrain.align.deep import DeepHyperalignment

_TINY = 1e-12


def forward(
    x: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    activation: str,
    dropout: float = 0.0,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The last layer for each row of x. Leading axes of the rows and the weights are subjects."""
    for depth, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        x = layers.activation(activation)(layers.dropout(x, dropout * (depth > 0), generator) @ matrix + bias)
    return x


@computing("Deep hyperalignment", "Map fewer rows at a time.")
def last_layer(x: np.ndarray, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], name: str) -> np.ndarray:
    """`forward` on NumPy arrays."""
    return forward(torch.tensor(x), [*map(torch.tensor, weights)], [*map(torch.tensor, biases)], name).numpy()


def _count(mask: Tensor) -> Tensor:
    return mask.sum(-2, keepdim=True).clamp(min=1)


def _mean(x: Tensor, mask: Tensor) -> Tensor:
    return (x * mask).sum(-2, keepdim=True) / _count(mask)


def _at_unit_power(x: Tensor, mask: Tensor) -> Tensor:
    """Centred, with a mean square of 1, over the rows in `mask`. Else a network would gain by merely inflating."""
    x = x - _mean(x, mask)
    return x * torch.rsqrt(_mean(x.square(), mask).mean(-1, keepdim=True) + _TINY)


class SubjectNetworks(Learner):
    """Alternates: `errors` solves for the template G and the maps R, and `losses` moves the networks toward them.

    With G and R at their optimum, descending Σ ‖G − F R‖² is ascending the sum Z of the top eigenvalues, whose
    gradient is 2 (G − F R) R'. If `template` is given, G stays at that.
    """

    title = "Deep hyperalignment"
    memory_remedy = "Lower chunk, batch_size or the widths of the layers."

    def __init__(
        self,
        options: "DeepHyperalignment",
        group: Sequence[Responses],
        rows: tuple[np.ndarray, np.ndarray],
        k: int,
        template: np.ndarray | None,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.options, self.k = options, min(k, len(rows[0]) - 1) if template is None else k
        self.widths = [responses.compact.shape[-1] for responses in group]
        self.x = torch.zeros((len(group), group[0].n_rows, max(self.widths)), dtype=dtype, device=device)
        for own, responses in zip(self.x, group, strict=True):
            own.copy_(torch.tensor(widen(responses.compact / column_size(responses), len(own.mT))))
        self.group, present = group, np.stack([responses.present for responses in group])
        self.mask = torch.tensor(present[..., None], dtype=dtype, device=device)
        self.fitted, self.held_out = (torch.tensor(part, device=device) for part in rows)
        self.fitted_mask = torch.zeros_like(self.mask).index_copy_(1, self.fitted, self.mask[:, self.fitted])
        self.template = None if template is None else torch.tensor(template, dtype=dtype, device=device)

        # All start alike, so that subjects whose columns correspond start in agreement.
        generator = torch.Generator(device).manual_seed(int(options.random_state))
        sizes = [self.x.shape[-1], *options.layers]
        start = [
            layers.fan_in_weights(shape, generator).to(dtype).repeat(len(group), 1, 1) for shape in pairwise(sizes)
        ]
        live = (self.x != 0).any(-2)[..., None]
        start[0] *= live * (sizes[0] / _count(live)) ** 0.5
        self.weights = torch.nn.ParameterList(start)
        self.biases = torch.nn.ParameterList(self.x.new_zeros(len(group), 1, size) for size in sizes[1:])

    def identity(self) -> list[Any]:
        return [
            self.options.settings(),
            self.k,
            self.x,
            self.mask,
            self.fitted,
            self.held_out,
            self.template,
            self.group[0].labels,
        ]

    def losses(self, step: int, generator: torch.Generator) -> Iterator[Tensor]:
        options = self.options
        count = options.epochs_per_step * -(-len(self.fitted) // options.batch_size)
        for rows in layers.minibatches(self.fitted, options.batch_size, count, generator):
            mask = self.mask[:, rows]
            hidden = _at_unit_power(self._hidden(rows, generator).to(self.x.dtype), mask)
            yield (mask * (self.wanted[:, rows] - hidden @ self.readout)).square().sum() / len(rows)

    def errors(self) -> dict[str, float]:
        features = self._features(with_networks=True)
        goal, maps, shared = self._solve(features)
        width = self.options.layers[-1]
        self.readout = maps[:, -width:]
        self.wanted = goal - features[..., :-width] @ maps[:, :-width]  # what the columns leave to the networks
        if self.template is not None:
            parts = {"training": self.fitted, "held_out": self.held_out}
            return {name: self._distance(shared, self.template, rows) for name, rows in parts.items() if len(rows)}
        if not len(self.held_out):
            mean = shared.sum(0) * reciprocal(self.mask.sum(0))
            return {"training": self._distance(shared, mean, self.fitted)}
        self.gains = self._gains(shared, self.held_out)
        seen = self._gains(shared, self.fitted[: len(self.held_out)])
        return {"training": matching_error(seen), "held_out": matching_error(self.gains)}

    def baseline_gains(self) -> np.ndarray:
        """As `gains`, with no networks."""
        return self._gains(self._solve(self._features(with_networks=False))[2], self.held_out)

    def arrays_of(self, subject: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """One subject's weights and biases. The first weights are on its compact columns, over their size."""
        weights, biases = (
            [p[subject].detach().cpu().numpy().copy() for p in part] for part in (self.weights, self.biases)
        )
        return [weights[0][: self.widths[subject]], *weights[1:]], biases

    def _hidden(self, rows: Any, generator: torch.Generator | None) -> Tensor:
        options = self.options
        return forward(self.x[:, rows], self.weights, self.biases, options.activation, options.dropout, generator)

    def _features(self, with_networks: bool) -> Tensor:
        """F for all rows, centred and scaled by the fitted ones."""
        parts = [self.x - _mean(self.x, self.fitted_mask)] if self.options.skip else []
        if with_networks:
            parts.append(_at_unit_power(self._hidden(slice(None), None), self.fitted_mask))
        return self.mask * torch.cat(parts, dim=-1)

    def _solve(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """G, every R, and every F R as it is to be scored. Only the fitted rows count."""
        # On a processor, NumPy's kernels take half the time of PyTorch's.
        fitted, mask = (on_device(x[:, self.fitted], str(x.device)) for x in (features, self.mask))
        roots = truncated_whitener(fitted, self.options.penalty * mask.sum(-2)[:, None].clip(1), self.options.rank)
        whitened, goal, taper = fitted @ roots, self.template, None
        if goal is None:
            rows, taper = (beside(part, features) for part in incremental_template(whitened, mask.sum(0), self.k))
            goal = rows.new_zeros(features.shape[1], rows.shape[1]).index_copy_(0, self.fitted, rows)
        maps = beside(roots @ (whitened.mT @ beside(goal[self.fitted], whitened)), features)
        shared = features @ maps
        if taper is not None and self.options.weighted and len(self.held_out):
            shared *= taper * reciprocal(_mean(shared.square(), self.fitted_mask)) ** 0.5
        return goal, maps, shared

    def _distance(self, shared: Tensor, target: Tensor, rows: Tensor) -> float:
        mask = self.mask[:, rows]
        return float((mask * (shared[:, rows] - target[rows])).square().sum() / (mask.sum() * shared.shape[-1]))

    def _gains(self, shared: Tensor, rows: Tensor) -> np.ndarray:
        return matching_gains(shared[:, rows].cpu().numpy(), self.group, rows.cpu().numpy())


def column_size(responses: Responses) -> float:
    """What `responses.compact` is divided by, so that a unit of a network weighs as much as one of its columns."""
    return (responses.power.item() / int(responses.present.sum())) ** 0.5 or 1.0
