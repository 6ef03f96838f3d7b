"""Small environments for the tests of graph maps, sound and unsound."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv


class Counter(gymnasium.Env):
    """It counts 0, 1, 2, 3 and then ends as told."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def __init__(self, ending="exit"):
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        info = {"exit": {"exit": "goal"}, "bad": {"bad": True}}.get(self.ending, {}) if self.count == 3 else {}
        return self.count, 0.0, bool(info), self.count == 3 and self.ending == "truncated", info


class Ledge(gymnasium.Env):
    """Cells 0 to `length`. Action 0 goes west, 1 goes east, and 2 leaps two cells east but falls with chance `risk`."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(cell=spaces.Discrete(8), wind=spaces.Box(-1, 1, (1,)))

    def __init__(self, length=3, risk=0.25, slip=0.0):
        self.length, self.risk, self.slip = length, risk, slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.options = options or {"entrance": "west", "exits": ("east",)}
        self.cell = self.length - 1 if self.options["entrance"] == "east" else 0
        return self.see(), {}

    def chance(self):
        return self.np_random.random()

    def see(self):
        return {"cell": int(np.clip(self.cell, 0, self.length)), "wind": np.float32([self.chance()])}

    def step(self, action):
        self.cell += (-1, 1, 2)[action]
        fell = self.chance() < (self.risk if action == 2 else self.slip)
        exit = "east" if self.cell >= self.length else "west" if self.cell < 0 else None
        if exit not in self.options["exits"]:
            exit, self.cell = None, int(np.clip(self.cell, 0, self.length - 1))
        return self.see(), 0.0, fell or exit is not None, False, {"exit": exit, "bad": fell}


def vector(kind="Ledge", mode="NextStep", num_envs=3, apart=False, **arguments):
    make = {"Ledge": Ledge, "Counter": Counter}[kind]
    return (AsyncVectorEnv if apart else SyncVectorEnv)([lambda: make(**arguments)] * num_envs, autoreset_mode=mode)


class Draining(Ledge):
    """Each step takes one unit of a charge that is carried from room to room."""

    def __init__(self):
        super().__init__(risk=0.0)

    def reset(self, *, seed=None, options=None):
        self.charge = (options or {}).get("carry", {"charge": 4})["charge"]
        return super().reset(seed=seed, options=options)

    def step(self, action):
        *rest, info = super().step(action)
        self.charge -= 1
        return *rest, info | {"bad": self.charge < 0, "carry": {"charge": self.charge}}


def draining_vector():
    return SyncVectorEnv([Draining] * 3, autoreset_mode="SameStep")


def walk(observation):
    return 1


def leap(observation):
    return 2
