"""The convolutional autoencoder of Chen et al. 2016: filters for each subject, and feature maps that all share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crossbrain.align import checks
from crossbrain.align.cca import whitener
from crossbrain.align.incremental import incremental_template
from crossbrain.align.kernels import reciprocal, ridge, widen
from crossbrain.align.lattice import cube_neighbours, grid_indices
from crossbrain.align.neighbourhoods import parcellate
from crossbrain.align.responses import Responses
from crossbrain.align.trained import Outcome, TrainedAligner, known_rows
from crossbrain.core.errors import InputError, check_count, check_number
from crossbrain.core.resources import require_memory
from crossbrain.core.storable import Storable
from crossbrain.core.thinning import evenly_spaced

_TRAINED_PARCELS, _PARCEL_SIZE = 8, 2048  # a filter is the same everywhere, so this many voxels are enough to learn it
_START_ROWS = 256
_START_PATCHES = 50_000
_START_PENALTY = 0.01  # of a voxel's variance


@dataclass(frozen=True, eq=False)
class Filters(Storable):
    """`encoder` is (feature maps, 1, offsets) and `decoder` (1, feature maps, offsets)."""

    encoder: np.ndarray
    decoder: np.ndarray


@dataclass(frozen=True, eq=False)
class FeatureMaps(Storable):
    """`rows` are the group's mean feature maps. There is no `outcome` if rows were too few to train on."""

    neighbours: np.ndarray
    rows: np.ndarray | None = None
    outcome: Outcome | None = None

    def within(self, voxels: np.ndarray) -> "FeatureMaps":
        """As if the mask held only these voxels."""
        places = np.full(self.neighbours.shape[1] + 1, -1)
        places[voxels] = np.arange(len(voxels))
        maps = None if self.rows is None else self.rows.reshape(len(self.rows), -1, len(places) - 1)[..., voxels]
        return FeatureMaps(places[self.neighbours[:, voxels]], None if maps is None else maps.reshape(len(maps), -1))


