"""The reactions that a plan comes to, as rows of a table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roomwise.report.risk import RiskMap
from synthesis.plan import Plan
from synthesis.results import Leg

_MAX_ROWS = 1000


class ReactionRow(NamedTuple):
    leg: Leg
    ruled: Leg
    """The leg that it replaces."""
    classes: list[int]
    crossings: int
    """How many of the measured crossings took `leg`."""


class ReactionTable(NamedTuple):
    limit: int
    rows: list[ReactionRow]


def reactions_met(plan: Plan, risks: RiskMap) -> ReactionTable | None:
    """Those whose legs were measured or predicted, the most crossed first. None if there are none."""
    if plan.reactions is None:
        return None
    taken = {(one.entrance, one.target, one.leg.policy): one for one in risks.legs}
    rows: dict[tuple[Leg, Leg], ReactionRow] = {}
    for latent_class, rules in enumerate(plan.reactions.rules):
        columns = rules.entrance, rules.target, rules.policy, *plan.choose(rules.entrance, rules.state, rules.after)
        for entrance, target, policy, ruled_target, ruled_policy in np.unique(np.column_stack(columns), axis=0):
            if one := taken.get((entrance, target, plan.policies[policy])):
                ruled = replace(one.leg, target=plan.graph.exits[ruled_target].name, policy=plan.policies[ruled_policy])
                row = ReactionRow(one.leg, ruled, [], one.measured.crossings if one.measured else 0)
                rows.setdefault((one.leg, ruled), row).classes.append(latent_class)
    ordered = sorted(rows.values(), key=lambda row: -row.crossings)[:_MAX_ROWS]
    return ReactionTable(plan.reactions.limit, ordered) if ordered else None
