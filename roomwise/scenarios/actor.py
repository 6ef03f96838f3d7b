"""The network of a trained policy. It needs torch, but not the library that trained it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rooms.errors import InputError

RULE_SCALE = 0.01
"""It makes a bit of the rules five times as loud as a usual input. PPO then learns a rule in far fewer steps."""


class Scaling(nn.Module):
    """Centres and scales each input, and tames heavy tails with asinh. It is fixed before training begins."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int, rule_bits: int) -> None:
        super().__init__()
        self._own = width - rule_bits
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, samples: np.ndarray) -> None:
        centre = np.median(samples, 0)
        usual, widest = np.quantile(np.abs(samples - centre), [0.75, 1], axis=0)
        scale = np.where(usual > 1e-6 * widest, usual, np.where(widest > 0, widest, 1))
        centre[self._own :], scale[self._own :] = 0, RULE_SCALE
        self.centre, self.scale = (torch.as_tensor(part, dtype=torch.float32) for part in (centre, scale))

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre) / self.scale
        # Written out, since torch's ONNX exporter has no asinh.
        return scaled.sign() * (scaled.abs() + (scaled * scaled + 1).sqrt()).log()


class Actor(nn.Module):
    """Flat observations, with the bits of the rules last, to the likeliest action."""

    def __init__(self, width: int, rule_bits: int, layers: Sequence[int], space: spaces.Space) -> None:
        super().__init__()
        if not (isinstance(space, spaces.Discrete) or (isinstance(space, spaces.Box) and space.is_bounded())):
            raise InputError(f"PPO here needs Discrete or bounded Box actions, not {space}; the wrappers take others")
        self.space, self.scaling, sizes = space, Scaling(width, rule_bits), [width, *layers]
        self.body = nn.Sequential(*(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.Tanh())))
        self.head = nn.Linear(sizes[-1], spaces.flatdim(space))

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.head(self.body(self.scaling(inputs)))
        if isinstance(self.space, spaces.Discrete):
            return outputs.argmax(1) + int(self.space.start)
        low, high = (torch.tensor(edge.tolist()) for edge in (self.space.low, self.space.high))
        return outputs.reshape(-1, *low.shape).maximum(low).minimum(high)

    @torch.no_grad()
    def decide(self, rows: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(rows)).numpy().astype(self.space.dtype)
