"""The network that reads camera frames."""

import torch
from torch import Tensor, nn

_PATCHES = 400
"""The first layer cuts a frame into at most about this many patches, which bounds the cost of the rest."""

_CELLS = 24
"""Layers halve the picture until it has no more cells than this."""


class FrameEncoder(nn.Module):
    """A small convolutional network from uint8 frames [n, height, width, depth] to features [n, width].

    The features come before their activation, so that they can be summed with those of other inputs.
    """

    def __init__(self, shape: tuple[int, int, int], width: int) -> None:
        super().__init__()
        rows, columns, depth = shape
        patch = max(1, min(rows, columns, round((rows * columns / _PATCHES) ** 0.5)))
        channels = 16
        # Padding keeps the last rows and columns in view where the patch does not divide the frame.
        padding = (-rows % patch + 1) // 2, (-columns % patch + 1) // 2
        layers: list[nn.Module] = [nn.Conv2d(depth, channels, patch, patch, padding), nn.ReLU(inplace=True)]
        rows, columns = (rows + 2 * padding[0]) // patch, (columns + 2 * padding[1]) // patch
        while rows * columns > _CELLS:
            layers += [nn.Conv2d(channels, 32, 3, 2, 1), nn.ReLU(inplace=True)]
            rows, columns, channels = (rows + 1) // 2, (columns + 1) // 2, 32
        self.layers = nn.Sequential(*layers)
        self.norm = nn.LayerNorm(rows * columns * channels, elementwise_affine=False)
        self.out = nn.Linear(rows * columns * channels, width)
        for layer in layers:
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)

    def forward(self, frames: Tensor) -> Tensor:
        # The permutations move no data: the convolutions keep the channels last, which is fastest on a CPU.
        # The norm makes up for the scale of the pixels, be they colours up to 255 or a grid's small codes.
        pixels = frames.to(torch.float32).mul_(1 / 64).permute(0, 3, 1, 2)
        return self.out(self.norm(self.layers(pixels).permute(0, 2, 3, 1).flatten(1)))
