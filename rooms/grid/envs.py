"""The grid world as Gymnasium environments: follow the shortest route from the start to the goal.

Observations and actions are a policy's, turned so that action 0 goes the shortest way. `info["target"]` is the exit
to reach next. Reaching it pays `exit_reward`, and losing a life costs 1, on top of the world's shaping.
"""

from pathlib import Path
from typing import Any

import gymnasium
import networkx as nx
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rooms.environments import BatchOfOne, Seeds, env_metadata, reseed, reset_mask
from rooms.errors import InputError
from rooms.graph import RoomGraph
from rooms.grid.features import VIEW
from rooms.grid.layout import SHIPPED, read_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld
from rooms.protocol import NONE, world_actions

GRID = "roomwise/Grid-v0"


def shortest_route(graph: RoomGraph) -> np.ndarray:
    """int32 [entrance]: the next exit on the way to the goal, by Manhattan distances, or `NONE`."""
    backward = nx.DiGraph()
    for entrance, passed in enumerate(graph.exits):
        for target in graph.targets(entrance):
            length = np.abs(np.subtract(passed.position or 0, graph.exits[target].position or 0)).sum()
            backward.add_edge(target, entrance, weight=1 + length)
    goals = {index for index, exit in enumerate(graph.exits) if "goal" in exit.labels and index in backward}
    route = np.full(len(graph.exits), NONE, np.int32)
    for entrance, path in (nx.multi_source_dijkstra_path(backward, goals) if goals else {}).items():
        route[entrance] = path[-2] if len(path) > 1 else NONE
    return route


class GridVectorEnv(VectorEnv):
    """`map` is a file or the name of a shipped map, and other keywords are `GridRules`."""

    def __init__(
        self,
        num_envs: int,
        map: str | Path = "rooms-9",
        exit_reward: float = 0.3,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **rules: Any,
    ) -> None:
        self.metadata = env_metadata(render_mode, autoreset_mode=AutoresetMode.NEXT_STEP)
        shipped = SHIPPED / f"{map}.txt"
        self.world = GridWorld(read_layout(shipped if shipped.exists() else map), GridRules(**rules))
        self._route = shortest_route(self.world.graph)
        if (self._route[list(self.world.graph.starts)] == NONE).any():
            raise InputError("the map needs a goal, G, that can be reached from every start", map)
        self.num_envs, self._exit_reward, self._limit = num_envs, exit_reward, max_episode_steps
        self.single_observation_space = self.world.observation_space[VIEW]
        self.single_action_space = spaces.Discrete(len(self.world.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rooms = self.world.tables.exits["room"]
        self._simulator = self.world.simulator(num_envs)
        self._targets, self._steps = np.zeros((2, num_envs), np.int32)
        self._over = np.zeros(num_envs, np.bool_)
        self.randoms = np.random.default_rng().spawn(num_envs)
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        mask = reset_mask(options, self.num_envs) | (not self._started)  # every sub-environment needs a first state
        reseed(self.randoms, seed, mask)
        self._started = True
        return self._restart_and_observe(mask)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        aimed = np.where(self._over, NONE, self._targets)
        step = self._simulator.step(world_actions(self._seen, np.asarray(actions)), aimed)
        rewards, (terminated, truncated) = step.reward.astype(np.float64), np.zeros((2, self.num_envs), np.bool_)
        rewards -= step.hit | step.timeout
        self._steps += 1
        slots = np.flatnonzero((step.exit != NONE) | step.failed)
        exits, aimed = step.exit[slots], aimed[slots]
        following = np.where(exits == NONE, NONE, self._route[exits])
        rewards[slots] += self._exit_reward * (exits == aimed)
        terminated[slots] = following == NONE
        # An agent whose episode has ended outside its room has no target there to turn toward.
        stayed = self._rooms[aimed] == self._simulator.state.agents["room"][slots]
        self._targets[slots] = np.where((following == NONE) & stayed, aimed, following)
        if self._limit:
            truncated = ~self._over & ~terminated & (self._steps >= self._limit)
        observations, infos = self._restart_and_observe(self._over)
        self._over = terminated | truncated
        return observations, rewards, terminated, truncated, infos

    def _restart_and_observe(self, mask: np.ndarray) -> tuple[np.ndarray, dict]:
        slots = np.flatnonzero(mask)
        seeds = np.array([self.randoms[slot].integers(2**56) for slot in slots], np.int64)
        starts = self._simulator.reset(slots, seeds)
        self._targets[slots], self._steps[slots], self._over[slots] = self._route[starts], 0, False
        self._seen = self._simulator.observe(self._targets)
        infos = {"target": self._targets.copy(), "_target": np.ones(self.num_envs, np.bool_)}
        return self._seen[VIEW].view(np.int8), infos


class GridEnv(BatchOfOne):
    """One episode of `GridVectorEnv`, with the same keywords."""

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        super().__init__(GridVectorEnv, render_mode, **keywords)


gymnasium.register(GRID, f"{__name__}:GridEnv", vector_entry_point=f"{__name__}:GridVectorEnv")
