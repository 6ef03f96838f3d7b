"""How a policy does under rules, in held-out episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rooms.seeds import Purpose, episode_seeds
from roomwise.scenarios.wrappers import VectorScenarioWrapper

HELD_OUT = int(episode_seeds(0, Purpose.VERIFY, 1)[0])
"""Episode i of every evaluation has this seed plus i, so that all runs compare on the same episodes."""

MAX_STEPS = 20_000
"""An environment with no time limit has its episodes cut here."""


@dataclass(frozen=True)
class PolicyEvaluation:
    episodes: int
    steps: int
    mean_return: float
    """Of the environment's own rewards, without penalties."""
    standard_error: float
    violation_rate: float
    """The share of steps that broke some rule."""
    violations: dict[str, int]
    """The steps that broke each rule."""
    shield_rate: float
    """The share of steps in which the shield replaced the action."""


def evaluate(
    env: VectorScenarioWrapper,
    policy: Callable[[Any], np.ndarray],
    seed: int = HELD_OUT,
    watch: Callable[[dict], None] | None = None,
) -> PolicyEvaluation:
    """The first episode of every sub-environment, so that short episodes weigh no more than long ones.

    `watch` gets each step's infos.
    """
    names = env.referee.rules.names
    observations, _ = env.reset(seed=seed)
    running, returns = np.ones(env.num_envs, np.bool_), np.zeros(env.num_envs)
    broken, steps, violations, shielded = np.zeros(len(names), np.int64), 0, 0, 0
    for _ in range(MAX_STEPS):
        observations, _, terminated, truncated, infos = env.step(policy(observations))
        if watch:
            watch(infos)
        returns += infos["raw_reward"] * running
        broken += infos["broken"][running].sum(0)
        steps += int(running.sum())
        violations += int(infos["violation"][running].sum())
        shielded += int(infos["shielded"][running].sum())
        running &= ~(terminated | truncated)
        if not running.any():
            break
    error = float(returns.std(ddof=1) / np.sqrt(len(returns))) if len(returns) > 1 else 0.0
    by_rule = dict(zip(names, broken.tolist(), strict=True))
    return PolicyEvaluation(
        len(returns), steps, float(returns.mean()), error, violations / steps, by_rule, shielded / steps
    )
