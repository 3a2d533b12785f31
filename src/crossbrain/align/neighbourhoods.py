"""Parcels and spheres of columns, and the padded batches in which they are fitted."""

from collections.abc import Sequence

import numpy as np


def parcellate(coordinates: np.ndarray, size: int) -> list[np.ndarray]:
    """Compact parcels of equal size, at most `size`, made by cutting again and again across the longest axis."""

    def cut(columns: np.ndarray, n_parcels: int) -> list[np.ndarray]:
        if n_parcels == 1:
            return [np.sort(columns)]
        if n_parcels == len(columns):
            return list(np.sort(columns)[:, None])
        centred = coordinates[columns] - coordinates[columns].mean(axis=0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        ordered = columns[np.argsort(centred @ (axis * np.sign(axis[np.abs(axis).argmax()])), kind="stable")]
        half = n_parcels // 2
        border = len(columns) * half // n_parcels
        return cut(ordered[:border], half) + cut(ordered[border:], n_parcels - half)

    return cut(np.arange(len(coordinates)), -(-len(coordinates) // size))


def radius_holding(coordinates: np.ndarray, size: int) -> float:
    """The radius of a typical sphere of `size` columns."""
    from scipy.spatial import KDTree

    sample = coordinates[:: max(1, len(coordinates) // 500)]
    return float(np.median(KDTree(coordinates).query(sample, [min(size, len(coordinates))])[0]))


def spheres(coordinates: np.ndarray, radius: float, spacing: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Spheres whose centres leave no column further off than `spacing`, and the weight of each column in each.

    Weights fall with the distance from the centre, and add to 1 for each column.
    """
    from scipy.spatial import KDTree

    tree, covered, members, weights = KDTree(coordinates), np.zeros(len(coordinates), dtype=bool), [], []
    for centre, place in enumerate(coordinates):
        if not covered[centre]:
            columns = np.array(tree.query_ball_point(place, radius * (1 + 1e-9), return_sorted=True))
            distances = np.linalg.norm(coordinates[columns] - place, axis=1)
            covered[columns[distances <= spacing]] = True
            members.append(columns)
            weights.append(1.01 - distances / (radius or 1))
    totals = np.bincount(np.concatenate(members), np.concatenate(weights))
    return members, [weight / totals[columns] for columns, weight in zip(members, weights, strict=True)]


def batches_by_size(sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Neighbourhoods in groups of like size, each with at most about `budget` columns once padded."""
    groups: list[list[int]] = []
    for index in np.argsort(sizes, kind="stable").tolist():
        if not groups or sizes[index] * (len(groups[-1]) + 1) > budget or sizes[index] > 1.2 * sizes[groups[-1][0]] + 1:
            groups.append([])
        groups[-1].append(index)
    return groups


def padded(lists: Sequence[np.ndarray], fill: float) -> np.ndarray:
    table = np.full((len(lists), max(map(len, lists))), fill, dtype=lists[0].dtype)
    for line, values in zip(table, lists, strict=True):
        line[: len(values)] = values
    return table


def scatter_add(total: np.ndarray, values: np.ndarray, columns: np.ndarray) -> None:
    """Add (..., rows, p) values to their (..., p) columns of `total`, which is columns × rows."""
    by_column = np.swapaxes(values, -1, -2).reshape(-1, columns.shape[-1], values.shape[-2])
    for own, part in zip(columns.reshape(-1, columns.shape[-1]), by_column, strict=True):
        total[own[own >= 0]] += part[own >= 0]
