"""The product MDP (or stitched MDP) of the room graph, the goal's automaton and the clock, and its optimal plan.

A state is an entrance, a state of the automaton and a tick. A choice (an action) is a leg.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from synthesis.logic.goals import ACCEPTED, VIOLATED, Goal
from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel
from synthesis.plan import DecisionTable, Plan
from synthesis.settings import PlannerSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import distinct, locate, offsets, select, spread, stack

BEGIN = 0
"""The first state, whose one choice draws the start. It has no entrance, and that choice has no leg."""

WON = -1
MAX_PRODUCT_STATES = 20_000_000
"""The most exits times states of the goal."""
TIMED_TRANSITIONS = 1_500_000
"""Under a deadline, ticks get longer until the model has about this many transitions or fewer."""
_TIE = 1e-9
"""Choices whose Q-values differ by less than this share are tied, and the first is taken."""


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
    """`entrance`, `state` (the automaton's) and `elapsed` (steps) are [state]; `first` is as in `MarkovModel`."""

    legs: Legs
    tick: int
    """Steps in a tick; 0 with no deadline."""
    entrance: np.ndarray
    state: np.ndarray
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
        leg = self.legs.index(self.entrance, *plan.choose(self.entrance, self.state, self.elapsed))
        owner = np.repeat(np.arange(len(leg)), np.diff(self.first))
        rows = self.transitions
        rows = select(rows, (self.leg == leg[owner])[rows.choice] & (rows.chance > 0))
        rows = select(rows, (rows.to == WON) | (leg[rows.to] >= 0))
        rows = rows._replace(choice=owner[rows.choice])
        kept = _reachable(rows.choice[rows.to != WON], rows.to[rows.to != WON], len(leg), BEGIN)
        number = np.append(np.where(kept, np.cumsum(kept) - 1, WON), WON)
        rows = select(rows, kept[rows.choice])
        rows = rows._replace(choice=number[rows.choice], to=number[rows.to])
        columns = (self.entrance[kept], self.state[kept], self.elapsed[kept])
        return ProductMdp(self.legs, self.tick, *columns, np.arange(kept.sum() + 1), leg[kept], rows)


def product_mdp(legs: Legs, estimates: Estimates, goal: Goal, settings: PlannerSettings) -> ProductMdp:
    """The product, with every state that the graph allows, likely or not, so that a plan has an answer for each."""
    keys = _state_keys(legs, goal)
    entrance, state = np.divmod(keys, len(goal.states))
    owner, place = spread(np.diff(legs.first)[entrance])
    leg = legs.first[entrance[owner]] + place
    first = offsets(np.append(1, np.diff(legs.first)[entrance]))
    outcomes = _outcomes(legs, estimates, settings, timed=goal.deadline is not None)
    bounds = np.searchsorted(outcomes.choice, np.arange(-1, len(legs) + 1))
    # From here on the first state and the first choice are BEGIN's, whose outcomes are those of leg -1.
    leg, state_before = np.append(-1, leg), np.append(goal.initial, state[owner])
    choice, place = spread(np.diff(bounds)[leg + 1])
    rows = select(outcomes, bounds[leg[choice] + 1] + place)
    after = goal.after(state_before[choice], rows.to)
    found = locate(keys, rows.to * len(goal.states) + after)
    rows = rows._replace(choice=choice, to=np.where(after == ACCEPTED, WON, found + 1))
    rows = select(rows, (after == ACCEPTED) | (found >= 0))
    columns = (np.append(-1, entrance), np.append(goal.initial, state), np.zeros(len(keys) + 1, np.int64))
    untimed = ProductMdp(legs, 0, *columns, first, leg, rows)
    return untimed if goal.deadline is None else _timed(untimed, goal.deadline, settings.ticks)


def _state_keys(legs: Legs, goal: Goal) -> np.ndarray:
    """The sorted keys of each entrance and state of the goal that can occur together and leave a choice."""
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


def _reachable(sources: np.ndarray, ends: np.ndarray, size: int, origin: int) -> np.ndarray:
    edges = sparse.csr_array((np.ones(len(sources)), (sources, ends)), shape=(size, size))
    reached = np.zeros(size, np.bool_)
    reached[breadth_first_order(edges, origin, return_predecessors=False)] = True
    return reached


def _outcomes(legs: Legs, estimates: Estimates, settings: PlannerSettings, timed: bool) -> Transitions:
    """Transitions from legs to exits, in order, with forced steps added. The draw of the start is leg -1."""
    starts = np.array(legs.graph.starts)
    chances = np.array([legs.graph.exits[start].chance for start in starts])
    chances = chances / chances.sum()
    rows = stack([Estimates(np.full(len(starts), -1), starts, np.zeros_like(starts), chances, chances), estimates])
    delays = legs.delays[rows.exit]
    steps = rows.steps + delays
    value, penalised = rows.value * settings.discount**delays, rows.chance * (1 - settings.haste) ** steps
    return _merged(Transitions(rows.leg, rows.exit, steps * timed, rows.chance, value, penalised))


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
    columns = (copied(untimed.entrance), copied(untimed.state), elapsed)
    return ProductMdp(untimed.legs, tick, *columns, first, copied(untimed.leg), rows)


def best_plan(legs: Legs, estimates: Estimates, goal: Goal, settings: PlannerSettings) -> Plan:
    """The optimal plan under `estimates`, with a rule for every state and time from which the goal can be met."""
    product = product_mdp(legs, estimates, replace(goal, deadline=None), settings)
    leg = _best_legs(product, settings)
    if goal.deadline is not None:
        untimed, product = leg, product_mdp(legs, estimates, goal, settings)
        leg = _best_legs(product, settings)
        # Where the estimates leave no time the truth still may, so the plan goes on as it would with no deadline.
        leg = np.where(leg >= 0, leg, np.resize(untimed, len(leg)))
    entrance, state, elapsed = product.entrance[1:], product.state[1:], product.elapsed[1:]
    after = np.maximum(elapsed - product.tick // 2, 0)
    order = np.lexsort((after, state, entrance))
    order = order[leg[order] >= 0]
    leg = leg[order]
    rules = DecisionTable(entrance[order], state[order], after[order], legs.target[leg], legs.policy[leg])
    changes = (np.diff(leg, prepend=-1) != 0) | (np.diff(rules.state, prepend=-1) != 0)
    return Plan(legs.graph, goal, legs.policies, select(rules, changes))


def objective_value(product: ProductMdp, plan: Plan, settings: PlannerSettings) -> float:
    """The value of the planner's objective under `plan`, in [0, 1]."""
    return float(storm.reach(_objective(product.follow(plan), settings))[BEGIN])


def _objective(product: ProductMdp, settings: PlannerSettings) -> MarkovModel:
    return product.model(product.transitions.value if settings.objective == "value" else product.transitions.penalised)


def _best_legs(product: ProductMdp, settings: PlannerSettings) -> np.ndarray:
    """For each state after BEGIN the best leg, or -1 where none can win.

    Every step costs something under both objectives, so a loop never ties with arriving.
    """
    model = _objective(product, settings)
    q_values = model.q_values(storm.reach(model))
    choice = model.best(q_values, _TIE)
    return np.where(q_values[choice] > 0, product.leg[choice], -1)[1:]
