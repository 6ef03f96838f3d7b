"""Choosing among plans by their whole episodes.

Stitching takes a leg to be alike on every route, but an agent may bring power or pursuers into it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from synthesis.crossings import Ending, Sample
from synthesis.plan import Plan
from synthesis.settings import PlannerSettings

CHALLENGERS = 2
MARGIN = 1.0
"""The standard errors by which a challenger must win."""

Route = tuple[tuple[int, int, int], ...]


class Race:
    """The scores of the episodes run so far, by route, and the last plan that took each route."""

    def __init__(self, settings: PlannerSettings) -> None:
        self.discount = settings.discount if settings.objective == "value" else 1 - settings.haste
        self.collision_cost = settings.collision_cost
        self.plans: dict[Route, Plan] = {}
        self.scores: dict[Route, np.ndarray] = {}

    def record(self, plan: Plan, sample: Sample) -> None:
        route = tuple(plan.route())
        self.plans[route] = plan
        self.scores[route] = np.append(self.scores.get(route, []), self._scores(sample))

    def winner(self, favourite: Plan, run: Callable[[Sequence[Plan]], list[Sample]]) -> Plan:
        """The favourite, unless a plan that has looked as good so far beats it in fresh episodes."""
        own = tuple(favourite.route())
        others = sorted(self.scores.keys() - {own}, key=lambda route: (-self.scores[route].mean(), route))
        close = [route for route in others if own not in self.scores or _lead(self.scores[route], self.scores[own]) > 0]
        if not close:
            return favourite
        plans = [favourite, *(self.plans[route] for route in close[:CHALLENGERS])]
        scores = [self._scores(sample) for sample in run(plans)]
        best = int(np.argmax([score.mean() for score in scores]))
        return plans[best] if _lead(scores[best], scores[0]) > MARGIN else favourite

    def _scores(self, sample: Sample) -> np.ndarray:
        episodes = sample.episodes
        won = (episodes.ending == Ending.SUCCESS) * self.discount**episodes.elapsed
        return won - self.collision_cost * (episodes.hits > 0)


def _lead(one: np.ndarray, other: np.ndarray) -> float:
    """In standard errors, allowing for one failure that neither has shown yet."""
    scale = max(one.max(), other.max(), 1e-100)
    variance = sum((scores.var() + scale**2 / len(scores)) / len(scores) for scores in (one, other))
    return float((one.mean() - other.mean()) / np.sqrt(variance))
