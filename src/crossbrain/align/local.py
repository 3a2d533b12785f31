"""Any aligner, run in parcels or in searchlights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crossbrain.align import checks
from crossbrain.align.base import Aligner, inner_aligner
from crossbrain.align.kernels import mean_of_present
from crossbrain.align.neighbourhoods import batches_by_size, padded, parcellate, radius_holding, scatter_add, spheres
from crossbrain.align.polar import polar
from crossbrain.align.procrustes import Hyperalignment
from crossbrain.align.responses import Responses, gather
from crossbrain.core.errors import InputError, check_choice, check_count, check_number
from crossbrain.core.identity import digest
from crossbrain.core.resources import require_memory, thriftily, using
from crossbrain.core.shelf import require_shelf
from crossbrain.core.storable import Storable
from crossbrain.core.tasks import run_tasks
from crossbrain.core.threads import WORTH_SHARING, map_if_large

_BATCH_VALUES = 1 << 19  # of one subject in one batch: enough to hide Python's overhead, few enough to stay in cache
_USUAL_SUBJECTS = 64  # more get smaller batches, as a batch holds all of them


@dataclass(frozen=True, eq=False)
class Parcels(Storable):
    """A batch of parcels. `kept` marks the shared columns that are more than padding."""

    columns: np.ndarray
    template: Any
    kept: np.ndarray


@dataclass(frozen=True, eq=False)
class Spheres(Storable):
    """A batch of searchlights. `anchor` turns each local template onto the sphere's anatomical mean."""

    columns: np.ndarray
    template: Any
    anchor: np.ndarray
    weights: np.ndarray


