"""What learners and latent models share: feature extractors for vectors, bits and images, and tensor functions."""

import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.inputs import is_image
from latent.protocol import Inputs
from latent.sparse import BitLinear
from rooms.protocol import ALLOWED

FORBIDDEN = -1e9
"""The score of an action that a shield does not allow."""
_PATCHES = 400
"""The first layer cuts a frame into at most about this many patches, which bounds the cost of the rest."""
_COLUMNS = 24
"""The last layer leaves no more columns than this."""


def binarise(logits: Tensor) -> Tensor:
    """Exactly 0 or 1, with the gradient of a sigmoid (a straight-through estimator)."""
    hard = (logits > 0).float()
    if not logits.requires_grad:
        return hard
    soft = torch.sigmoid(logits)
    return hard + (soft - soft.detach())


def mask(scores: Tensor, inputs: Inputs) -> Tensor:
    """`scores` [n, actions], with `FORBIDDEN` wherever the inputs' action mask forbids the action."""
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


class FrameEncoder(nn.Module):
    """A small convolutional network from uint8 frames [n, height, width, depth] to features [n, width].

    The second layer reads whole columns: in a level camera's view a thing looks the same at any bearing, while its
    height in the frame tells its distance. The features come before their activation, so that they can be summed with
    those of other inputs.
    """

    def __init__(self, shape: tuple[int, int, int], width: int) -> None:
        super().__init__()
        rows, columns, depth = shape
        patch = max(1, min(rows, columns, round((rows * columns / _PATCHES) ** 0.5)))
        # Padding keeps the last rows and columns in view where the patch does not divide the frame.
        padding = (-rows % patch + 1) // 2, (-columns % patch + 1) // 2
        rows, columns = (rows + 2 * padding[0]) // patch, (columns + 2 * padding[1]) // patch
        stride = -(-columns // _COLUMNS)
        convolutions = (
            nn.Conv2d(depth, 16, patch, patch, padding),
            nn.Conv2d(16, 64, (rows, 3), padding=(0, 1)),
            nn.Conv2d(64, 32, (1, 2 * stride + 1), (1, stride), (0, stride)),
        )
        self.layers = nn.Sequential()
        for convolution in convolutions:
            assert convolution.bias is not None
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            nn.init.zeros_(convolution.bias)
            self.layers.extend([convolution, nn.ReLU(inplace=True)])
        features = 32 * -(-columns // stride)
        self.norm = nn.LayerNorm(features, elementwise_affine=False)
        self.out = nn.Linear(features, width)

    def forward(self, frames: Tensor) -> Tensor:
        # The permutations move no data: the convolutions keep the channels last, which is fastest on a CPU.
        # The norm makes up for the scale of the pixels, be they colours up to 255 or a grid's small codes.
        pixels = frames.to(torch.float32).mul_(1 / 64)
        pixels = pixels.sub_(pixels.mean((1, 2, 3), keepdim=True)).permute(0, 3, 1, 2)
        return self.out(self.norm(self.layers(pixels).permute(0, 2, 3, 1).flatten(1)))
