import hashlib

import numpy as np
import pytest

from rooms.grid.envs import shortest_route
from rooms.grid.features import EARLIER_SIZE
from rooms.grid.layout import SHIPPED, read_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import REVISION, GridWorld

EPISODES = {("grid 1", "features"): "e6ebcf884e34afaf", ("grid 1", "bitmap"): "b16fc2b8fbb256f6"}
LOOK_AHEAD = {"grid 1": "11be8780634d71f8"}
"""Features may be added under one revision, since stored policies do not read them."""


@pytest.mark.parametrize("view", ["features", "bitmap"])
def test_episodes_and_features_change_only_with_the_revision(view):
    """Stored certificates and room kinds would otherwise vouch for a controller that now acts differently."""
    world = GridWorld(read_layout(SHIPPED / "crowded-9.txt"), GridRules(lives=3, view=view, slip=0.2, miss_chance=0.1))
    simulator, slots, route, digest = world.simulator(16), np.arange(16), shortest_route(world.graph), hashlib.sha256()
    targets, since = route[simulator.reset(slots, slots)], hashlib.sha256()
    for _ in range(150):
        observation = simulator.observe(targets)
        step = simulator.step(observation.get("moves", np.ones((16, 1), int))[:, 0], targets)
        earlier, added = np.split(observation["view"], [EARLIER_SIZE if view == "features" else 10**6], axis=1)
        since.update(added.tobytes())
        digest.update(b"".join(part.tobytes() for part in (earlier, step.exit, step.hit, step.timeout)))
        targets = np.where(step.failed, -1, np.where(step.exit >= 0, route[step.exit], targets))
    assert digest.hexdigest()[:16] == EPISODES[REVISION, view]
    assert view == "bitmap" or since.hexdigest()[:16] == LOOK_AHEAD[REVISION]
