"""A map's legs grouped by room kind, and the Markov chain that a plan induces over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from latent.policies import Policies
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import NONE, Separable, World
from synthesis.certificates.compositional.store import Choice, Tally
from synthesis.logic.goals import ACCEPTED
from synthesis.plan import Plan
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import distinct, locate, offsets, spread


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A map's legs, each matched to its `Choice`: the same leg in any room of the same kind."""

    legs: Legs
    choices: tuple[Choice, ...]
    """The distinct choices among the legs."""
    exit_names: tuple[tuple[str, ...], ...]
    """For each choice, its kind's exits."""
    choice: np.ndarray
    """[leg]: its choice."""
    example: np.ndarray
    """[choice]: one of its legs."""
    exits: np.ndarray
    """[entrance, column]: the exits of the room entered, in the order of their names, padded with `NONE`."""
    column: np.ndarray
    """[exit]: its place in that order."""

    @classmethod
    def of(cls, world: World, policies: Policies) -> "Catalogue":
        assert isinstance(world, Separable) and not world.dependence()
        graph, legs = world.graph, Legs.of(world.graph, policies)
        kinds: dict[str, tuple[str, ...]] = {}
        ways_in: dict[tuple[str, str], int] = {}
        way_in, column = np.full((2, len(graph.exits)), NONE)
        for room in range(len(graph.rooms)):
            kind = world.kind(room)
            names = kinds.setdefault(kind.digest, tuple(sorted(set(kind.exits.values()))))
            if list(names) != sorted(kind.exits.values()):
                raise InputError(
                    f"room {graph.rooms[room].name} must name each exit of its kind once: {', '.join(names)}"
                )
            for exit, name in kind.exits.items():
                column[exit] = names.index(name)
            for entrance, name in kind.entrances.items():
                way_in[entrance] = ways_in.setdefault((kind.digest, name), len(ways_in))
        source, to = np.array([(exit.room, exit.to) for exit in graph.exits]).T
        unnamed = ((source != OUTSIDE) & (column == NONE)) | ((to != OUTSIDE) & (way_in == NONE))
        for exit in np.flatnonzero(unnamed).tolist():
            raise InputError(f"the kinds of the rooms that the exit {graph.exits[exit].name} joins must both name it")
        # The last row stands for OUTSIDE, which has no exits.
        by_room = np.full((len(graph.rooms) + 1, column.max() + 1), NONE)
        inner = np.flatnonzero(source != OUTSIDE)
        by_room[source[inner], column[inner]] = inner
        example, choice = distinct(way_in[legs.entrance], column[legs.target], legs.policy)
        named = list(ways_in)
        choices = []
        for leg in example:
            digest, name = named[way_in[legs.entrance[leg]]]
            target = kinds[digest][column[legs.target[leg]]]
            choices.append(Choice(digest, name, target, legs.policies[legs.policy[leg]]))
        return cls(legs, tuple(choices), tuple(kinds[c.kind] for c in choices), choice, example, by_room[to], column)


LOST, WON = 0, 1
"""The first two states, which have no rules. Every other is an entrance with a state of the goal."""


class PlanChain(NamedTuple):
    """The structure of a plan's interval Markov chain. States are numbered breadth first from the starts."""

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


def chain_of(plan: Plan, catalogue: Catalogue, tallies: Sequence[Tally]) -> PlanChain:
    """A state that only exits never seen lead to counts as lost, which keeps the chain of a huge map small."""
    if plan.reactions:
        raise InputError(
            "this plan reads the latent class, which the compositional method cannot bound. Use --method rollouts"
        )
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
    chance, delay = np.array([exits[index].chance for index in starts]), catalogue.legs.delays[starts]
    first, after = offsets(sizes[order]), rules.after[kept]
    return PlanChain(number[start], chance / chance.sum(), delay, first, after, row, number[to[kept]], used)


def _likely(catalogue: Catalogue, tallies: Sequence[Tally]) -> np.ndarray:
    """[choice, column]: whether the exit is the choice's target, or was seen."""
    likely = np.zeros((len(tallies), catalogue.exits.shape[1]), np.bool_)
    for row, choice, tally in zip(likely, catalogue.choices, tallies, strict=True):
        seen = {choice.target, *(outcome.exit for outcome in tally.counts)}
        row[: len(tally.exits)] = [name in seen for name in tally.exits]
    return likely
