"""From the product MDP to a plan.

The MDP's optimal policy sees the context of a crossing. A plan never sees the lane, and sees the latent class only
after the first step. So its rules are the route that loses least against that policy, and its reactions are the
departures from those rules that gain enough. Rules that no reaction can leave are improved with the class as a hidden
state, so a crossing gets the credit for the class in which it leaves the agent.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from synthesis.logic.goals import Goal
from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel
from synthesis.plan import DecisionTable, Plan, Reactions
from synthesis.planning.product import BEGIN, ProductMdp, expected_visits, product_mdp
from synthesis.settings import PlannerSettings
from synthesis.simulation.estimates import Estimates, class_of
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import distinct, offsets, select, spread

_TIE = 1e-9
"""Choices whose Q-values differ by less than this share are tied, and the first is taken."""
TARGET_CHANGE_COST, POLICY_CHANGE_COST = 0.01, 0.001
"""The share of its probability that a reaction must gain. A class is not all of the state, so a model overrates the
laps that end in a better one."""
SPARE_CROSSINGS, SPARE_ROUTES = 12, 2
"""Reactions hold for this many crossings, plus this many times the route's."""
MOST_OUTLASTING = 0.005
"""The share of episodes that the model may expect to outlast the reactions. Beyond it, reacting is made dearer."""
_BLIND_ITERATIONS = 8


class Reacting(NamedTuple):
    """How a plan may react."""

    shifts: np.ndarray
    """As in `Reactions`."""
    retargets: bool = True
    """Whether it may change the target, and not only the policy."""


def best_plan(
    legs: Legs, estimates: Estimates, goal: Goal, settings: PlannerSettings, reacting: Reacting | None = None
) -> Plan:
    """The best plan under `estimates`, with a rule for every state and time from which the goal can be met.

    With `reacting` and no deadline, it has reactions where the estimates tell classes apart.
    """
    product = product_mdp(legs, estimates, replace(goal, deadline=None), settings)
    situations, leg = _best_rules(product, settings)
    if goal.deadline is not None:
        untimed, product = leg, product_mdp(legs, estimates, goal, settings)
        situations, leg = _best_rules(product, settings)
        # Where the estimates leave no time the truth still may, so the plan goes on as it would with no deadline.
        leg = np.where(leg >= 0, leg, np.append(-1, np.resize(untimed[1:], len(leg) - 1)))
    classed = goal.deadline is None and class_of(product.context).any()
    if classed and not (reacting and reacting.retargets):
        leg = _improved_rules(product, situations, leg, settings)
    plan = Plan(legs.graph, goal, legs.policies, _table(product, situations.states, leg))
    if reacting is None or not classed:
        return plan
    return replace(plan, reactions=_reactions(product, plan, leg[situations.group], reacting, settings))


def objective_value(product: ProductMdp, plan: Plan, settings: PlannerSettings) -> float:
    """The value of the planner's objective under `plan`, in [0, 1]."""
    return float(storm.reach(_objective(product.follow(plan), settings))[BEGIN])


def _objective(product: ProductMdp, settings: PlannerSettings) -> MarkovModel:
    """Every step costs something under both objectives, so a loop never ties with arriving."""
    return product.model(product.transitions.value if settings.objective == "value" else product.transitions.penalised)


