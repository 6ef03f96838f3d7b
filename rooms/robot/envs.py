"""The robot's world as Gymnasium environments: drive a trip between two places, by the shortest route.

Observations and actions are a policy's, and the shield stands between the action and the wheels. An arrival pays
`arrival_reward` and a contact costs 1, on top of the world's shaping. Both terminate; the trip's deadline truncates.
`info` has `action_mask`, and says whether the step ended the trip as `arrived`, `at_fault`, `struck` or `late`.
"""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rooms.config import read_toml, validate
from rooms.environments import BatchOfOne, Seeds, env_metadata, reseed, reset_mask
from rooms.errors import InputError
from rooms.protocol import ALLOWED, AT_FAULT, NONE, Tracking
from rooms.registry import Source
from rooms.robot.chart import shortest_exit
from rooms.robot.features import VIEW
from rooms.robot.settings import RobotSettings
from rooms.robot.world import RobotWorld, build

ROBOT = "roomwise/Robot-v0"
_ENDINGS = ("arrived", "at_fault", "struck", "late")


def _world(map: str | Path | None, config: str | Path | None, keys: dict[str, Any]) -> RobotWorld:
    document = read_toml(config) if config else None
    data, base = (document.data, document.path.parent) if document else ({}, Path())
    if map is None and "map" not in data:
        raise InputError("the robot needs a site: give map=, a ROS map's .yaml, or a config= that names one")
    table = {key: value for key, value in data.get("world", {}).items() if key != "name"} | keys
    return build(Source(Path(map or base / data["map"]), base), validate(RobotSettings, table, config))


class RobotVectorEnv(VectorEnv):
    """The site is that of `map`, or of the file `config`. Other keywords replace keys of its [world]."""

    def __init__(
        self,
        num_envs: int,
        map: str | Path | None = None,
        config: str | Path | None = None,
        arrival_reward: float = 0.3,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **keys: Any,
    ) -> None:
        self.metadata = env_metadata(render_mode, autoreset_mode=AutoresetMode.NEXT_STEP)
        self.world = _world(map, config, keys)
        self.num_envs, self._arrival_reward, self._limit = num_envs, arrival_reward, max_episode_steps or np.inf
        self.single_observation_space = self.world.observation_space[VIEW]
        self.single_action_space = spaces.Discrete(len(self.world.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._simulator = self.world.simulator(num_envs)
        self._targets, self._destinations, self._steps = np.zeros((3, num_envs), np.int32)
        self._over = np.zeros(num_envs, np.bool_)
        self.randoms = np.random.default_rng().spawn(num_envs)
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        mask = reset_mask(options, self.num_envs) | (not self._started)  # every sub-environment needs a first state
        reseed(self.randoms, seed, mask)
        self._started = True
        return self._restart_and_observe(mask, np.zeros((len(_ENDINGS), self.num_envs), np.bool_))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        step = self._simulator.step(np.asarray(actions), np.where(self._over, NONE, self._targets))
        self._steps += 1
        arrived, at_fault = step.exit == self.world.site.place_exit[self._destinations], step.broken & AT_FAULT != 0
        slots = np.flatnonzero(step.exit != NONE)
        self._aim(slots, step.exit[slots])
        rewards = step.reward.astype(np.float64) - step.hit + self._arrival_reward * arrived
        terminated = arrived | step.hit
        truncated = ~self._over & ~terminated & (step.timeout | (self._steps >= self._limit))
        endings = np.array([arrived, at_fault, step.hit & ~at_fault, step.timeout])
        observations, infos = self._restart_and_observe(self._over, endings)
        self._over = terminated | truncated
        return observations, rewards, terminated, truncated, infos

    def _aim(self, slots: np.ndarray, entrances: np.ndarray) -> None:
        assert isinstance(self._simulator, Tracking)
        for slot, entrance in zip(slots.tolist(), entrances.tolist(), strict=True):
            x, y, _ = self._simulator.snapshot(slot).pose
            room = self.world.graph.exits[entrance].to
            self._targets[slot] = shortest_exit(self.world.site.chart, x, y, room, self._destinations[slot])

    def _restart_and_observe(self, mask: np.ndarray, endings: np.ndarray) -> tuple[np.ndarray, dict]:
        slots = np.flatnonzero(mask)
        seeds = np.array([self.randoms[slot].integers(2**56) for slot in slots], np.int64)
        starts = self._simulator.reset(slots, seeds)
        self._destinations[slots], self._steps[slots], self._over[slots] = self.world.site.destination[starts], 0, False
        self._aim(slots, starts)
        seen = self._simulator.observe(self._targets)
        infos = {"action_mask": seen[ALLOWED].astype(np.int8), **dict(zip(_ENDINGS, endings, strict=True))}
        return seen[VIEW], infos | {f"_{key}": np.ones(self.num_envs, np.bool_) for key in infos}


class RobotEnv(BatchOfOne):
    """One trip of `RobotVectorEnv`, with the same keywords."""

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        super().__init__(RobotVectorEnv, render_mode, **keywords)


gymnasium.register(ROBOT, f"{__name__}:RobotEnv", vector_entry_point=f"{__name__}:RobotVectorEnv")
