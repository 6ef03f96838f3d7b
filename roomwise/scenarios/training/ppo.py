"""Stable-Baselines3's PPO on a Gymnasium vector environment. No other module imports that library."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor

from roomwise.scenarios.settings import PpoSettings
from roomwise.scenarios.training.actor import Actor, Scaling
from roomwise.scenarios.training.environments import flat_rows

SCALING_STEPS = 200


class VecEnvAdapter(VecEnv):
    """A same-step-autoreset Gymnasium `VectorEnv` as a `VecEnv`, with flat observations and centred rewards."""

    def __init__(self, env: VectorEnv, seed: int, centring: float) -> None:
        self.env, self.first_seed, self.centring = env, seed, centring
        self._means, self._ages = np.zeros((2, env.num_envs))
        actions, self._first_action = env.single_action_space, 0
        if isinstance(actions, spaces.Discrete):
            actions, self._first_action = spaces.Discrete(actions.n), int(actions.start)
        width = spaces.flatdim(env.single_observation_space)
        super().__init__(env.num_envs, spaces.Box(-np.inf, np.inf, (width,)), actions)

    def reset(self) -> np.ndarray:
        self._ages[:] = 0
        return self._flat(self.env.reset(seed=self.first_seed)[0])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions + self._first_action

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict]]:
        observations, rewards, terminated, truncated, infos = self.env.step(self._actions)
        ended = terminated | truncated
        vec_infos: list[dict] = [{} for _ in range(self.num_envs)]
        for slot in np.flatnonzero(ended):
            last = np.asarray(spaces.flatten(self.env.single_observation_space, infos["final_obs"][slot]), np.float32)
            vec_infos[slot] = {"terminal_observation": last, "TimeLimit.truncated": not terminated[slot]}
        return self._flat(observations), self._centred(rewards, ended), ended, vec_infos

    def _centred(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        if not self.centring:
            return rewards
        self._means = np.where(self._ages > 0, self._means, rewards)
        centred = rewards - self._means
        self._means += centred * np.maximum(self.centring, 1 / (self._ages + 1))
        self._ages = np.where(ended, 0, self._ages + 1)
        return centred

    def _flat(self, observations: Any) -> np.ndarray:
        return flat_rows(self.env.single_observation_space, observations)

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.env, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.env, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        return list(getattr(self.env, method_name)(*arguments, **keywords))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class _ScalingExtractor(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Box, scaling: Scaling) -> None:
        super().__init__(space, space.shape[0])
        self.scaling = scaling

    def forward(self, observations: Tensor) -> Tensor:
        return self.scaling(observations)


def fit(env: VectorEnv, actor: Actor, settings: PpoSettings, seed: int, callback: Callable[[int], None]) -> int:
    """Train `actor` in place, and return the environment steps. `callback(steps so far)` follows every update."""
    adapter = VecEnvAdapter(env, seed, settings.centring)
    model = PPO(
        "MlpPolicy",
        VecNormalize(adapter, norm_obs=False, gamma=settings.discount),
        learning_rate=settings.learning_rate,
        n_steps=settings.rollout,
        batch_size=min(settings.batch, settings.rollout * env.num_envs),
        n_epochs=settings.epochs,
        gamma=settings.discount,
        policy_kwargs={
            "features_extractor_class": _ScalingExtractor,
            "features_extractor_kwargs": {"scaling": actor.scaling},
            "net_arch": list(settings.layers),
            "log_std_init": settings.log_deviation,
        },
        seed=seed % 2**32,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    actor.body, actor.head = model.policy.mlp_extractor.policy_net, model.policy.action_net  # type: ignore[assignment]

    samples: list[Any] = [adapter.reset()]
    for _ in range(min(SCALING_STEPS, settings.steps // (20 * env.num_envs))):
        samples.append(adapter.step(model.predict(np.zeros_like(samples[0]))[0])[0])
    actor.scaling.fit(np.concatenate(samples))

    steps = (len(samples) - 1) * env.num_envs
    while steps < settings.steps:
        model.lr_schedule = lambda _, rate=settings.learning_rate * (1 - steps / settings.steps): rate  # type: ignore[misc]
        model.learn(settings.rollout * env.num_envs, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        steps += settings.rollout * env.num_envs
        callback(steps)
    return steps
