"""A layer of gated recurrent units, on positions × windows × units. This module imports PyTorch.

Its gradient is written out: on a processor, PyTorch's own spends more on bookkeeping than on arithmetic.
"""

from typing import Any

import torch
from torch import Tensor


class GatedRecurrence(torch.autograd.Function):
    """The states of `torch.nn.GRU` with these recurrent weights and bias, from the sums that its `inputs` give."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
        width, weights = weights.shape[1], weights.to(inputs.dtype)
        sums, proposal = inputs + bias.to(inputs.dtype), inputs[..., 2 * width :].clone()
        gates, (reset, keep, recalled) = sums[..., : 2 * width], sums.chunk(3, dim=2)
        recalled.copy_(bias[2 * width :])
        states = inputs.new_zeros(len(inputs) + 1, inputs.shape[1], width)
        state, transposed = states[0], weights.T.contiguous()
        for now in zip(sums, gates, reset, keep, recalled, proposal, states[1:], strict=True):
            sums_now, gates_now, reset_now, keep_now, recalled_now, proposal_now, room = now
            sums_now.addmm_(state, transposed)
            gates_now.sigmoid_()
            state = torch.lerp(proposal_now.addcmul_(reset_now, recalled_now).tanh_(), state, keep_now, out=room)
        context.save_for_backward(weights, reset, keep, recalled, proposal, states)
        return states[1:]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, reset, keep, recalled, proposal, states = context.saved_tensors
        # The slopes of a state in each of its sums need no loop. Only the gradient of the states does.
        taken = 1 - keep
        by_proposal = taken.addcmul(taken, proposal.square(), value=-1)
        by_recalled = by_proposal * reset
        by_reset = (1 - reset).mul_(recalled).mul_(by_recalled)
        of_sums = torch.stack([by_reset, (states[1:] - proposal).mul_(taken), by_recalled], dim=2)
        of_states, flat = torch.cat([torch.zeros_like(gradient[:1]), gradient]), of_sums.flatten(2)
        of_state = of_states[-1]
        steps = zip(of_sums, flat, keep, of_states[1:, :, None], of_states[:-1], strict=True)
        for slopes, flat_slopes, keep_now, upright, of_earlier in reversed(list(steps)):
            slopes.mul_(upright)
            of_state = of_earlier.addcmul_(of_state, keep_now).addmm_(flat_slopes, weights)
        of_weights, of_bias = flat.flatten(0, 1).T @ states[:-1].flatten(0, 1), flat.sum(dim=(0, 1))
        torch.mul(by_proposal, of_states[1:], out=of_sums[:, :, 2])  # the inputs' third sum bypasses the reset gate
        return flat, of_weights, of_bias
