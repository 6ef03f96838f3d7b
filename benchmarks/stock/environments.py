"""Stock environments that need a word on how an episode ended, and a point mass in gusts. None is shaped."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

EnvStep = tuple[Any, Any, bool, bool, dict[str, Any]]


class Ending(gymnasium.Wrapper):
    """Any termination of the environment `id` is the exit, and a step that pays `bad_reward` is a bad state."""

    def __init__(self, id: str, bad_reward: float | None = None) -> None:
        super().__init__(gymnasium.make(id, disable_env_checker=True))
        self.bad_reward = bad_reward

    def step(self, action: Any) -> EnvStep:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        bad = reward == self.bad_reward
        return observation, reward, terminated or bad, truncated, {"exit": "goal" if terminated else None, "bad": bad}


class Wind(gymnasium.Env):
    """A point mass must pass a round pit, in gusts from north and south, to a gap in the east wall within 100 steps."""

    observation_space = spaces.Box(-1, 1, (5,), np.float32)
    action_space: spaces.Space = spaces.Discrete(5)

    def thrust(self, action: Any) -> complex:
        return (0, 1, -1, 1j, -1j)[action]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.velocity, self.gust = complex(-0.8, self.np_random.uniform(-0.3, 0.3)), 0j, 0.0
        self.steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> EnvStep:
        self.gust = min(max(0.8 * self.gust + 0.25 * self.np_random.standard_normal(), -1), 1)
        self.velocity = 0.9 * self.velocity + 0.02 * (self.thrust(action) + self.gust * 1j)
        self.position += self.velocity
        self.steps += 1
        x, y = self.position.real, self.position.imag
        out = x >= 1 and abs(y) < 0.3
        bad = not out and (max(abs(x), abs(y)) >= 1 or math.hypot(x, y) < 0.35)
        info = {"exit": "goal" if out else None, "bad": bad}
        return self._observation(), float(out - bad), out or bad, self.steps >= 100, info

    def _observation(self) -> np.ndarray:
        position, velocity = self.position, 5 * self.velocity
        return np.array([position.real, position.imag, velocity.real, velocity.imag, self.gust], np.float32).clip(-1, 1)


class WindBox(Wind):
    """The same with continuous thrust."""

    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def thrust(self, action: Any) -> complex:
        return complex(action[0], action[1])
