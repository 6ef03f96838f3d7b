"""Minigrid's own levels as rooms: a door is cut beside each corner that the map uses."""

import gymnasium
import minigrid  # noqa: F401  (registers the levels)
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.world_object import Goal

THINGS = [OBJECT_TO_IDX[name] for name in ("unseen", "wall", "lava", "ball", "goal")]


class Doors(gymnasium.Wrapper):
    def __init__(self, level):
        super().__init__(gymnasium.make(level, render_mode="rgb_array", disable_env_checker=True))
        self.action_space = gymnasium.spaces.Discrete(3)  # turn left, turn right, forward
        self.observation_space = gymnasium.spaces.Dict(
            view=gymnasium.spaces.MultiBinary((7, 7, len(THINGS))),
            target=gymnasium.spaces.MultiDiscrete([15, 15], start=[-7, -7]),  # cells ahead and to the right
        )
        x, y = self.unwrapped.width - 1, self.unwrapped.height - 1
        self.cells = {"east": (x, y - 1), "south": (1, y), "west": (0, 1), "north": (x - 1, 0)}

    def reset(self, *, seed=None, options):
        self.env.reset(seed=seed)  # the level is drawn from this seed alone
        level = self.unwrapped
        level.grid.set(level.width - 2, level.height - 2, None)  # its own goal square
        self.exits = {self.cells[name]: name for name in options["exits"]}
        for x, y in self.exits:
            level.grid.set(x, y, Goal())
        level.agent_dir = (list(self.cells).index(options["entrance"]) + 2) % 4  # facing into the room
        level.agent_pos = tuple(self.cells[options["entrance"]] + level.dir_vec)
        self.target = np.array(self.cells[options["target"]])
        return self.see(level.gen_obs()), {}

    def step(self, action):
        before = self.distance()
        observation, _, terminated, truncated, _ = self.env.step(action)
        exit = self.exits.get(tuple(self.unwrapped.agent_pos))
        info = {"exit": exit, "bad": terminated and exit is None}
        return self.see(observation), before - self.distance(), terminated, truncated, info

    def distance(self):
        return float(np.abs(self.target - self.unwrapped.agent_pos).sum())

    def see(self, observation):
        level = self.unwrapped
        offset = self.target - level.agent_pos
        bearing = np.clip([offset @ level.dir_vec, offset @ level.right_vec], -7, 7)
        return {"view": observation["image"][..., :1] == THINGS, "target": bearing}