class ConvolutionalAutoencoder(TrainedAligner):
    """Each subject has `n_filters` 3-D filters, cubes of side `filter_size`, followed by tanh. The feature maps are
    averaged over subjects, and filters of its own rebuild each subject from that mean.

    The shared space is the feature maps: `n_filters` values at each voxel. `coordinates` give the grid. The loss is
    the squared error of rebuilding, after `dropout` on the mean, plus `sparsity_weight` times the KL divergence of
    `sparsity` from each map's mean absolute activation. A step is at most `batches_per_step` updates by Adam.

    Filters start at a linear solution. They stay there unless training improves held-out calibration rows. A
    new subject trains only its own filters, toward the frozen feature maps. `stopping` and `checkpoint` are as in
    `DeepHyperalignment`. In a mask of over 16,384 voxels, the filters are learned in up to eight compact parcels.
    """

    title = "Convolutional autoencoder"

    def __init__(
        self,
        coordinates: np.ndarray | None = None,
        n_filters: int = 4,
        filter_size: int = 3,
        sparsity: float = 0.1,
        sparsity_weight: float = 0.01,
        dropout: float = 0.1,
        learning_rate: float = 0.003,
        batch_size: int = 16,
        batches_per_step: int = 20,
        max_steps: int = 40,
        patience: int = 3,
        stopping: str = "held_out",
        chunk: int = 12,
        device: str = "auto",
        precision: str = "auto",
        checkpoint: str | Path | None = None,
        random_state: int = 0,
    ) -> None:
        self.coordinates = coordinates
        self.n_filters = n_filters
        self.filter_size = filter_size
        self.sparsity = sparsity
        self.sparsity_weight = sparsity_weight
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.batches_per_step = batches_per_step
        self.max_steps = max_steps
        self.patience = patience
        self.stopping = stopping
        self.chunk = chunk
        self.device = device
        self.precision = precision
        self.checkpoint = checkpoint
        self.random_state = random_state

    @property
    def needs_common_columns(self) -> bool:
        return True

    @property
    def needs_coordinates(self) -> bool:
        return True

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        self.check_training()
        check_count("n_filters", self.n_filters)
        check_count("batches_per_step", self.batches_per_step)
        if not check_count("filter_size", self.filter_size) % 2:
            raise InputError(f"filter_size must be odd, so that a filter has a middle, got {self.filter_size}.")
        check_number("sparsity", self.sparsity, 0, 0.99, above=True)
        check_number("sparsity_weight", self.sparsity_weight, 0)
        if self.coordinates is None:
            raise InputError(
                "The convolutional autoencoder needs the voxel grid. Pass coordinates (columns × 3, in mm; x, y and z "
                "in a manifest's columns table), or use a method that needs none, such as dha."
            )
        checks.check_coordinates(self.coordinates, n_rows, widths[0])
        n_trained, n_voxels = min(len(widths), self.chunk), min(widths[0], _TRAINED_PARCELS * _PARCEL_SIZE)
        training = n_trained * (3 * n_rows + self.n_filters * max(400, 6 * self.batch_size))
        mapping = n_rows * (2 + 3 * self.n_filters) + 4 * self.filter_size**3
        patches = min(_START_PATCHES, n_rows * n_voxels) * self.filter_size**3 * (3 * n_trained + self.n_filters)
        remedy = "Lower chunk, n_filters or filter_size, or use a smaller mask."
        require_memory(4 * (n_voxels * training + widths[0] * mapping + patches), self.title, remedy)

    def describe_template(self, template: FeatureMaps) -> str:
        outcome = template.outcome
        state = f"from step {outcome.kept_step}" if outcome else "linear, as there are too few rows to train them"
        verdict = "; not clearly better than anatomy on held-out calibration rows" * bool(outcome and outcome.in_vain)
        return f"{self.title} ({self.n_filters} filters of side {self.filter_size}, {state}{verdict})"

    def fit_group(self, group: Sequence[Responses]) -> tuple[FeatureMaps, list[Filters]]:
        first, *others = self.chunks(group)
        template = FeatureMaps(cube_neighbours(grid_indices(np.asarray(self.coordinates, float)), self.filter_size))
        trained, outcome = self._train([group[i] for i in first], template)
        mean = _mean_maps([group[i] for i in first], [filters.encoder for filters in trained], template)
        template = replace(template, rows=mean, outcome=outcome)
        for chunk in others:
            trained += self._train([group[i] for i in chunk], template)[0]
        return template, [trained[i] for i in np.argsort(np.concatenate([first, *others]))]

    def fit_map(self, responses: Responses, template: FeatureMaps) -> Filters:
        return self._train([responses], template)[0][0]

    def apply_map(self, subject_map: Filters, template: FeatureMaps, rows: np.ndarray) -> np.ndarray:
        from crossbrain.align.convolution import encode

        return encode(rows, subject_map.encoder, template.neighbours)

    def invert_map(self, subject_map: Filters, template: FeatureMaps, shared: np.ndarray) -> np.ndarray:
        from crossbrain.align.convolution import decode

        return decode(shared, subject_map.decoder, template.neighbours)

    def _train(self, group: Sequence[Responses], template: FeatureMaps) -> tuple[list[Filters], Outcome | None]:
        group = [replace(responses) for responses in group]  # what they cache goes with the chunk
        if group[0].width > _TRAINED_PARCELS * _PARCEL_SIZE:
            parcels = parcellate(np.asarray(self.coordinates, float), _PARCEL_SIZE)
            voxels = np.sort(np.concatenate(evenly_spaced(parcels, _TRAINED_PARCELS)))
            group, template = [responses.take(voxels) for responses in group], template.within(voxels)
        if not (known := known_rows(group, template.rows)).any():
            raise InputError(
                f"{self.title}: the {self.chunk} subjects with the most rows make the template, and these or others "
                "have no row in common with it. Raise chunk, or use a method such as gcca."
            )
        if (rows := self.split_rows(known)) is None:
            return self._linear_filters(group, np.flatnonzero(known), template), None
        from crossbrain.align.autoencoder_network import SubjectFilters

        build = partial(SubjectFilters, self, group, rows, template, self._linear_filters(group, rows[0], template))
        learner, outcome = self.trained(build, "anatomy" if template.rows is None else None)
        parts = (group[0].like(part.detach().cpu().numpy()) for part in (learner.encoders, learner.decoders))
        return [*map(Filters, *parts)], outcome

    def _linear_filters(self, group: Sequence[Responses], rows: np.ndarray, template: FeatureMaps) -> list[Filters]:
        """Ridge CCA with patches for rows. From random filters, descent finds no way to agree, and shrinks them."""
        rows, (_, n_voxels) = evenly_spaced(rows, _START_ROWS), template.neighbours.shape
        count = len(rows) * n_voxels
        picked = np.random.default_rng(self.random_state).choice(count, min(count, _START_PATCHES), replace=False)
        voxels, at = np.divmod(np.sort(picked), len(rows))
        around, penalty = template.neighbours[:, voxels], _START_PENALTY * len(picked)
        places, middle = np.where(around < 0, count, around * len(rows) + at), len(around) // 2

        def patches_of(volumes: np.ndarray, places: np.ndarray = places) -> np.ndarray:
            """Picked places × (channels · offsets), of rows × (channels · voxels)."""
            return np.pad(volumes.T.reshape(-1, count), ((0, 0), (0, 1))).take(places, axis=1).reshape(-1, len(at)).T

        group = [Responses(r.values[rows], r.present[rows]) for r in group]
        patches = [patches_of(responses.values) for responses in group]
        if template.rows is None:
            whitened = ((whitener(x, penalty).T @ x.T).T for x in patches)
            goal, taper = incremental_template(whitened, sum(r.mask[at] for r in group), self.n_filters)
            goal = widen(goal * taper, self.n_filters)
        else:
            goal = patches_of(template.rows[rows], places[middle])
        encoders = [ridge(x, goal, penalty).T[:, None] for x in patches]
        mean = _mean_maps(group, encoders, template) if template.rows is None else template.rows[rows]
        decoders = ridge(patches_of(mean), np.stack([x[:, middle] for x in patches]).T, penalty).T
        return [*map(Filters, encoders, decoders.reshape(len(group), 1, self.n_filters, -1))]


def _mean_maps(group: Sequence[Responses], encoders: Sequence[np.ndarray], template: FeatureMaps) -> np.ndarray:
    from crossbrain.align.convolution import encode

    total: Any = 0
    for responses, encoder in zip(group, encoders, strict=True):
        total += encode(replace(responses).values, encoder, template.neighbours)
    total *= reciprocal(sum(responses.mask for responses in group))
    return total
