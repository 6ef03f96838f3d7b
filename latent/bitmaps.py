"""A convolutional encoder for a packed egocentric bitmap, whose convolution costs only as much as the set bits."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from latent.inputs import unpack
from latent.sparse import BitLinear, move_bits
from rooms.errors import InputError

KERNEL = 7
"""The side and the stride of the filters. One patch is centred on the middle of the bitmap, where the agent is."""
FILTERS = 16


class BitmapEncoder(nn.Module):
    """From `size` packed bits, which begin with a bitmap of `shape` (channels, rows, columns), to features [n, width].

    The middle patch and the bits after the bitmap also get linear layers of their own: a few shared filters cannot tell
    exactly where the things beside the agent are. The features come before their activation.
    """

    places: Tensor
    """For each input bit, its place among the patches, each of which is a run of whole bytes. The rest come last."""

    def __init__(self, size: int, shape: tuple[int, int, int], width: int) -> None:
        super().__init__()
        if (area := math.prod(shape)) > size:
            raise InputError(f"rainbow.bitmap describes {area:,} bits, but the observation has only {size:,}")
        channel, *cell = np.indices(shape).reshape(3, -1)
        margins = [(KERNEL // 2 - side // 2) % KERNEL for side in shape[1:]]
        (down, row), (across, column) = (
            np.divmod(at + margin, KERNEL) for at, margin in zip(cell, margins, strict=True)
        )
        self.patches = int((down.max() + 1) * (across.max() + 1))
        self.convolution = BitLinear(-(-shape[0] * KERNEL**2 // 64) * 64, FILTERS)
        self.convolution.weight.data *= 4
        self.bias = nn.Parameter(torch.zeros(FILTERS))
        self.dense = nn.Linear(self.patches * FILTERS, width)
        self.rest = BitLinear(max(-(-size // 8) * 8 - area, 1), width)
        self.patch_bits = len(self.convolution.weight)
        self.near = BitLinear(self.patch_bits, width)
        middle = shape[1] // 2 * shape[2] + shape[2] // 2
        self.middle = int(down[middle] * (across.max() + 1) + across[middle])
        self.bitmap_bits = self.patches * self.patch_bits
        inside = (down * (across.max() + 1) + across) * self.patch_bits + (channel * KERNEL + row) * KERNEL + column
        places = np.append(inside, self.bitmap_bits + np.arange(-(-size // 8) * 8 - area))
        self.register_buffer("places", torch.from_numpy(places), persistent=False)

    def forward(self, packed: Tensor) -> Tensor:
        total = self.bitmap_bits + len(self.rest.weight)
        if packed.is_cpu and not torch.jit.is_tracing():
            if 8 * packed.shape[1] != len(self.places):
                raise ValueError(f"expected {len(self.places) // 8} bytes of bits, and got {packed.shape[1]}")
            moved = torch.zeros(len(packed), total // 8, dtype=torch.uint8)
            move_bits(packed.contiguous().numpy(), self.places.numpy(), moved.numpy())
            filtered = self.convolution(moved[:, : self.bitmap_bits // 8].reshape(-1, self.patch_bits // 8))
            near = moved[:, self.middle * self.patch_bits // 8 : (self.middle + 1) * self.patch_bits // 8]
            rest = self.rest(moved[:, self.bitmap_bits // 8 :]) + self.near(near)
        else:
            # A place that no bit moves to reads the zero that is appended here.
            sources = torch.full((total,), len(self.places), device=packed.device)
            sources = sources.scatter(0, self.places, torch.arange(len(self.places), device=packed.device))
            bits = nn.functional.pad(unpack(packed, len(self.places)), (0, 1))[:, sources]
            filtered = bits[:, : self.bitmap_bits].reshape(-1, self.patch_bits) @ self.convolution.weight
            near = bits[:, self.middle * self.patch_bits : (self.middle + 1) * self.patch_bits]
            rest = bits[:, self.bitmap_bits :] @ self.rest.weight + near @ self.near.weight
        return self.dense((filtered + self.bias).relu_().reshape(-1, self.patches * FILTERS)) + rest
