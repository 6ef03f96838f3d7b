"""A policy's learned MDP, with its actions. A state is a code with the user's labels, which are never merged.

The WAE-MDP's transition network gives the next code, or an ending. Counts from verification give the labels that come
with that code, and tell time-outs from hits, which the network has as one label.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latent.protocol import Label
from synthesis.mdp.models import LabelledModel
from synthesis.queries.unrolling import OF_END, VERDICT_LABELS, Verdict
from synthesis.simulation.records import distinct, offsets, select
from synthesis.verification.labels import ENTERING, CodeCounts

_NEGLIGIBLE = 1e-5


class LatentMdp(NamedTuple):
    """State 0 draws the entrance. Then come n states with a choice for each action, and last each `Verdict`."""

    model: LabelledModel
    codes: np.ndarray
    """[n]"""
    labels: np.ndarray
    """[n]: bit masks."""


def latent_mdp(
    counts: CodeCounts, transitions: Callable[[np.ndarray], np.ndarray], names: Sequence[str], most: int
) -> LatentMdp:
    """Over the `most` commonest states in one policy's `counts`, whose bit i is the label `names[i]`.

    `transitions` maps m codes to [m, action, each code and then each `Label`]. Chances are renormalised.
    """
    state = distinct(counts.code, counts.labels)[1]
    visits, entered = (np.bincount(state, counts.times * which) for which in (1, counts.before == ENTERING))
    # The commonest first state is among them, however seldom it is visited.
    counts = select(counts, np.isin(state, np.lexsort((-visits, entered < entered.max()))[:most]))
    rows, state = distinct(counts.code, counts.labels)
    (codes, code), labels = np.unique(counts.code[rows], return_inverse=True), counts.labels[rows]
    size, chances = len(rows), transitions(codes)

    def shares(weights: np.ndarray) -> np.ndarray:
        return weights / np.bincount(code, weights)[code]

    # [state, next state]: the chance of its labels given its code. Where none followed such labels, any count.
    usual, (masks, mask) = shares(np.bincount(state, counts.times)), np.unique(labels, return_inverse=True)
    onward = [shares(np.bincount(state, counts.times * (counts.before == one)) + 1e-3 * usual) for one in masks]
    hits, timeouts = (np.bincount(state, counts.times * column) for column in (counts.hit, counts.timeout))
    late = ((timeouts + timeouts.sum() / max((hits + timeouts).sum(), 1)) / (hits + timeouts + 1))[:, None]
    reached, lost, astray = (chances[code, :, len(codes) + label] for label in (Label.GOAL, Label.BAD, Label.RESET))
    endings = np.empty((*lost.shape, len(Verdict)))
    endings[..., OF_END] = np.stack([reached, astray, lost * (1 - late), lost * late], -1)
    steps = np.concatenate([chances[code][:, :, code] * np.array(onward)[mask, None], endings], -1)

    actions, entrance = steps.shape[1], np.bincount(state, counts.times * (counts.before == ENTERING))
    steps = np.where(steps > _NEGLIGIBLE * steps.sum(2, keepdims=True), steps, 0).reshape(size * actions, -1)
    steps = np.vstack([np.pad(entrance, (0, len(Verdict))), steps, np.eye(len(Verdict), size + len(Verdict), size)])
    matrix = sparse.csr_array(np.pad(steps / steps.sum(1, keepdims=True), ((0, 0), (1, 0))))
    first, states = offsets(np.array([1, *[actions] * size, *[1] * len(Verdict)])), np.arange(matrix.shape[1])
    held = {name: np.isin(states - 1 - size, verdicts) for name, verdicts in VERDICT_LABELS.items()}
    held |= {name: np.pad(labels >> bit & 1 > 0, (1, len(Verdict))) for bit, name in enumerate(names)}
    model = LabelledModel(matrix, first, (states == 0) * 1.0, held, (states > 0) & (states <= size))
    return LatentMdp(model, codes[code], labels)
