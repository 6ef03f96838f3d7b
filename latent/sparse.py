"""A linear layer on packed bits that costs only as much as the bits that are set."""

from typing import Any

import numpy as np
import torch
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor, nn

from latent.inputs import unpack


@njit(inline="always")
def _list_word(word: np.uint64, first: int, found: np.ndarray, count: int) -> int:
    while word:
        found[count] = first + np.int64(trailing_zeros(word))  # type: ignore[call-arg]
        count += 1
        word &= word - np.uint64(1)
    return count


@njit(inline="always")
def set_bits(row: np.ndarray, found: np.ndarray) -> int:
    """List the set bits of one row in `found`, and return how many."""
    count, whole = 0, len(row) // 8 * 8
    words = row[:whole].view(np.uint64)
    for index in range(len(words)):
        count = _list_word(words[index], 64 * index, found, count)
    for index in range(whole, len(row)):
        count = _list_word(np.uint64(row[index]), 8 * index, found, count)
    return count


@njit(cache=True, nogil=True)
def _sum_rows(packed: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    found = np.zeros(8 * packed.shape[1], np.uint64)
    for row in range(len(packed)):
        count = set_bits(packed[row], found)
        # Four rows at a time, since storing the running total is what takes the time.
        for index in range(0, count - 3, 4):
            a, b, c, d = found[index], found[index + 1], found[index + 2], found[index + 3]
            for column in range(out.shape[1]):
                out[row, column] += (weight[a, column] + weight[b, column]) + (weight[c, column] + weight[d, column])
        for index in range(count - count % 4, count):
            a = found[index]
            for column in range(out.shape[1]):
                out[row, column] += weight[a, column]


@njit(cache=True, nogil=True)
def _spread_rows(packed: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    found = np.zeros(8 * packed.shape[1], np.uint64)
    for row in range(len(packed)):
        for index in range(set_bits(packed[row], found)):
            bit = found[index]
            for column in range(out.shape[1]):
                out[bit, column] += gradient[row, column]


@njit(cache=True, nogil=True)
def move_bits(packed: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """For each set bit i of a row of `packed` [n, bytes], set bit `places[i]` of that row of `out` [n, bytes]."""
    found = np.zeros(8 * packed.shape[1], np.uint64)
    for row in range(len(packed)):
        for index in range(set_bits(packed[row], found)):
            place = places[found[index]]
            out[row, place >> 3] |= 1 << (place & 7)


def _product(packed: Tensor, weight: Tensor) -> Tensor:
    out = torch.zeros(packed.shape[0], weight.shape[1])
    _sum_rows(packed.numpy(), weight.detach().numpy(), out.numpy())
    return out


class _SumRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, packed: Tensor, weight: Tensor) -> Tensor:
        context.packed, context.shape = packed, weight.shape
        return _product(packed, weight)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        out = torch.zeros(context.shape)
        _spread_rows(context.packed.numpy(), gradients[0].contiguous().numpy(), out.numpy())
        return None, out


class BitLinear(nn.Module):
    """`unpack(packed) @ weight`, with no bias."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        # Whole bytes, so that no packed row can point past the weights.
        self.weight = nn.Parameter(0.05 * torch.randn(-(-size // 8) * 8, width))

    def forward(self, packed: Tensor) -> Tensor:
        weight = self.weight
        if not packed.is_cpu or torch.jit.is_tracing():
            return unpack(packed, weight.shape[0]) @ weight
        if 8 * packed.shape[1] != weight.shape[0]:
            raise ValueError(f"expected {weight.shape[0] // 8} bytes of bits, and got {packed.shape[1]}")
        return (_SumRows.apply if torch.is_grad_enabled() else _product)(packed.contiguous(), weight)
