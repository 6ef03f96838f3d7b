"""The water tank as a learning task: keep a draining tank filled. Hot water costs more, so cold alone pays best."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rooms.environments import env_metadata

WAIT, ADD_HOT, ADD_COLD = range(3)
MEASURE = 0.08
"""What one action adds, as a share of the tank."""
MAX_DRAIN = 0.06
GOOD_LEVELS = 0.3, 0.9
HEATING_COST = 0.2


class WaterTankEnv(gymnasium.Env):
    """The observation is the level and the temperature, each from 0 to 1. A step at a good level earns 1."""

    def __init__(self, render_mode: str | None = None) -> None:
        self.metadata = env_metadata(render_mode)
        self.observation_space, self.action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(3)
        self._level = self._temperature = 0.5

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._level, self._temperature = self.np_random.uniform(*GOOD_LEVELS), 0.5
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        hot = float(action == ADD_HOT)
        if action != WAIT:
            self._temperature += (hot - self._temperature) * MEASURE / (self._level + MEASURE)
            self._level = min(self._level + MEASURE, 1.0)
        self._level = max(self._level - MAX_DRAIN * self.np_random.random(), 0.0)
        reward = (GOOD_LEVELS[0] <= self._level <= GOOD_LEVELS[1]) - HEATING_COST * hot
        return self._observe(), reward, False, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self._level, self._temperature], np.float32)
