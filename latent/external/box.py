"""A learned policy with continuous (`Box`) actions, frozen."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.inputs import flat_size, flatten
from latent.learned import LatentPolicy
from latent.protocol import Inputs

CLIP = 10.0
"""The most standard deviations from its mean at which a network sees an input."""


class BoxNetwork(nn.Module):
    """From inputs to actions [n, size] within their bounds: standardisation, then a perceptron with tanh units."""

    mean: Tensor
    deviation: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, space: spaces.Dict, size: int, width: int) -> None:
        super().__init__()
        self.space, self.size, self.width = space, size, width
        inputs = flat_size(space)
        self.hidden = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh())
        self.out = nn.Linear(width, size)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))
        self.register_buffer("low", -torch.ones(size))
        self.register_buffer("high", torch.ones(size))

    @classmethod
    def within(cls, space: spaces.Dict, box: spaces.Box, width: int) -> "BoxNetwork":
        """An untrained network for the actions of `box`."""
        network = cls(space, int(np.prod(box.shape)), width)
        network.low, network.high = (torch.tensor(bound.ravel(), dtype=torch.float32) for bound in (box.low, box.high))
        return network

    def standardise(self, flat: Tensor) -> Tensor:
        return ((flat - self.mean) / self.deviation).clamp(-CLIP, CLIP)

    def stretch(self, outputs: Tensor) -> Tensor:
        """`outputs` [n, size] in the units of the actions: -1 and 1 become the bounds, where both are finite."""
        half = (self.high - self.low) / 2
        bounded = half < torch.inf
        return torch.where(bounded, self.low + half, 0) + torch.where(bounded, half, 1) * outputs

    def actions(self, outputs: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(self.stretch(outputs), self.low), self.high)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.actions(self.out(self.hidden(self.standardise(flatten(inputs, self.space)))))


@dataclass(frozen=True, eq=False)
class BoxPolicy(LatentPolicy):
    """`control` acts. The other networks were fitted to it, and only name the latent state and model its changes."""

    control: Any = field(kw_only=True)
    """A `BoxNetwork`, or for an export any module from inputs to actions [n, size]."""

    @classmethod
    def of(cls, fitted: LatentPolicy, control: nn.Module) -> "BoxPolicy":
        parts: dict[str, Any] = {each.name: getattr(fitted, each.name) for each in fields(LatentPolicy)}
        parts["on_bits"] = False
        return cls(**parts, control=control.eval().requires_grad_(False))

    def choose(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Codes [n] and actions [n, size]."""
        return super().choose(inputs)[0], self.control(inputs)

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {f"control.{name}": tensor for name, tensor in self.control.state_dict().items()}
