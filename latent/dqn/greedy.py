"""The greedy action of a frozen Q-network on packed bits, compiled.

It reads its layers from the torch module, and adds only the rows of each weight matrix whose input is not zero. Few
bits are set and most ReLUs are off, so that beats a dense product, and one action costs no call into torch.
"""

import math
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import nn

from latent.dqn.networks import QNetwork
from latent.inputs import packed_bits
from latent.networks import Veto
from latent.protocol import Reflex
from latent.sparse import BitLinear, set_bits
from rooms.protocol import Observation

_BLOCK = 64
_CACHE_BYTES = 2**24
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(8, -1, -1))


def greedy(actor: nn.Module, veto: Veto | None, slots: int) -> Reflex | None:
    """The reflex of a plain Q-network on one binary input, for batches of `slots`, or None for any other actor."""
    if type(actor) is not QNetwork or actor.widen or actor.imitation or actor.trunk.numbers:
        return None
    if [type(layer) for layer in actor.trunk.first] != [BitLinear] or actor.actions > 255:
        return None
    with torch.no_grad():
        dense = [torch.cat([weight.T, bias[None]]) for weight, bias in map(nn.Module.parameters, actor.trunk.hidden)]
        stacked = torch.stack(dense) if dense else torch.zeros(0, 1, 1)
        parts = *actor.trunk.first.parameters(), stacked, actor.head_weights().T
        first, hidden, head = [
            nn.functional.pad(part, (0, -part.shape[-1] % _BLOCK)).contiguous().numpy() for part in parts
        ]
    support, (key,), size = actor.support.numpy(), actor.trunk.keys, len(first) // 8
    penalties = veto.penalties.numpy() if veto else np.zeros((0, actor.actions), np.float32)
    # The same views come up again and again. An entry holds a view, and then 1 more than its action.
    entries = 1 << min(1024 * slots + 1, _CACHE_BYTES // size).bit_length() - 1
    cache = np.zeros((entries, size + 1), np.uint8)

    def reflex(observation: Observation, rows: np.ndarray, actions: np.ndarray) -> None:
        packed = packed_bits(observation, key)
        if packed.shape[1] < size:
            raise ValueError(f"expected {size} bytes of bits, and got {packed.shape[1]}")
        _best_actions(first, hidden, head, support, penalties, cache, packed, rows, actions)

    return reflex


@intrinsic
def _add_block(context: Any, matrix: Any, rows: Any, factors: Any, count: Any, column: Any, out: Any) -> Any:
    """out[block] = Σ factors[k] * matrix[rows[k], block] over k < count, for the `_BLOCK` columns from `column` on.

    The sum stays in vector registers, which numba's own loops do not achieve.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        matrix, rows, factors, out = (
            context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 1, 2, 5)
        )
        vector, width = ir.VectorType(ir.FloatType(), _BLOCK), builder.extract_value(matrix.shape, 1)

        def block(array: Any, at: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [builder.add(at, values[4])]), vector.as_pointer())

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, values[3]) as loop:
            row, factor = (builder.load(builder.gep(array.data, [loop.index])) for array in (rows, factors))
            first = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
            spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _BLOCK)(None))
            term = builder.fmul(spread, builder.load(block(matrix, builder.mul(row, width)), align=4), flags=["fast"])
            builder.store(builder.fadd(builder.load(total), term, flags=["fast"]), total)
        builder.store(builder.load(total), block(out, width.type(0)), align=4)

    return types.void(matrix, rows, factors, types.int64, types.int64, out), emit


@njit(inline="always")
def _add_rows(matrix: np.ndarray, rows: np.ndarray, factors: np.ndarray, count: int, out: np.ndarray) -> None:
    for column in range(0, matrix.shape[1], _BLOCK):
        _add_block(matrix, rows, factors, count, column, out)  # type: ignore[call-arg]


@njit(inline="always")
def _active(units: np.ndarray, width: int, rows: np.ndarray, factors: np.ndarray) -> int:
    """List those of `width` units that pass a ReLU, and the bias after them, and return how many that makes."""
    count = np.uint64(0)
    for unit in range(width):
        rows[count], factors[count] = unit, units[unit]
        count += np.uint64(units[unit] > 0)
    rows[count], factors[count] = width, 1
    return np.int64(count) + 1  # type: ignore[return-value]


@njit(inline="always")
def _exp(x: np.float32) -> np.float32:
    """For x up to 0, by a series and squaring. Unlike the C library's, it can be vectorised."""
    x = max(x, np.float32(-20)) * np.float32(1 / 16)
    y = np.float32(0)
    for coefficient in _SERIES:
        y = y * x + coefficient
    y *= y
    y *= y
    y *= y
    return y * y


@njit(inline="always")
def _to_values(outputs: np.ndarray, actions: int, support: np.ndarray, tops: np.ndarray) -> None:
    """Put each action's expected return at the front of `outputs`, which has the logits of its atoms."""
    atoms = np.uint64(len(support))
    for action in range(np.uint64(actions)):
        top = outputs[action * atoms]
        for atom in range(atoms):
            top = max(top, outputs[action * atoms + atom])
        for atom in range(atoms):
            tops[action * atoms + atom] = top
    for at in range(actions * len(support)):
        outputs[at] = _exp(outputs[at] - tops[at])
    for action in range(np.uint64(actions)):
        value = mass = np.float32(0)
        for atom in range(atoms):
            value += support[atom] * outputs[action * atoms + atom]
            mass += outputs[action * atoms + atom]
        outputs[action] = value / mass


@njit(inline="always")
def _entry(cache: np.ndarray, view: np.ndarray) -> np.ndarray:
    """The entry of the cache for a view. If it held another, it now holds this one, with no action."""
    words, digest = view[: len(view) // 8 * 8].view(np.uint64), np.uint64(view[-1])
    for at in range(len(words)):
        digest = (digest ^ digest >> np.uint64(32) ^ words[at]) * _GOLDEN
    entry, differs = cache[digest >> np.uint64(40) & np.uint64(len(cache) - 1)], np.uint8(0)
    for at in range(len(view)):
        differs |= entry[at] ^ view[at]
    if differs:
        for at in range(len(view)):
            entry[at] = view[at]
        entry[-1] = 0
    return entry


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _best_actions(
    first: np.ndarray,
    hidden: np.ndarray,
    head: np.ndarray,
    support: np.ndarray,
    penalties: np.ndarray,
    cache: np.ndarray,
    packed: np.ndarray,
    slots: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Each matrix has a row for each input. Those of `hidden` [layers, width + 1, width] and `head` end in the bias."""
    size, width = max(len(first), len(head), first.shape[1], head.shape[1]), len(head) - 1
    bits, ones, rows = np.empty(size, np.uint64), np.ones(size, np.float32), np.empty(size, np.uint64)
    factors, units = np.empty(size, np.float32), np.empty(size, np.float32)
    choices, first_vetoing = penalties.shape[1], len(first) - len(penalties)
    for slot in slots:
        view = packed[slot][: len(first) // 8]
        entry = _entry(cache, view)
        if not entry[-1]:
            count = set_bits(view, bits)
            _add_rows(first, bits, ones, count, units)
            for matrix in hidden:
                _add_rows(matrix, rows, factors, _active(units, width, rows, factors), units)
            _add_rows(head, rows, factors, _active(units, width, rows, factors), units)
            if len(support) > 1:
                _to_values(units, choices, support, factors)
            while count and bits[count - 1] >= first_vetoing:
                count -= 1
                for action in range(choices):
                    units[action] -= penalties[np.int64(bits[count]) - first_vetoing, action]
            best = 0
            for action in range(choices):
                best = action if units[action] > units[best] else best
            entry[-1] = best + 1
        actions[slot] = entry[-1] - 1
