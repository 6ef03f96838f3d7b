"""What learners and latent models share: feature extractors for vectors, bits and images, and tensor functions."""

from typing import NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor, nn

from latent.bitmaps import BitmapEncoder
from latent.inputs import is_image, unpack
from latent.protocol import Inputs
from latent.sparse import BitLinear
from rooms.protocol import ALLOWED, CLOCK

FORBIDDEN = -1e9
"""The score of an action that a shield does not allow."""
_PATCHES = 400
"""The first layer cuts a frame into at most about this many patches, which bounds the cost of the rest."""
_COLUMNS = 24
"""The last layer leaves no more columns than this."""
_SMALL_IMAGE = 1024
"""An image of no more values is mostly a grid of codes, on which convolutions cost much and gain little."""
_MAX_DEVIATIONS = 5.0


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


class Veto(NamedTuple):
    """Penalties on actions, for what the last bits of a binary input say against them."""

    key: str
    penalties: Tensor
    """[bits, actions], for a whole number of bytes."""

    def apply(self, scores: Tensor, inputs: Inputs) -> Tensor:
        """`scores` [n, actions], less the penalties of the bits that are set."""
        bits = self.penalties.shape[0]
        return scores - unpack(inputs[self.key][:, -int(bits) // 8 :], bits) @ self.penalties


class Trunk(nn.Module):
    """From inputs to a vector of features: a first layer for each key, summed, and then dense layers."""

    def __init__(
        self,
        space: spaces.Dict,
        width: int,
        layers: int = 2,
        normalise: bool = False,
        clocked: bool = False,
        bitmap: tuple[int, int, int] | None = None,
    ) -> None:
        """If `normalise`, numbers and small images are standardised, as the clock is if `clocked`. See `Numbers`.

        With the shape of a `bitmap`, binary inputs go through a `BitmapEncoder`.
        """
        super().__init__()
        sizes = {key: spaces.flatdim(part) for key, part in space.items() if normalise and _is_numbers(part)}
        self.keys = [key for key in space.keys() if key not in sizes]  # noqa: SIM118
        self.first = nn.ModuleList(self._first_layer(space[key], width, bitmap) for key in self.keys)
        sizes |= {CLOCK: 1} if clocked else {}
        self.numbers = Numbers(sizes, width) if sizes else None
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))

    @staticmethod
    def _first_layer(part: spaces.Space, width: int, bitmap: tuple[int, int, int] | None) -> nn.Module:
        if isinstance(part, spaces.MultiBinary):
            size = spaces.flatdim(part)
            return BitmapEncoder(size, bitmap, width) if bitmap else BitLinear(size, width)
        if is_image(part):
            rows, columns, depth = part.shape or ()
            return FrameEncoder((rows, columns, depth), width)
        return nn.Sequential(nn.Flatten(), nn.Linear(spaces.flatdim(part), width))

    def forward(self, inputs: Inputs) -> Tensor:
        parts = [layer(inputs[key]) for key, layer in zip(self.keys, self.first, strict=True)]
        first, *others = parts if self.numbers is None else [*parts, self.numbers(inputs)]
        features = sum(others, first).relu_()
        for layer in self.hidden:
            features = layer(features).relu_()
        return features


def _is_numbers(part: spaces.Space) -> bool:
    return isinstance(part, spaces.Box) and (not is_image(part) or spaces.flatdim(part) <= _SMALL_IMAGE)


class Numbers(nn.Module):
    """A linear layer on the inputs named in `sizes`, standardised by the moments of all that it `observe`s."""

    mean: Tensor
    variance: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, sizes: dict[str, int], width: int) -> None:
        super().__init__()
        self.sizes, size = sizes, sum(sizes.values())
        self.linear = nn.Linear(size, width)
        for name, value in {"mean": 0.0, "variance": 1.0, "scale": 1.0}.items():
            self.register_buffer(name, torch.full((size,), value))
        self.register_buffer("count", torch.tensor(0))

    def _joined(self, inputs: Inputs) -> Tensor:
        return torch.cat([inputs[key].reshape(-1, size).float() for key, size in self.sizes.items()], 1)

    def observe(self, inputs: Inputs) -> None:
        """Add a batch to the running moments (Chan et al., 1979)."""
        values = self._joined(inputs)
        self.count += len(values)
        share = len(values) / int(self.count)
        variance, mean = torch.var_mean(values, 0, correction=0)
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
        torch.rsqrt(self.variance + 1e-12, out=self.scale)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.linear(((self._joined(inputs) - self.mean) * self.scale).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))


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
