"""From the product MDP to a plan.

The MDP's optimal policy sees the context of a crossing. A plan never sees the lane, and sees the latent class only
after the first step. So its rules are the route that loses least against that policy, and its reactions are the
departures from those rules that gain enough.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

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
    plan = Plan(legs.graph, goal, legs.policies, _table(product, situations.states, leg))
    if reacting is None or goal.deadline is not None or not class_of(product.context).any():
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


def _reactions(
    product: ProductMdp, plan: Plan, ruled: np.ndarray, reacting: Reacting, settings: PlannerSettings
) -> Reactions | None:
    """The best departures from the legs `ruled` [state], when each costs a little of the probability."""
    model, owner, classes = _objective(product, settings), product.owner, class_of(product.context)
    read, targets = np.isin(product.entrance, product.entrance[classes > 0]), product.legs.target
    retargeting = TARGET_CHANGE_COST if reacting.retargets else 1
    costs = np.where(targets[product.leg] == targets[ruled[owner]], POLICY_CHANGE_COST, retargeting)
    kept = np.where(product.leg == ruled[owner], 1, read[owner] * (1 - costs))
    model = MarkovModel(sparse.diags_array(kept) @ model.matrix, kept * model.win, model.first)
    q_values, situations = model.q_values(storm.reach(model)), _Situations.of(product, classes)
    shares = situations.shares(product, q_values, model)
    leg, states = situations.best_legs(np.bincount(situations.choice, shares[owner] * q_values)), situations.states
    leg[(leg == ruled[states]) | (ruled[states] < 0)] = -1
    if (leg < 0).all():
        return None
    tables = (_table(product, states, np.where(classes[states] == one, leg, -1)) for one in range(classes.max() + 1))
    return Reactions(reacting.shifts, tuple(tables), SPARE_CROSSINGS + SPARE_ROUTES * len(plan.route()))


def _table(product: ProductMdp, states: np.ndarray, leg: np.ndarray) -> DecisionTable:
    """The rules that take `leg` [n] in the product's `states` [n], with none where that is -1."""
    entrance, state = product.entrance[states], product.state[states]
    after = np.maximum(product.elapsed[states] - product.tick // 2, 0)
    order = np.lexsort((after, state, entrance))
    order = order[leg[order] >= 0]
    leg, legs = leg[order], product.legs
    rules = DecisionTable(entrance[order], state[order], after[order], legs.target[leg], legs.policy[leg])
    return select(rules, (np.diff(leg, prepend=-1) != 0) | (np.diff(rules.state, prepend=-1) != 0))
