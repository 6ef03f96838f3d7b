"""What breaking a rule costs, and what following a request earns."""

import numpy as np

from roomwise.scenarios.engine import Compliance
from roomwise.scenarios.settings import ScenarioSettings
from roomwise.scenarios.tables import CompiledRules

DEFAULT_GAIN = 1e-3
"""It suits a learner that needs about 100,000 steps."""


class Penalty:
    """`value` is a Lagrange multiplier: never negative, and moved in proportion to the excess of violations.

    Its steps are in units of `scale`, by default the mean size of the rewards so far. Wrappers may share one.
    """

    def __init__(self, settings: ScenarioSettings, scale: float | None = None) -> None:
        self.settings, self.scale = settings, scale
        self.value = settings.delta if settings.mode == "fixed" else 0.0
        self._size, self._steps = 0.0, 0

    def shape(self, rewards: np.ndarray, verdict: Compliance, rules: CompiledRules) -> np.ndarray:
        settings = self.settings
        if settings.mode == "watch":
            return rewards
        weights = verdict.broken @ rules.penalties
        charged = weights > 0
        if settings.mode == "fixed":
            punished = settings.alpha * rewards - self.value * weights
            punished = np.minimum(punished, rewards) if settings.capped else punished
        else:
            self._tune(rewards, int(charged.sum()))
            punished = rewards - self.value * weights
        earned = np.where(verdict.broken.any(1), 0.0, verdict.followed @ rules.rewards)
        return np.where(charged, punished, rewards + earned)

    def _tune(self, rewards: np.ndarray, violations: int) -> None:
        self._size += float(np.abs(rewards).sum())
        self._steps += len(rewards)
        scale = self.scale or (self._size / self._steps if self._size else 1.0)
        step = (self.settings.gain or DEFAULT_GAIN) * scale * (violations - self.settings.rate * len(rewards))
        self.value = float(min(max(self.value + step, 0.0), self.settings.max_penalty or np.inf))
