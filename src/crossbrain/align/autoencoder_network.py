"""The filters of `ConvolutionalAutoencoder`, as one batch over subjects. Importing this module imports PyTorch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from crossbrain.align.convolution import RANGE, convolve, feature_maps
from crossbrain.align.responses import Responses
from crossbrain.align.trained import matching_error, matching_gains
from crossbrain.core import layers
from crossbrain.core.thinning import evenly_spaced
from crossbrain.core.training import Learner

if TYPE_CHECKING:
    from crossbrain.align.autoencoder import ConvolutionalAutoencoder, FeatureMaps, Filters

_MEASURED_ROWS = {"training": 64, "held_out": 128}


def sparsity_penalty(maps: Tensor, target: float) -> Tensor:
    """The mean KL divergence of `target` from each (feature map, voxels, rows) map's mean absolute activation."""
    actual = (maps.abs().mean((-2, -1)) / RANGE).clamp(1e-4, 1 - 1e-4)
    return (target * torch.log(target / actual) + (1 - target) * torch.log((1 - target) / (1 - actual))).mean()


class SubjectFilters(Learner):
    """Without a `template`, subjects are rebuilt from each other's feature maps. With one, they are fitted to its."""

    title = "Convolutional autoencoder"
    memory_remedy = "Lower chunk, batch_size, n_filters or filter_size."

    def __init__(
        self,
        options: "ConvolutionalAutoencoder",
        group: Sequence[Responses],
        rows: tuple[np.ndarray, np.ndarray],
        template: "FeatureMaps",
        start: Sequence["Filters"],
        device: torch.device,
    ) -> None:
        super().__init__()

        def tensor(values: Any) -> Tensor:
            return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)

        self.options, self.neighbours = options, torch.tensor(template.neighbours, device=device)
        self.x = tensor([responses.values for responses in group])
        self.live = tensor([responses.live for responses in group])[..., None]
        self.group = group
        self.mask = tensor([responses.present for responses in group])[:, None, None]
        self.fitted, self.held_out = (torch.tensor(part, device=device) for part in rows)
        self.template = None if template.rows is None else tensor(template.rows)
        self.power = 1.0 if self.template is None else float(self.template.square().mean()) or 1.0
        self.encoders = torch.nn.Parameter(tensor([filters.encoder for filters in start]))
        self.decoders = torch.nn.Parameter(tensor([filters.decoder for filters in start]))

    def identity(self) -> list[Any]:
        data = self.x, self.mask, self.neighbours, self.fitted, self.held_out, self.template
        return [self.options.settings(), self.group[0].labels, *data]

    def losses(self, step: int, generator: torch.Generator) -> Iterator[Tensor]:
        options = self.options
        count = min(options.batches_per_step, 2 * -(-len(self.fitted) // options.batch_size))
        for rows in layers.minibatches(self.fitted, options.batch_size, count, generator):
            x, mask = self._volumes(rows), self.mask[..., rows]
            if self.template is not None:
                yield self._distance(x, rows)
                continue
            # Half are rebuilt from the other half. With its own maps in the mean, each would keep a filter to itself.
            givers, takers = torch.randperm(len(x), generator=generator, device=x.device).tensor_split(2)
            count_of_givers = mask[givers].sum(0)
            shares = mask[givers] / count_of_givers.clamp(min=1)
            mean = feature_maps(x[givers], self.encoders[givers], self.neighbours, shares)
            rebuilt = self._rebuilt(layers.dropout(mean, options.dropout, generator), self.decoders[takers])
            error = _mean_square(rebuilt - x[takers], self.live[takers] * mask[takers] * (count_of_givers > 0))
            yield error + options.sparsity_weight * sparsity_penalty(mean, options.sparsity)

    def errors(self) -> dict[str, float]:
        parts = {"training": self.fitted, "held_out": self.held_out}
        parts = {name: evenly_spaced(rows, _MEASURED_ROWS[name]) for name, rows in parts.items() if len(rows)}
        if self.template is not None:
            return {name: float(self._distance(self._volumes(rows), rows)) for name, rows in parts.items()}
        gains = {name: self._gains(rows) for name, rows in parts.items()}
        self.gains = gains.get("held_out")
        return {name: matching_error(values) for name, values in gains.items()}

    def baseline_gains(self) -> np.ndarray:
        """As `gains`, for plain anatomy."""
        rows = evenly_spaced(self.held_out, _MEASURED_ROWS["held_out"]).cpu().numpy()
        return matching_gains(self.x[:, rows].cpu().numpy(), self.group, rows)

    def _volumes(self, rows: Tensor) -> Tensor:
        return self.x[:, rows].mT[:, None].contiguous()

    def _rebuilt(self, maps: Tensor, decoders: Tensor) -> Tensor:
        return convolve(maps, decoders[:, 0], self.neighbours)[:, None]

    def _gains(self, rows: Tensor) -> np.ndarray:
        maps = feature_maps(self._volumes(rows), self.encoders, self.neighbours)
        return matching_gains(maps.flatten(1, 2).mT.contiguous().cpu().numpy(), self.group, rows.cpu().numpy())

    def _distance(self, x: Tensor, rows: Tensor) -> Tensor:
        """How far the subjects' feature maps are from the template's, plus the error of rebuilding them from those."""
        assert self.template is not None
        wanted, mask = self.template[rows].T.unflatten(0, (self.options.n_filters, -1)), self.mask[..., rows]
        maps = feature_maps(x, self.encoders, self.neighbours)
        rebuilt = self._rebuilt(wanted, self.decoders)
        return _mean_square(maps - wanted, mask) / self.power + _mean_square(rebuilt - x, self.live * mask)


def _mean_square(differences: Tensor, counted: Tensor) -> Tensor:
    return (differences.square() * counted).sum() / (counted.sum() * (differences.numel() / counted.numel())).clamp(
        min=1
    )
