"""What learners and latent models share: the feature extractor, and a few tensor functions."""

import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.inputs import is_image
from latent.protocol import Inputs
from latent.sparse import BitLinear
from latent.vision import FrameEncoder
from rooms.protocol import ALLOWED

FORBIDDEN = -1e9
"""The score of an action that a shield does not allow."""


def binarise(logits: Tensor) -> Tensor:
    """Exactly 0 or 1, with the gradient of a sigmoid."""
    hard = (logits > 0).float()
    if not logits.requires_grad:
        return hard
    soft = torch.sigmoid(logits)
    return hard + (soft - soft.detach())


def mask(scores: Tensor, inputs: Inputs) -> Tensor:
    return scores.masked_fill(~inputs[ALLOWED], FORBIDDEN) if ALLOWED in inputs else scores


def anneal(optimiser: torch.optim.Optimizer, learning_rate: float, progress: float) -> None:
    """Decay the learning rate linearly, to 2% of its first value."""
    for group in optimiser.param_groups:
        group["lr"] = learning_rate * max(1 - progress, 0.02)


class Trunk(nn.Module):
    """From inputs to a vector of features: a first layer for each key, summed, and then dense layers."""

    def __init__(self, space: spaces.Dict, width: int, layers: int = 2) -> None:
        super().__init__()
        self.keys = list(space.keys())
        self.first = nn.ModuleList(self._first_layer(part, width) for part in space.values())
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))

    @staticmethod
    def _first_layer(part: spaces.Space, width: int) -> nn.Module:
        if isinstance(part, spaces.MultiBinary):
            return BitLinear(spaces.flatdim(part), width)
        if is_image(part):
            rows, columns, depth = part.shape or ()
            return FrameEncoder((rows, columns, depth), width)
        return nn.Sequential(nn.Flatten(), nn.Linear(spaces.flatdim(part), width))

    def forward(self, inputs: Inputs) -> Tensor:
        first, *others = (layer(inputs[key]) for key, layer in zip(self.keys, self.first, strict=True))
        features = sum(others, first).relu_()
        for layer in self.hidden:
            features = layer(features).relu_()
        return features
