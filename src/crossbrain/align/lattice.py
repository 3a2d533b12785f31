"""The voxel grid that coordinates lie on."""

import numpy as np

from crossbrain.core.errors import InputError

_OFF_GRID = 0.2  # of a voxel


def grid_indices(coordinates: np.ndarray) -> np.ndarray:
    """Each column's whole-numbered place on a rectangular grid, which may be turned, and have unequal steps."""
    origins = coordinates[:: max(1, len(coordinates) // 16)]
    gaps, axes = (coordinates - origins[:, None]).reshape(-1, 3), list[np.ndarray]()
    lengths = np.linalg.norm(gaps, axis=1)
    least = _OFF_GRID * np.min(lengths, where=lengths > 0, initial=np.inf)
    while len(axes) < 3 and (lengths > least).any():
        axis = gaps[np.where(lengths > least, lengths, np.inf).argmin()]
        axes.append(axis / (axis @ axis))
        gaps = gaps - np.outer(gaps @ axes[-1], axis)
        lengths = np.linalg.norm(gaps, axis=1)
    places = (coordinates - coordinates[0]) @ np.reshape(axes, (-1, 3)).T
    indices = np.round(places).astype(int)
    if np.abs(places - indices).max(initial=0) > _OFF_GRID or len(np.unique(indices, axis=0)) < len(indices):
        raise InputError(
            "The coordinates are not those of distinct voxels of one grid, which a convolution needs. "
            "For regions and surfaces use another method, such as dha or searchlight."
        )
    return indices


def cube_neighbours(indices: np.ndarray, size: int) -> np.ndarray:
    """For each offset in a cube of odd side `size`, the column at that offset from each column, or -1.

    The middle line is the offset 0. Offsets at which no column has a neighbour are left out.
    """
    if not indices.size:
        return np.zeros((1, 1), int)
    shape = np.ptp(indices, axis=0) + size  # with a margin, so that no offset wraps around
    strides = np.cumprod([1, *shape[:-1]])
    keys, offsets = indices @ strides, np.argwhere(np.ones((size,) * len(shape))) - size // 2
    order, lines = np.argsort(keys), []
    for step in offsets @ strides:
        columns = order[np.searchsorted(keys, keys + step, sorter=order).clip(max=len(keys) - 1)]
        if (found := keys[columns] == keys + step).any():
            lines.append(np.where(found, columns, -1))
    return np.stack(lines)
