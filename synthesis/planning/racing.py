"""The last check on the planner's favourite: whether a plan that was tried on the way does better in fresh episodes."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from synthesis.plan import Plan
from synthesis.settings import PlannerSettings
from synthesis.simulation.records import Ending, Rollouts

KNOWN = 0.01
"""The search does not stop before the episodes along the plan's route have this standard error."""
CHALLENGERS = 2
MARGIN = 1.0
"""The standard errors by which a challenger must win."""
Route = tuple[bool, tuple[tuple[int, int, int], ...]]
"""Whether a plan reacts, and the legs of its rules from every start."""


class Race:
    """Racing among plans: the returns of the episodes run so far, by route, and the last plan that took each route."""

    def __init__(self, settings: PlannerSettings) -> None:
        self.discount = settings.discount if settings.objective == "value" else 1 - settings.haste
        self.collision_cost = settings.collision_cost
        self.plans: dict[Route, Plan] = {}
        self.scores: dict[Route, np.ndarray] = {}

    def record(self, plan: Plan, sample: Rollouts) -> None:
        route = _route(plan)
        self.plans[route] = plan
        self.scores[route] = np.append(self.scores.get(route, []), self._scores(sample))

    def knows(self, plan: Plan) -> bool:
        """Whether enough episodes have taken the plan's route to tell its worth, and so to predict it."""
        scores = self.scores.get(_route(plan))
        return scores is not None and bool(scores.var() / len(scores) <= KNOWN**2)

    def winner(self, favourite: Plan, run: Callable[[Sequence[Plan]], list[Rollouts]]) -> Plan:
        """The favourite, unless a plan that has looked better so far beats it in fresh episodes."""
        current = _route(favourite)
        others = sorted(self.scores.keys() - {current}, key=lambda route: (-self.scores[route].mean(), route))
        if others and (current not in self.scores or (favourite.reactions and self.plans[current] is not favourite)):
            # Other reactions along the same route say little of these.
            self.scores.pop(current, None)
            self.record(favourite, *run([favourite]))
        close = [route for route in others if _z_score(self.scores[route], self.scores[current]) > MARGIN / 2]
        if not close:
            return favourite
        plans = [favourite, *(self.plans[route] for route in close[:CHALLENGERS])]
        scores = [self._scores(sample) for sample in run(plans)]
        best = int(np.argmax([score.mean() for score in scores]))
        return plans[best] if _z_score(scores[best], scores[0]) > MARGIN else favourite

    def _scores(self, sample: Rollouts) -> np.ndarray:
        episodes = sample.episodes
        won = (episodes.ending == Ending.SUCCESS) * self.discount**episodes.elapsed
        return won - self.collision_cost * (episodes.hits > 0)


def _route(plan: Plan) -> Route:
    return plan.reactions is not None, tuple(chain(*plan.routes()))


def _z_score(one: np.ndarray, other: np.ndarray) -> float:
    """The difference of the mean returns in standard errors, allowing for one failure that neither has shown yet."""
    scale = max(one.max(), other.max(), 1e-100)
    variance = sum((scores.var() + scale**2 / len(scores)) / len(scores) for scores in (one, other))
    return float((one.mean() - other.mean()) / np.sqrt(variance))
