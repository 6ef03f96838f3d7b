"""The greedy action of a frozen Q-network on packed bits, and its risk class, compiled.

It reads its layers from the torch modules, and adds only the rows of each weight matrix whose input is not zero. Few
bits are set and most ReLUs are off, so that beats a dense product, and one action costs no call into torch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import nn

from latent.crossings.risk import BEST_SCORE, RiskEncoder
from latent.dqn.networks import QNetwork
from latent.inputs import packed_bits
from latent.networks import Veto
from latent.protocol import Reflex
from latent.sparse import BitLinear, set_bits
from rooms.protocol import Observation

_BLOCK = 64
_CACHE_ENTRIES = 2**18
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(8, -1, -1))


class _Layers(NamedTuple):
    """Each matrix has a row for each input, and its columns are padded to whole blocks."""

    first: np.ndarray
    hidden: np.ndarray
    """[layers, width + 1, width]. The last row is the bias, as it is in `head`."""
    head: np.ndarray
    support: np.ndarray
    penalties: np.ndarray


class _RiskLayers(NamedTuple):
    """A `RiskEncoder`, with its standardising folded into its weights."""

    hidden: np.ndarray
    """A row for each feature, the bias and the best score."""
    out: np.ndarray
    """The last is the bias."""
    thresholds: np.ndarray
    shift: int
    """The bits of a code that lie below its class."""


def _padded(matrix: torch.Tensor) -> np.ndarray:
    return nn.functional.pad(matrix, (0, -matrix.shape[-1] % _BLOCK)).contiguous().numpy()


def _risk_layers(risk: RiskEncoder | None, width: int, shift: int) -> _RiskLayers:
    if risk is None:
        return _RiskLayers(np.zeros((width + 2, 0), np.float32), np.zeros(1, np.float32), np.zeros(0, np.float32), 0)
    weights = risk.hidden.weight.T * risk.scale[:, None]
    hidden = torch.cat([weights[:-1], (risk.hidden.bias - risk.centre @ weights)[None], weights[-1:]])
    out = torch.cat([risk.out.weight[0], risk.out.bias])
    return _RiskLayers(_padded(hidden), out.numpy(), risk.thresholds.numpy(), shift)


@torch.no_grad()
def greedy(actor: nn.Module, veto: Veto | None, risk: RiskEncoder | None, shift: int, slots: int) -> Reflex | None:
    """The reflex of a plain Q-network on one binary input, for batches of `slots`, or None for any other actor.

    `shift` is the number of a code's bits that lie below the class that `risk` gives.
    """
    if type(actor) is not QNetwork or actor.widen or actor.imitation or actor.trunk.numbers:
        return None
    if [type(layer) for layer in actor.trunk.first] != [BitLinear]:
        return None
    dense = [torch.cat([weight.T, bias[None]]) for weight, bias in map(nn.Module.parameters, actor.trunk.hidden)]
    stacked = torch.stack(dense) if dense else torch.zeros(0, 1, 1)
    first, hidden, head = map(_padded, (*actor.trunk.first.parameters(), stacked, actor.head_weights().T))
    penalties = veto.penalties.numpy() if veto else np.zeros((0, actor.actions), np.float32)
    layers, (key,) = _Layers(first, hidden, head, actor.support.numpy(), penalties), actor.trunk.keys
    risk_layers, size = _risk_layers(risk, len(head) - 1, shift), len(first) // 8
    # The same views come up again and again. An entry holds a view's 128-bit hash, and then 1 more than its action.
    cache = np.zeros((min(1 << (1024 * slots + 1).bit_length() - 1, _CACHE_ENTRIES), 4), np.uint64)

    def reflex(
        observation: Observation, rows: np.ndarray, actions: np.ndarray, classed: np.ndarray, codes: np.ndarray
    ) -> None:
        packed = packed_bits(observation, key)
        if packed.shape[1] < size:
            raise ValueError(f"expected {size} bytes of bits, and got {packed.shape[1]}")
        _best_actions(layers, risk_layers, cache, packed, rows, actions, classed, codes)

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
    words = view[: len(view) // 8 * 8].view(np.uint64)
    one = other = np.uint64(0)
    for at in range(8 * len(words), len(view)):
        one = other = one << np.uint64(8) | np.uint64(view[at])
    for at in range(len(words)):
        one = _stir(one ^ words[at], _MULTIPLIERS[0])  # type: ignore[call-arg]
        other = _stir(other + words[at], _MULTIPLIERS[1])  # type: ignore[call-arg]
    entry = cache[one & np.uint64(len(cache) - 1)]
    if entry[0] != one or entry[1] != other:
        entry[0], entry[1], entry[2] = one, other, 0
    return entry


@intrinsic
def _stir(context: Any, word: Any, multiplier: Any) -> Any:
    """The two halves of a 128-bit product, added without carry. Every bit of it depends on every bit of `word`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.xor(builder.trunc(product, narrow), builder.trunc(builder.lshr(product, wide(64)), narrow))

    return types.uint64(types.uint64, types.uint64), emit


@njit(inline="always")
def _risk_class(risk: _RiskLayers, rows: np.ndarray, factors: np.ndarray, count: int, units: np.ndarray) -> int:
    """The class of the summary whose `count` inputs that are not zero are `factors`, at `rows`."""
    _add_rows(risk.hidden, rows, factors, count, units)
    score = risk.out[-1]
    for unit in range(len(risk.out) - 1):
        score += risk.out[unit] * math.tanh(units[unit])
    return (score > risk.thresholds).sum()


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _best_actions(
    layers: _Layers,
    risk: _RiskLayers,
    cache: np.ndarray,
    packed: np.ndarray,
    slots: np.ndarray,
    actions: np.ndarray,
    classed: np.ndarray,
    codes: np.ndarray,
) -> None:
    first, hidden, head, support, penalties = layers
    size, width = max(len(first), len(head) + 1, first.shape[1], head.shape[1]), len(head) - 1
    bits, ones, rows = np.empty(size, np.uint64), np.ones(size, np.float32), np.empty(size, np.uint64)
    factors, units, tops = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
    choices, first_vetoing = penalties.shape[1], len(first) - len(penalties)
    for slot in slots:
        view = packed[slot][: len(first) // 8]
        entry = _entry(cache, view)
        if classed[slot] or not entry[2]:
            count = set_bits(view, bits)
            _add_rows(first, bits, ones, count, units)
            for matrix in hidden:
                _add_rows(matrix, rows, factors, _active(units, width, rows, factors), units)
            active = _active(units, width, rows, factors)
            _add_rows(head, rows, factors, active, units)
            if len(support) > 1:
                _to_values(units, choices, support, tops)
            while count and bits[count - 1] >= first_vetoing:
                count -= 1
                for action in range(choices):
                    units[action] -= penalties[np.int64(bits[count]) - first_vetoing, action]
            best = 0
            for action in range(choices):
                best = action if units[action] > units[best] else best
            entry[2] = best + 1
            if classed[slot]:
                rows[active], factors[active] = width + 1, min(max(units[best], -BEST_SCORE), BEST_SCORE)
                codes[slot] = _risk_class(risk, rows, factors, active + 1, units) << risk.shift
        actions[slot] = entry[2] - 1
