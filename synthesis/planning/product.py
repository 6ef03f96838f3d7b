"""The product MDP (or stitched MDP) of the room graph, the goal's automaton and the clock.

A state is an entrance, a state of the automaton, a context (the lane of the door and the latent class) and a tick.
A choice (an action) is a leg.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from synthesis.logic.goals import ACCEPTED, VIOLATED, Goal
from synthesis.mdp.models import MarkovModel
from synthesis.plan import Plan
from synthesis.settings import PlannerSettings
from synthesis.simulation.estimates import Estimates, class_of
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import distinct, locate, offsets, select, spread, stack

BEGIN = 0
"""The first state, whose one choice draws the start. It has no entrance, and that choice has no leg."""

WON = -1
MAX_PRODUCT_STATES = 20_000_000
"""The most exits times states of the goal."""
TIMED_TRANSITIONS = 1_500_000
"""Under a deadline, ticks get longer until the model has about this many transitions or fewer."""


class Transitions(NamedTuple):
    choice: np.ndarray
    to: np.ndarray
    """A state, or `WON`."""
    steps: np.ndarray
    chance: np.ndarray
    value: np.ndarray
    """The chance, discounted."""
    penalised: np.ndarray
    """The chance, times (1 - `haste`) for each step."""


@dataclass(frozen=True, eq=False)
class ProductMdp:
    """`entrance`, `state` (the automaton's), `context` and `elapsed` (steps) are [state]; see also `MarkovModel`."""

    legs: Legs
    tick: int
    """Steps in a tick; 0 with no deadline."""
    entrance: np.ndarray
    state: np.ndarray
    context: np.ndarray
    elapsed: np.ndarray
    first: np.ndarray
    leg: np.ndarray
    """For each choice."""
    transitions: Transitions

    def model(self, weights: np.ndarray) -> MarkovModel:
        """The MDP with `weights` [transition]: the `chance`, `value` or `penalised` column of `transitions`."""
        return MarkovModel.of(self.transitions.choice, self.transitions.to, weights, len(self.entrance), self.first)

    def follow(self, plan: Plan) -> "ProductMdp":
        """The Markov chain that a plan induces, on the states that it can reach. Going off the plan is lost."""
        situations = self.entrance, self.state, self.elapsed, class_of(self.context)
        return self.taking(self.legs.index(self.entrance, *plan.choose(*situations)))

    @property
    def owner(self) -> np.ndarray:
        """[choice]: its state."""
        return np.repeat(np.arange(len(self.entrance)), np.diff(self.first))

    def taking(self, leg: np.ndarray) -> "ProductMdp":
        """The Markov chain in which each state takes its `leg` [state], or is lost where that is -1."""
        owner, rows = self.owner, self.transitions
        rows = select(rows, (self.leg == leg[owner])[rows.choice] & (rows.chance > 0))
        rows = select(rows, (rows.to == WON) | (leg[rows.to] >= 0))
        rows = rows._replace(choice=owner[rows.choice])
        kept = _reachable(rows.choice[rows.to != WON], rows.to[rows.to != WON], len(leg), BEGIN)
        number = np.append(np.where(kept, np.cumsum(kept) - 1, WON), WON)
        rows = select(rows, kept[rows.choice])
        rows = rows._replace(choice=number[rows.choice], to=number[rows.to])
        columns = (self.entrance[kept], self.state[kept], self.context[kept], self.elapsed[kept])
        return ProductMdp(self.legs, self.tick, *columns, np.arange(kept.sum() + 1), leg[kept], rows)

    def visits(self) -> np.ndarray:
        """[state]: how often an episode is expected to come there, in a Markov chain."""
        return expected_visits(self.model(self.transitions.chance).matrix)


def expected_visits(matrix: sparse.csr_array) -> np.ndarray:
    """[state]: how often a Markov chain with this substochastic `matrix` comes there from `BEGIN`, on average."""
    reached, visits = breadth_first_order(matrix, BEGIN, return_predecessors=False), np.zeros(matrix.shape[0])
    # The slight discount keeps them finite in a plan that cycles for ever.
    flow = sparse.eye_array(len(reached)) - matrix[reached][:, reached].T * (1 - 1e-12)
    visits[reached] = spsolve(flow.tocsc(), np.eye(1, len(reached))[0])
    return visits.clip(0)


def product_mdp(legs: Legs, estimates: Estimates, goal: Goal, settings: PlannerSettings) -> ProductMdp:
    """The product, with every state that the graph allows, likely or not, so that a plan has an answer for each."""
    outcomes = _outcomes(legs, estimates, settings, timed=goal.deadline is not None)
    width = int(max(outcomes.before.max(), outcomes.after.max())) + 1
    keys = _with_contexts(state_keys(legs, goal), len(goal.states), legs, outcomes, width)
    (entrance, state), context = np.divmod(keys // width, len(goal.states)), keys % width
    owner, place = spread(np.diff(legs.first)[entrance])
    leg = legs.first[entrance[owner]] + place
    first = offsets(np.append(1, np.diff(legs.first)[entrance]))
    # From here on the first state and the first choice are BEGIN's, whose outcomes are those of leg -1.
    leg, state_before = np.append(-1, leg), np.append(goal.initial, state[owner])
    cases, wanted = outcomes.leg * width + outcomes.before, leg * width + np.append(0, context[owner])
    low, high = np.searchsorted(cases, wanted), np.searchsorted(cases, wanted, "right")
    choice, place = spread(high - low)
    taken = select(outcomes, low[choice] + place)
    after = goal.after(state_before[choice], taken.exit)
    found = locate(keys, (taken.exit * len(goal.states) + after) * width + taken.after)
    to = np.where(after == ACCEPTED, WON, found + 1)
    rows = Transitions(choice, to, taken.steps, taken.chance, taken.value, taken.penalised)
    rows = select(rows, (after == ACCEPTED) | (found >= 0))
    columns = (np.append(-1, entrance), np.append(goal.initial, state), np.append(0, context))
    untimed = ProductMdp(legs, 0, *columns, np.zeros(len(keys) + 1, np.int64), first, leg, rows)
    return untimed if goal.deadline is None else _timed(untimed, goal.deadline, settings.ticks)


def state_keys(legs: Legs, goal: Goal) -> np.ndarray:
    """Sorted, `entrance * len(goal.states) + state` for all pairs that can occur together and leave a choice."""
    graph, count = legs.graph, len(goal.states)
    if len(graph.exits) * count > MAX_PRODUCT_STATES:
        sizes = f"{len(graph.exits):,} exits times the goal's {count:,} states"
        raise InputError(f"{sizes} is over the planner's limit of {MAX_PRODUCT_STATES:,}; split the goal up")
    source, to = np.array([(exit.room, exit.to) for exit in graph.exits]).T - OUTSIDE
    exits, before = np.divmod(np.arange(len(graph.exits) * count), count)
    after = goal.after(before, exits)
    going = (before > VIOLATED) & (after > VIOLATED) & (to[exits] > 0)
    exits, before, after = exits[going], before[going], after[going]
    sources = source[exits] * count + before
    reached = _reachable(sources, to[exits] * count + after, (len(graph.rooms) + 1) * count, goal.initial)
    return np.unique((exits * count + after)[reached[sources] & (np.diff(legs.first)[exits] > 0)])


def _with_contexts(keys: np.ndarray, states: int, legs: Legs, outcomes: "_LegOutcomes", width: int) -> np.ndarray:
    """`key * width + context`, for each context in which the key's entrance has estimates, or else for 0."""
    rows = select(outcomes, outcomes.leg >= 0)
    unknown = np.setdiff1d(np.arange(len(legs.graph.exits)), legs.entrance[rows.leg])
    entrance, context = np.divmod(np.union1d(legs.entrance[rows.leg] * width + rows.before, unknown * width), width)
    first = np.searchsorted(entrance, np.arange(len(legs.graph.exits) + 1))
    key, place = spread(np.diff(first)[keys // states])
    return keys[key] * width + context[first[keys[key] // states] + place]


def _reachable(sources: np.ndarray, ends: np.ndarray, size: int, origin: int) -> np.ndarray:
    edges = sparse.csr_array((np.ones(len(sources)), (sources, ends)), shape=(size, size))
    reached = np.zeros(size, np.bool_)
    reached[breadth_first_order(edges, origin, return_predecessors=False)] = True
    return reached


class _LegOutcomes(NamedTuple):
    """As `Estimates` and `Transitions`, sorted by leg and context."""

    leg: np.ndarray
    before: np.ndarray
    exit: np.ndarray
    after: np.ndarray
    steps: np.ndarray
    chance: np.ndarray
    value: np.ndarray
    penalised: np.ndarray


def _outcomes(legs: Legs, estimates: Estimates, settings: PlannerSettings, timed: bool) -> _LegOutcomes:
    """The estimates with forced steps added, and with the draw of the start as leg -1."""
    starts = np.setdiff1d(legs.graph.starts, estimates.exit[estimates.leg < 0])
    ones = np.ones(len(starts))
    rows = stack([Estimates.plain(np.full(len(starts), -1), starts, np.zeros_like(starts), ones, ones), estimates])
    drawn = np.array([exit.chance * (exit.room == OUTSIDE) for exit in legs.graph.exits])
    share = np.where(rows.leg < 0, drawn[rows.exit] / drawn.sum(), 1)
    rows = rows._replace(chance=rows.chance * share, value=rows.value * share)
    delays = legs.delays[rows.exit]
    steps = rows.steps + delays
    value, penalised = rows.value * settings.discount**delays, rows.chance * (1 - settings.haste) ** steps
    columns = rows.leg, rows.before, rows.exit, rows.after, steps * timed
    kept, group = distinct(*columns)
    sums = (np.bincount(group, weights) for weights in (rows.chance, value, penalised))
    return _LegOutcomes(*(column[kept] for column in columns), *sums)


def _merged(rows: Transitions) -> Transitions:
    kept, group = distinct(rows.choice, rows.to, rows.steps)
    sums = (np.bincount(group, weights).astype(np.float64) for weights in (rows.chance, rows.value, rows.penalised))
    return Transitions(rows.choice[kept], rows.to[kept], rows.steps[kept], *sums)


def _in_ticks(rows: Transitions, tick: int) -> Transitions:
    """Durations are rounded stochastically to whole ticks, keeping their mean. A win keeps its exact steps."""
    whole, rest = np.divmod(rows.steps, tick)
    won = rows.to == WON
    up = np.where(won, 0, rest / tick)
    parts = [
        Transitions(rows.choice, rows.to, steps, rows.chance * share, rows.value * share, rows.penalised * share)
        for steps, share in ((np.where(won, rows.steps, whole * tick), 1 - up), ((whole + 1) * tick, up))
    ]
    both = stack(parts)
    return _merged(select(both, both.chance > 0))


def _timed(untimed: ProductMdp, deadline: int, ticks: int) -> ProductMdp:
    """A copy of every state but BEGIN for each tick before the deadline."""
    tick = math.ceil(deadline / ticks)
    rows = _in_ticks(untimed.transitions, tick)
    while tick < deadline and len(rows.to) * math.ceil(deadline / tick) > TIMED_TRANSITIONS:
        tick = math.ceil(tick * 1.5)
        rows = _in_ticks(untimed.transitions, tick)
    ticks, states, choices = math.ceil(deadline / tick), len(untimed.entrance) - 1, len(untimed.leg) - 1
    latest = (deadline - rows.steps - (rows.to != WON)) // tick
    row, now = spread(np.minimum(latest + 1, np.where(rows.choice == 0, 1, ticks)).clip(0))
    rows = select(rows, row)
    later = now + rows.steps // tick
    rows = rows._replace(choice=rows.choice + now * choices, to=np.where(rows.to == WON, WON, rows.to + later * states))

    def copied(column: np.ndarray) -> np.ndarray:
        return np.append(column[0], np.tile(column[1:], ticks))

    elapsed = np.append(0, np.repeat(np.arange(ticks) * tick, states))
    first = offsets(copied(np.diff(untimed.first)))
    columns = (copied(untimed.entrance), copied(untimed.state), copied(untimed.context), elapsed)
    return ProductMdp(untimed.legs, tick, *columns, first, copied(untimed.leg), rows)