class _Situations(NamedTuple):
    """The product's states, in groups that a rule cannot tell apart. Those of a group have the same legs in order."""

    states: np.ndarray
    """[group]: one of them."""
    group: np.ndarray
    """[state]"""
    first: np.ndarray
    """As in `MarkovModel`, for the groups' choices."""
    choice: np.ndarray
    """For each choice of a state, that of its group."""
    leg: np.ndarray
    """For each choice of a group."""

    @classmethod
    def of(cls, product: ProductMdp, *also: np.ndarray) -> "_Situations":
        """By time, entrance, state of the goal, and any columns [state] besides. `BEGIN` is the first group."""
        states, group = distinct(product.elapsed, product.entrance, product.state, *also)
        sizes = np.diff(product.first)
        first, (owner, place) = offsets(sizes[states]), spread(sizes)
        choice, leg = first[group[owner]] + place, np.empty(first[-1], np.int64)
        leg[choice] = product.leg
        return cls(states, group, first, choice, leg)

    def best_legs(self, q_values: np.ndarray) -> np.ndarray:
        """[group]: the leg with the greatest of `q_values` [choice of a group], or -1 where none can win."""
        best = MarkovModel(sparse.csr_array((0, 0)), q_values, self.first).best(q_values, _TIE)
        return np.where(q_values[best] > 0, self.leg[best], -1)

    def shares(self, product: ProductMdp, q_values: np.ndarray, model: MarkovModel) -> np.ndarray:
        """[state]: its share of its group's visits under the greedy policy. Where there are none, shares are even."""
        chances = product.model(product.transitions.chance).matrix
        visits = expected_visits(chances[model.best(q_values, _TIE)])
        totals = np.bincount(self.group, visits)[self.group]
        shares = np.divide(visits, totals, out=np.zeros_like(visits), where=totals > 0) + 1e-6
        return shares / np.bincount(self.group, shares)[self.group]


def _best_rules(product: ProductMdp, settings: PlannerSettings) -> tuple[_Situations, np.ndarray]:
    """The situations that rules tell apart, and the best leg [group] in each."""
    model, situations = _objective(product, settings), _Situations.of(product)
    values = storm.reach(model)
    q_values = model.q_values(values)
    if len(situations.states) == model.size:
        return situations, situations.best_legs(np.bincount(situations.choice, q_values))
    # In this smaller MDP a choice keeps the share of the optimal value that it is expected to keep in the product.
    # Solving it, and not taking each group's best choice by itself, gives rules that lead to the goal and never circle.
    shares, owner, group = situations.shares(product, q_values, model), product.owner, situations.group
    weights = (shares / np.bincount(group, shares * values).clip(1e-300)[group])[owner] * (1 - 1e-6)
    pool = sparse.csr_array((weights, (situations.choice, np.arange(len(owner)))))
    worth = sparse.csr_array((values, (np.arange(model.size), group)))
    kept = MarkovModel(pool @ model.matrix @ worth, pool @ model.win, situations.first)
    return situations, situations.best_legs(kept.q_values(storm.reach(kept)))


def _improved_rules(
    product: ProductMdp, situations: _Situations, leg: np.ndarray, settings: PlannerSettings
) -> np.ndarray:
    """Policy iteration from the rules `leg` [group], with the context hidden (Jaakkola, Singh and Jordan, 1995).

    Each group takes its best choice under the contexts in which the present rules come to it. That need not improve
    the whole, so the best rules met are returned.
    """
    model, chances = _objective(product, settings), product.model(product.transitions.chance)
    owner, group, firsts = product.owner, situations.group, situations.first[:-1]
    onward = np.empty(len(situations.leg), np.int64)
    onward[situations.choice] = np.where(chances.win > 0.5, -1, group[chances.matrix.argmax(axis=1)])
    choices = MarkovModel(sparse.csr_array((0, 0)), np.zeros(len(onward)), situations.first)
    current = kept = firsts + np.where(leg >= 0, leg - situations.leg[firsts], 0)
    best = 0.0
    for _ in range(_BLIND_ITERATIONS):
        chosen = product.first[:-1] + (current - firsts)[group]
        values = storm.reach(MarkovModel(model.matrix[chosen], model.win[chosen]))
        if values[BEGIN] >= best * (1 - _TIE):
            best, kept = values[BEGIN], current
        # Off the route, contexts are those in which the fewest departures from it would come there.
        visits = expected_visits(chances.matrix[chosen]) + 1e-30
        for _ in range(3):
            visits = visits + 1e-3 * (visits[owner] @ chances.matrix)
        q_values = np.bincount(situations.choice, visits[owner] * model.q_values(values))
        greedy = choices.best(q_values, _TIE)
        changed = q_values[greedy] > q_values[current] * (1 + POLICY_CHANGE_COST)
        # A lap that ends in a better class is a gain once, but a rule would take it for ever.
        while (circling := changed & _on_cycles(onward[np.where(changed, greedy, current)])).any():
            changed &= ~circling
        if not changed.any():
            break
        current = np.where(changed, greedy, current)
    return np.where(leg >= 0, situations.leg[kept], -1)


