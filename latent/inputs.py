"""Observations in the compact form that replay keeps and networks read."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from latent.protocol import Inputs
from rooms.protocol import ALLOWED, CLOCK, PACKED, Observation

_THUMBNAIL = 8


def pack(observation: Observation, space: spaces.Dict) -> dict[str, np.ndarray]:
    """The keys of `space`, with binary ones at eight bits to a byte, and any clock and mask of allowed actions.

    Bytes past the size in `space` are left out: see `rooms.protocol.Extended`.
    """
    packed = {}
    for key, part in space.items():
        if isinstance(part, spaces.MultiBinary):
            packed[key] = packed_bits(observation, key)[:, : -(-math.prod(part.shape) // 8)]
        else:
            packed[key] = np.ascontiguousarray(observation[key], np.uint8 if is_image(part) else np.float32)
    if ALLOWED in observation:
        packed[ALLOWED] = np.ascontiguousarray(observation[ALLOWED], np.bool_)
    if CLOCK in observation and CLOCK not in packed:
        packed[CLOCK] = np.ascontiguousarray(observation[CLOCK], np.int32)
    return packed


def packed_bits(observation: Observation, key: str) -> np.ndarray:
    """uint8 [n, bytes]: the binary `key` of a batch, at eight bits to a byte."""
    if PACKED in observation:
        return observation[PACKED]
    return np.packbits(observation[key].reshape(len(observation[key]), -1), axis=1, bitorder="little")


def to_inputs(packed: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> Inputs:
    """The arrays from `pack` as tensors on `device`."""
    return {key: torch.from_numpy(value).to(device) for key, value in packed.items()}


def is_image(part: spaces.Space) -> bool:
    return isinstance(part, spaces.Box) and len(part.shape) == 3 and part.dtype == np.uint8


def unpack(packed: Tensor, size: int) -> Tensor:
    """The first `size` bits of each row of uint8 `packed` [n, bytes], as floats [n, size]."""
    if packed.device.type == "cpu" and not torch.jit.is_tracing():
        return torch.from_numpy(np.unpackbits(packed.numpy(), axis=1, count=size, bitorder="little")).float()
    masks = 2 ** torch.arange(8, device=packed.device)
    return (packed.long()[..., None] // masks % 2).flatten(1)[:, :size].float()


def flatten(inputs: Inputs, space: spaces.Dict) -> Tensor:
    """The batch as floats [n, `flat_size(space)`], with images shrunk to thumbnails."""
    columns = []
    for key, part in space.items():
        if isinstance(part, spaces.MultiBinary):
            columns.append(unpack(inputs[key], spaces.flatdim(part)))
        elif is_image(part):
            image = inputs[key].permute(0, 3, 1, 2) / 255
            columns.append(functional.adaptive_avg_pool2d(image, _THUMBNAIL).flatten(1))
        else:
            columns.append(inputs[key].flatten(1))
    return torch.cat(columns, 1)


def flat_size(space: spaces.Dict) -> int:
    """The width of what `flatten` returns."""
    return sum(_THUMBNAIL**2 * (p.shape or (0,))[-1] if is_image(p) else spaces.flatdim(p) for p in space.values())