class Local(Aligner):
    """Runs `aligner` in each neighbourhood of columns; by default, Procrustes onto the anatomical mean.

    `method="piecewise"` joins the shared spaces of separate parcels: either `parcels`, a label for each column, or
    compact ones of at most `size` columns, cut from `coordinates`.

    `method="searchlight"` uses overlapping spheres of `radius` mm, by default those that hold about `size` columns.
    No column is further than `spacing` mm from a centre; the default is half the radius, and 0 puts a centre on
    every column. Each local template is turned onto its sphere's anatomical mean, and the results are averaged, so
    the shared space has the subjects' own columns (Guntupalli et al. 2016).
    """

    title = "Local alignment"
    batched = False

    def __init__(
        self,
        aligner: Aligner | None = None,
        coordinates: np.ndarray | None = None,
        method: str = "piecewise",
        size: int = 100,
        radius: float | None = None,
        spacing: float | None = None,
        parcels: Sequence[Any] | None = None,
        device: str = "auto",
    ) -> None:
        self.aligner = aligner
        self.coordinates = coordinates
        self.method = method
        self.size = size
        self.radius = radius
        self.spacing = spacing
        self.parcels = parcels
        self.device = device

    @property
    def _inner(self) -> Aligner:
        return inner_aligner(self.aligner, Hyperalignment(start="anatomy", n_iter=0), self.device)

    def _inner_on(self, columns: np.ndarray) -> Aligner:
        """The inner aligner, with the coordinates of these columns if it needs them."""
        if not self._inner.needs_coordinates:
            return self._inner
        places = None if self.coordinates is None else np.asarray(self.coordinates, dtype=float)[columns]
        return self._inner.set_params(coordinates=places)

    @property
    def supervised(self) -> bool:
        return self._inner.supervised

    @property
    def needs_shared_stimulus(self) -> bool:
        return self._inner.needs_shared_stimulus or self.method == "searchlight"

    @property
    def needs_common_columns(self) -> bool:
        return True

    def check_settings(self, n_rows: int, widths: Sequence[int]) -> None:
        check_choice("method", self.method, ("piecewise", "searchlight"))
        check_count("size", self.size)
        if self.method == "piecewise" and (self.radius, self.spacing) != (None, None):
            raise InputError('radius and spacing describe searchlights. Pass method="searchlight", or leave them out.')
        if self.method == "searchlight" and self.parcels is not None:
            raise InputError('parcels are for method="piecewise". Searchlights are made from coordinates.')
        if self.parcels is not None:
            if np.shape(self.parcels) != (widths[0],):
                raise InputError(
                    f"parcels has shape {np.shape(self.parcels)}; give a label for each of {widths[0]} columns."
                )
            count, largest = widths[0], int(np.unique(np.asarray(self.parcels, dtype=str), return_counts=True)[1].max())
        elif self.coordinates is None:
            raise InputError(
                f"{self.method.capitalize()} alignment needs to know where the columns are. Pass coordinates "
                "(columns × 3, in mm; x, y and z in a manifest's columns table), or use a method for the whole "
                "region, such as gcca."
            )
        else:
            places = checks.check_coordinates(self.coordinates, n_rows, widths[0])
            count, largest = (widths[0], min(self.size, widths[0]))
            if self.method == "searchlight":
                count, largest = self._estimate_spheres(places)
        if self._inner.needs_coordinates and self.coordinates is not None:
            checks.check_coordinates(self.coordinates, n_rows, widths[0])
        self._inner_on(np.arange(largest)).check_settings(n_rows, [largest] * len(widths))
        kept = min(largest, getattr(self._inner, "n_components", None) or 3 * n_rows // 2)
        require_memory(4 * count * 3 * kept, self.title, "Use smaller or fewer neighbourhoods.")
        require_shelf(4 * count * kept * len(widths), self.title)

    def check_subject(self, title: str, responses: Responses, template: list | None) -> None:
        batch = None if template is None else template[0]
        columns = np.arange(1) if batch is None else batch.columns
        self._inner.check_subject(title, responses.take(columns), None if batch is None else batch.template)

    def describe_template(self, template: list) -> str:
        count = sum(batch.columns.size // batch.columns.shape[-1] for batch in template)
        where = "parcels" if self.method == "piecewise" else "searchlights"
        accounts = {self._inner.describe_template(batch.template) for batch in template}
        return f"{accounts.pop() if len(accounts) == 1 else self._inner.title} in {count} {where}"

    def error_curve_of(self, template: list) -> pd.DataFrame | None:
        """The mean over neighbourhoods. One that has stopped counts with its last errors."""
        curves = [curve for batch in template if (curve := self._inner.error_curve_of(batch.template)) is not None]
        if not curves:
            return None
        steps = pd.RangeIndex(max(map(len, curves)), name="step")
        return (
            pd.concat([c.set_index("step").reindex(steps).ffill() for c in curves]).groupby("step").mean().reset_index()
        )

    def fit_group(self, group: Sequence[Responses]) -> tuple[list, list[list]]:
        members, weights = self._neighbourhoods()
        n_values = min(_BATCH_VALUES, _BATCH_VALUES * _USUAL_SUBJECTS // len(group))
        budget = n_values // max(group[0].n_rows, self.size) if self._inner.batched else 0

        def fit_batch(indices: list[int]) -> tuple[Parcels | Spheres, list]:
            single = ... if self._inner.batched else 0
            columns = padded([members[i] for i in indices], -1)[single]
            local = [responses.take(columns) for responses in group]
            if weights is None:
                return self._fit_parcels(local, columns)
            return self._fit_spheres(local, columns, padded([weights[i] for i in indices], 0)[single])

        batches, peak = batches_by_size(list(map(len, members)), budget), thriftily(12 * n_values * len(group))
        if len(group) * group[0].size < WORTH_SHARING:
            fitted = list(map(fit_batch, batches))
        else:
            job = group[0].key and digest([self, members, weights, [responses.key for responses in group]])
            with using(client=None):  # a batch needs a part of every subject, so a worker would have to read them all
                fitted = run_tasks(fit_batch, batches, "Aligning locally", (lambda i: (job, i)) if job else None, peak)
        return [batch for batch, _ in fitted], [[maps[i] for _, maps in fitted] for i in range(len(group))]

    def fit_map(self, responses: Responses, template: list) -> list:
        def fit_batch(batch: Parcels | Spheres) -> Any:
            return self._inner_on(batch.columns).solve_maps([responses.take(batch.columns)], batch.template)[0]

        return map_if_large(fit_batch, template, responses.size)

    def apply_map(self, subject_map: list, template: list, rows: np.ndarray) -> np.ndarray:
        inner = self._inner
        mapped = (
            (batch, inner.apply_map(own, batch.template, gather(rows, batch.columns)))
            for own, batch in zip(subject_map, template, strict=True)
        )
        if isinstance(template[0], Parcels):
            return np.hstack([np.moveaxis(shared, -2, 0)[:, batch.kept] for batch, shared in mapped])
        total = np.zeros(rows.shape[::-1], rows.dtype)
        for batch, shared in mapped:
            scatter_add(total, shared @ batch.anchor * batch.weights, batch.columns)
        return total.T

    def invert_map(self, subject_map: list, template: list, shared: np.ndarray) -> np.ndarray:
        total, start = np.zeros((1 + max(batch.columns.max() for batch in template), len(shared)), shared.dtype), 0
        for own, batch in zip(subject_map, template, strict=True):
            if isinstance(batch, Parcels):
                places = np.where(batch.kept, start + np.cumsum(batch.kept).reshape(batch.kept.shape) - 1, -1)
                start += batch.kept.sum()
                back = self._inner.invert_map(own, batch.template, gather(shared, places))
            else:
                local = gather(shared, batch.columns) @ batch.anchor.mT
                back = self._inner.invert_map(own, batch.template, local) * batch.weights
            scatter_add(total, back, batch.columns)
        return total.T

    def _neighbourhoods(self) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
        if self.parcels is not None:
            codes = np.unique(np.asarray(self.parcels, dtype=str), return_inverse=True)[1]
            return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]), None
        places = np.asarray(self.coordinates, dtype=float)
        if self.method == "piecewise":
            return parcellate(places, self.size), None
        return spheres(places, *self._radius_and_spacing(places))

    def _radius_and_spacing(self, places: np.ndarray) -> tuple[float, float]:
        if self.radius is not None:
            check_number("radius", self.radius, 0, above=True)
        radius = self.radius or radius_holding(places, self.size)
        if self.spacing is not None:
            check_number("spacing", self.spacing, 0, radius)
        return radius, radius / 2 if self.spacing is None else self.spacing

    def _estimate_spheres(self, places: np.ndarray) -> tuple[int, int]:
        """The columns of all spheres together, and of the largest, from a sample of centres."""
        from scipy.spatial import KDTree

        tree, sample = KDTree(places), places[:: max(1, len(places) // 200)]
        held, claimed = (
            tree.query_ball_point(sample, r * (1 + 1e-9), return_length=True) for r in self._radius_and_spacing(places)
        )
        return int(len(places) * held.mean() / max(1, claimed.mean() / 2)), int(held.max())

    def _fit_parcels(self, local: list[Responses], columns: np.ndarray) -> tuple[Parcels, list]:
        template, maps = self._inner_on(columns).solve(local)
        probe = np.random.default_rng(0).standard_normal((2, columns.shape[-1])) * (columns[..., None, :] >= 0)
        reach = sum(np.abs(self._inner.apply_map(own, template, local[0].like(probe))).sum(axis=-2) for own in maps)
        return Parcels(columns, template, reach > 1e-6 * np.max(reach)), maps

    def _fit_spheres(self, local: list[Responses], columns: np.ndarray, weights: np.ndarray) -> tuple[Spheres, list]:
        template, maps = self._inner_on(columns).solve(local)
        present = [responses.mask for responses in local]
        mapped = [r.mask * self._inner.apply_map(own, template, r.values) for own, r in zip(maps, local, strict=True)]
        anatomy = mean_of_present([responses.values for responses in local], present)
        anchor = polar(mean_of_present(mapped, present).mT @ anatomy)
        return Spheres(columns, template, anchor, local[0].like(weights[..., None, :])), maps
