"""Aurora as Gymnasium environments: one link, or a batch of them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rooms.aurora.kernel import FEATURES, HISTORY
from rooms.aurora.simulator import EPISODE_STEPS, Link, Network
from rooms.environments import Seeds, own_metadata, reseed, reset_mask

MAX_ACTION = 1000.0
"""Enough to go from the lowest rate to the highest in one step, so the bound takes nothing away."""


def _spaces() -> tuple[spaces.Box, spaces.Box]:
    largest = float(np.finfo(np.float32).max)
    return spaces.Box(-largest, largest, (HISTORY * FEATURES,)), spaces.Box(-MAX_ACTION, MAX_ACTION, (1,))


def _measurements(network: Network) -> dict[str, np.ndarray]:
    return {field: network.senders[field].flatten() for field in ("rate", "throughput", "latency", "loss")}


class AuroraEnv(gymnasium.Env):
    """`reset(options={"link": Link(...)})` fixes the link, which is otherwise drawn from the seed."""

    def __init__(self, render_mode: str | None = None) -> None:
        self.metadata = own_metadata(render_mode)
        self.observation_space, self.action_space = _spaces()
        self._network = Network(1)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._network.reset(np.arange(1), [(options or {}).get("link") or Link.draw(self.np_random)])
        self._steps = 0
        return self._network.observe()[0, 0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = self._network.step(action).item()
        self._steps += 1
        info = {field: values.item() for field, values in _measurements(self._network).items()}
        return self._network.observe()[0, 0], reward, False, self._steps >= EPISODE_STEPS, info


class AuroraVectorEnv(VectorEnv):
    """Each run of `senders` neighbouring sub-environments shares one link. Link i is drawn from `seed + i`."""

    def __init__(
        self, num_envs: int, senders: int = 1, max_episode_steps: int = EPISODE_STEPS, render_mode: str | None = None
    ) -> None:
        self.metadata = own_metadata(render_mode, autoreset_mode=AutoresetMode.SAME_STEP)
        if senders < 1 or num_envs % senders:
            raise ValueError(f"{num_envs} sub-environments do not divide into links of {senders} senders")
        self.num_envs, self._senders, self._limit = num_envs, senders, max_episode_steps
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._network = Network(num_envs // senders, senders)
        self._randoms = np.random.default_rng().spawn(num_envs // senders)
        self._steps = np.zeros(num_envs // senders, np.int64)
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        senders = reset_mask(options, self.num_envs).reshape(-1, self._senders)
        links = senders[:, 0]
        if (senders != links[:, None]).any():
            raise ValueError("the senders of one link are reset together, so reset_mask must have all of them or none")
        links = links | (not self._started)  # every link needs a first state
        reseed(self._randoms, seed, links, self._senders)
        self._restart(links, (options or {}).get("link"))
        self._started = True
        return self._observe(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        rewards = self._network.step(actions).ravel()
        self._steps += 1
        over = self._steps >= self._limit
        truncated = over.repeat(self._senders)
        infos = _measurements(self._network)
        infos |= {f"_{key}": np.ones(self.num_envs, np.bool_) for key in infos}
        if over.any():
            infos |= {"final_obs": self._observe(), "_final_obs": truncated.copy()}
            self._restart(over)
        return self._observe(), rewards, np.zeros(self.num_envs, np.bool_), truncated, infos

    def _restart(self, links: np.ndarray, fixed: Link | None = None) -> None:
        if len(slots := np.flatnonzero(links)):
            self._network.reset(slots, [fixed or Link.draw(self._randoms[slot], self._senders) for slot in slots])
            self._steps[slots] = 0

    def _observe(self) -> np.ndarray:
        return self._network.observe().reshape(self.num_envs, -1)
