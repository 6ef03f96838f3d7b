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


class Drift(gymnasium.Env):
    """A point on a line, pushed by a thrust and by noise, leaves at 2 or falls at -2 within 12 steps."""

    observation_space = spaces.Box(-4, 4, (2,))
    action_space = spaces.Box(-0.5, 0.7, (1,))
    seeds = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.x, self.steps = self.np_random.uniform(-1, 1), 0
        return np.float32([self.x, 0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.x, self.steps = self.x + float(action[0]) + self.np_random.normal(0, 0.5), self.steps + 1
        info = {"exit": "out" if self.x >= 2 else None, "bad": self.x <= -2}
        return np.float32([self.x, self.steps / 4]), 0.0, abs(self.x) >= 2, self.steps == 12, info


def proportional(observation):
    return [0.1 * (2 - observation[0])]


class Cue(gymnasium.Env):
    """The first observation shows the action that leaves at the third step. In a `dark` room the cue is carried."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, dark=False):
        self.dark = dark

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = (options or {}).get("carry", int(self.np_random.integers(2))), 0
        return np.float32([0 if self.dark else 2 * self.cue - 1]), {"labels": "lit"}

    def step(self, action):
        self.steps += 1
        over = self.steps == 3
        info = {"exit": "east" if over else None, "bad": over and action != self.cue, "carry": self.cue}
        return np.float32([0]), 0.0, over, False, info


class Hall(gymnasium.Env):
    """Cells 0 to 11, uncut. Action 0 goes west, 1 east, and 2 east at the risk of a pit. A `chute` skips six cells."""

    observation_space = spaces.Discrete(12)
    action_space = spaces.Discrete(3)
    seeds = []

    def __init__(self, chute=0.0, slip=0.0):
        self.chute, self.slip = chute, slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        assert options is None
        self.seeds.append(seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        chute, pit = self.np_random.random(2) < (self.chute * (self.cell == 1), 0.5 if action == 2 else self.slip)
        self.cell = max(self.cell + (6 if chute else 1 if action else -1), 0)
        return self.cell, 0.0, self.cell == 11, False, {"pit": pit}


def hall_room(cell, info):
    return "end" if cell == 11 else "abcd"[cell // 3]


def in_pit(cell, info):
    return info.get("pit")