def _on_cycles(successors: np.ndarray) -> np.ndarray:
    """bool [n]: which nodes lie on a cycle, when each has one of `successors` [n]. 0 and -1 stand for none."""
    nodes, size = np.flatnonzero(successors > 0), len(successors)
    edges = sparse.csr_array((np.ones(len(nodes)), (nodes, successors[nodes])), shape=(size, size))
    component = connected_components(edges, connection="strong")[1]
    return (successors > 0) & (component[successors] == component)


def _reactions(
    product: ProductMdp, plan: Plan, ruled: np.ndarray, reacting: Reacting, settings: PlannerSettings
) -> Reactions | None:
    """The best departures from the legs `ruled` [state], when each costs a little of the probability."""
    free, owner, classes = _objective(product, settings), product.owner, class_of(product.context)
    read, targets = np.isin(product.entrance, product.entrance[classes > 0]), product.legs.target
    limit = SPARE_CROSSINGS + SPARE_ROUTES * max(map(len, plan.routes()))
    chances = product.model(product.transitions.chance).matrix
    retargeting = TARGET_CHANGE_COST if reacting.retargets else 1.0
    while True:
        costs = np.where(targets[product.leg] == targets[ruled[owner]], POLICY_CHANGE_COST, retargeting)
        kept = np.where(product.leg == ruled[owner], 1, read[owner] * (1 - costs))
        model = MarkovModel(sparse.diags_array(kept) @ free.matrix, kept * free.win, free.first)
        q_values = model.q_values(storm.reach(model))
        if retargeting == 1 or _outlasting(chances[model.best(q_values, _TIE)], limit) <= MOST_OUTLASTING:
            break
        retargeting = min(3 * retargeting, 1)
    situations = _Situations.of(product, classes)
    shares = situations.shares(product, q_values, model)
    leg, states = situations.best_legs(np.bincount(situations.choice, shares[owner] * q_values)), situations.states
    leg[(leg == ruled[states]) | (ruled[states] < 0)] = -1
    if (leg < 0).all():
        return None
    tables = (_table(product, states, np.where(classes[states] == one, leg, -1)) for one in range(classes.max() + 1))
    return Reactions(reacting.shifts, tuple(tables), limit)


def _outlasting(matrix: sparse.csr_array, crossings: int) -> float:
    """The chance that a chain with this substochastic `matrix` is still going after so many crossings."""
    going, transposed = np.eye(1, matrix.shape[0], BEGIN)[0], matrix.T.tocsr()
    for _ in range(crossings + 1):
        going = transposed @ going
    return float(going.sum())


def _table(product: ProductMdp, states: np.ndarray, leg: np.ndarray) -> DecisionTable:
    """The rules that take `leg` [n] in the product's `states` [n], with none where that is -1."""
    entrance, state = product.entrance[states], product.state[states]
    after = np.maximum(product.elapsed[states] - product.tick // 2, 0)
    order = np.lexsort((after, state, entrance))
    order = order[leg[order] >= 0]
    leg, legs = leg[order], product.legs
    rules = DecisionTable(entrance[order], state[order], after[order], legs.target[leg], legs.policy[leg])
    return select(rules, (np.diff(leg, prepend=-1) != 0) | (np.diff(rules.state, prepend=-1) != 0))
