"""The best plan for given estimates of the legs."""

from dataclasses import replace

import numpy as np

from synthesis import storm
from synthesis.crossings import select
from synthesis.estimates import Estimates
from synthesis.goals import Goal
from synthesis.legs import Legs
from synthesis.models import Model
from synthesis.plan import Plan, Rules
from synthesis.settings import PlannerSettings
from synthesis.stitching import BEGIN, Stitched, stitch

_TIE = 1e-9
"""Choices whose worth differs by less than this share are equal to the solver, and the first is taken."""


def best_plan(legs: Legs, estimates: Estimates, goal: Goal, settings: PlannerSettings) -> Plan:
    """It has a rule for every situation, at every time, from which the goal can be met at all."""
    stitched = stitch(legs, estimates, replace(goal, deadline=None), settings)
    leg = _best_legs(stitched, settings)
    if goal.deadline is not None:
        untimed, stitched = leg, stitch(legs, estimates, goal, settings)
        leg = _best_legs(stitched, settings)
        # Where the estimates leave no time the truth still may, so the plan goes on as it would with no deadline.
        leg = np.where(leg >= 0, leg, np.resize(untimed, len(leg)))
    entrance, state, elapsed = stitched.entrance[1:], stitched.state[1:], stitched.elapsed[1:]
    after = np.maximum(elapsed - stitched.tick // 2, 0)
    order = np.lexsort((after, state, entrance))
    order = order[leg[order] >= 0]
    leg = leg[order]
    rules = Rules(entrance[order], state[order], after[order], legs.target[leg], legs.policy[leg])
    news = (np.diff(leg, prepend=-1) != 0) | (np.diff(rules.state, prepend=-1) != 0)
    return Plan(legs.graph, goal, legs.policies, select(rules, news))


def worth(stitched: Stitched, plan: Plan, settings: PlannerSettings) -> float:
    """What the planner's objective is under `plan`."""
    return float(storm.reach(_objective(stitched.follow(plan), settings))[BEGIN])


def _objective(stitched: Stitched, settings: PlannerSettings) -> Model:
    return stitched.model(stitched.transitions.value if settings.objective == "value" else stitched.transitions.hasty)


def _best_legs(stitched: Stitched, settings: PlannerSettings) -> np.ndarray:
    """For each state after BEGIN the best leg, or -1 where none can win.

    Every step costs something under both objectives, so a loop never ties with arriving.
    """
    model = _objective(stitched, settings)
    worths = model.worths(storm.reach(model))
    choice = model.best(worths, _TIE)
    return np.where(worths[choice] > 0, stitched.leg[choice], -1)[1:]
