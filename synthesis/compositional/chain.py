"""The part of the interval MDP that a frozen plan runs through."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from rooms.protocol import NONE
from synthesis.compositional.catalogue import Catalogue
from synthesis.compositional.store import Tally
from synthesis.crossings import locate, offsets, spread
from synthesis.goals import ACCEPTED
from synthesis.plan import Plan

LOST, WON = 0, 1
"""The first two states, which have no rules. Every other is an entrance with a state of the goal."""


class Chain(NamedTuple):
    """States are numbered outwards from the starts."""

    start: np.ndarray
    """[start]: its state."""
    chance: np.ndarray
    delay: np.ndarray
    first: np.ndarray
    """The plan's rules for state s are `first[s]` to `first[s + 1] - 1`."""
    after: np.ndarray
    """[rule]: it holds from this many steps on."""
    choice: np.ndarray
    """[rule]: an index into `used`, and so its row of the bounds."""
    to: np.ndarray
    """[rule, column of the exit]: the next state."""
    used: np.ndarray
    """The catalogue's choices that the rules make."""


def chain_of(plan: Plan, catalogue: Catalogue, tallies: Sequence[Tally]) -> Chain:
    """A state that only exits never seen lead to counts as lost, which keeps the chain of a huge map small."""
    goal, rules, exits = plan.goal, plan.rules, plan.graph.exits
    keys, owner, sizes = np.unique(
        rules.entrance * len(goal.states) + rules.state, return_inverse=True, return_counts=True
    )
    owner, sizes = owner + WON + 1, np.append([0, 0], sizes)

    def state_after(states: np.ndarray | int, passed: np.ndarray) -> np.ndarray:
        after = goal.after(states, passed)
        found = locate(keys, (passed * len(goal.states) + after).ravel()).reshape(after.shape)
        return np.select([passed == NONE, after == ACCEPTED, found < 0], [LOST, WON, LOST], found + WON + 1)

    starts = np.array(plan.graph.starts)
    start = state_after(goal.initial, starts)
    to = state_after(rules.state[:, None], catalogue.exits[rules.entrance])
    leg = catalogue.legs.index(rules.entrance, rules.target, rules.policy)
    if (leg < 0).any():
        raise ValueError("the plan was made for another map or other policies")
    choice = catalogue.choice[leg]
    rule, column = np.nonzero(_likely(catalogue, tallies)[choice])
    # LOST serves as the root, from which the starts hang.
    sources, ends = np.append(np.full(len(start), LOST), owner[rule]), np.append(start, to[rule, column])
    edges = sparse.csr_array((np.ones(len(ends)), (sources, ends)), shape=(len(sizes),) * 2)
    reached = breadth_first_order(edges, LOST, return_predecessors=False)
    order = np.append([LOST, WON], reached[reached > WON])
    number = np.full(len(sizes), LOST)
    number[order] = np.arange(len(order))
    state, place = spread(sizes[order])
    kept = offsets(sizes)[order[state]] + place
    used, row = np.unique(choice[kept], return_inverse=True)
    chance = np.array([exits[index].chance for index in starts])
    delay = catalogue.legs.delays[starts]
    return Chain(
        number[start],
        chance / chance.sum(),
        delay,
        offsets(sizes[order]),
        rules.after[kept],
        row,
        number[to[kept]],
        used,
    )


def _likely(catalogue: Catalogue, tallies: Sequence[Tally]) -> np.ndarray:
    """[choice, column]: whether the exit is the choice's target, or was seen."""
    likely = np.zeros((len(tallies), catalogue.exits.shape[1]), np.bool_)
    for row, choice, tally in zip(likely, catalogue.choices, tallies, strict=True):
        seen = {choice.target, *(outcome.exit for outcome in tally.counts)}
        row[: len(tally.exits)] = [name in seen for name in tally.exits]
    return likely
