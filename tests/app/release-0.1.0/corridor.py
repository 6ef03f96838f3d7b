import gymnasium


class Corridor(gymnasium.Env):
    """Walk west, walk east, or run east at the risk of a fall."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Discrete(6)

    def __init__(self, risk=0.1):
        self.risk = risk

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 4 if options["entrance"] == "east" else 1
        return self.cell, {}

    def step(self, action):
        self.cell = min(self.cell + (-1, 1, 2)[action], 5)
        bad = action == 2 and self.np_random.random() < self.risk
        exit = {0: "west", 5: "east"}.get(self.cell)
        return self.cell, 0.0, bad or exit is not None, False, {"exit": exit, "bad": bad}
