"""Convolution within a mask, by gathering each voxel's neighbours. Importing this module imports PyTorch.

Volumes are (..., channels, voxels, rows), and filters (..., outputs, channels, offsets). `neighbours` are as
`cube_neighbours` gives them, so a mask costs only its own voxels.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crossbrain.core.devices import computing

RANGE = 5.0  # where tanh levels off, in standard deviations: far enough out for the start to be nearly linear
_CACHED_VALUES = 1 << 19  # of patches at a time, which stay in the processor's cache
_DEVICE_VALUES = 1 << 26


def _patches(volumes: Tensor, neighbours: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """One run of voxels · rows after another, and its (..., channels · offsets, run) patches."""
    *leading, _, n_voxels, n_rows = volumes.shape
    padded = torch.nn.functional.pad(volumes, (0, 0, 1, 0)).flatten(0, -3).contiguous()  # axis 1 is the quick one
    step = max(1, (_CACHED_VALUES if volumes.is_cpu else _DEVICE_VALUES) // (len(padded) * len(neighbours) * n_rows))
    for start, places in zip(range(0, n_voxels, step), (neighbours + 1).split(step, dim=1), strict=True):
        patches = padded.index_select(1, places.flatten()).view(*leading, -1, places.shape[1] * n_rows)
        yield slice(start * n_rows, (start + step) * n_rows), patches


def _joined(pieces: list[Tensor], like: Tensor) -> Tensor:
    return (torch.cat(pieces, dim=-1) if pieces[1:] else pieces[0]).unflatten(-1, like.shape[-2:]).to(like.dtype)


class _Convolution(torch.autograd.Function):
    """Patches are many times the size of the volumes, so the gradient gathers them again."""

    @staticmethod
    def forward(context: Any, volumes: Tensor, filters: Tensor, neighbours: Tensor) -> Tensor:
        context.save_for_backward(volumes, filters, neighbours)
        return _joined([filters.flatten(-2) @ patches for _, patches in _patches(volumes, neighbours)], volumes)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, Tensor, None]:
        volumes, filters, neighbours = context.saved_tensors
        if not context.needs_input_grad[0]:
            flat = slopes.flatten(-2)
            total: Any = sum(patches @ flat[..., run].mT for run, patches in _patches(volumes, neighbours))
            return None, total.mT.reshape(filters.shape), None
        # The patches of the slopes give both gradients, at the opposite offsets, which are those in reverse order.
        mirrored, pieces, total = filters.transpose(-3, -2).flip(-1), [], 0
        for run, patches in _patches(slopes, neighbours):
            pieces.append(mirrored.flatten(-2) @ patches)
            total = total + patches @ volumes.flatten(-2)[..., run].mT
        return _joined(pieces, volumes), total.mT.reshape(mirrored.shape).transpose(-3, -2).flip(-1), None


def convolve(volumes: Tensor, filters: Tensor, neighbours: Tensor) -> Tensor:
    """The volumes under the filters, with zeros outside the mask. Both have the same leading axes."""
    return _Convolution.apply(volumes, filters, neighbours)


def feature_maps(volumes: Tensor, filters: Tensor, neighbours: Tensor, shares: Tensor | None = None) -> Tensor:
    """RANGE tanh(convolution / RANGE), by way of the sigmoid, which takes a quarter of the time.

    With `shares`, the sum of the maps over their first axis, each times its share.
    """
    sigmoid = convolve(volumes, filters * (2 / RANGE), neighbours).sigmoid()
    if shares is None:
        return sigmoid.mul(2 * RANGE).sub_(RANGE)
    return (sigmoid * (2 * RANGE * shares)).sum(0) - RANGE * shares.sum(0)


@computing("The convolutional autoencoder", "Map fewer rows at a time.")
def encode(rows: np.ndarray, filters: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Rows × (feature maps · voxels) of one subject."""
    maps = feature_maps(torch.tensor(rows).T[None], torch.tensor(filters), torch.tensor(neighbours))
    return maps.flatten(0, 1).T.numpy()


@computing("The convolutional autoencoder", "Map fewer rows at a time.")
def decode(shared: np.ndarray, filters: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    maps = torch.tensor(shared).T.unflatten(0, (filters.shape[1], -1))
    return convolve(maps, torch.tensor(filters), torch.tensor(neighbours))[0].T.numpy()
