"""What each revision does is pinned. Stored figures would otherwise vouch for code that now behaves differently.

If a test here fails, raise the revision and add its new value. The grid, floor plans and the robot have their own pins.
"""

import hashlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import roomwise
from rooms.grid.envs import shortest_route
from rooms.plugins import Code
from rooms.protocol import CLOCK, NONE, Extended
from rooms.registry import WORLDS, world_type
from roomwise.storage import identity
from synthesis.logic.goals import compile_goal
from synthesis.plan import DecisionTable, Plan
from synthesis.settings import SynthesisSettings
from synthesis.simulation.measuring import measure

FIXTURES = Path(__file__).with_name("release-0.1.0")
PINNED = {
    "labyrinth 1": "d009df14c846cdb9",
    "continuous 1": "433504e3c46d4bb8",
    "gym 1": "772a57b9e2d15de1",
    "doom 1": "959fa62c4ca650f8",
    "scenarios 2": "1c296ff502cac6ce",
    "episodes 2": (782, 1255, 137, 0.320048),
}
MADE = {
    "labyrinth": {"world": "labyrinth"},
    "continuous": {"world": "continuous"},
    "gym": {"map": FIXTURES / "corridors.toml", "lives": 2, "room_steps": 6},
    "doom": {"world": "doom"},
}
GUARDED = "###############\n#I  X 5 X 4  G#\n#   #   #     #\n###############\n"


def digest_of_episodes(world, slots, steps):
    """Of all that a random walker sees and meets."""
    random, digest, graph = np.random.default_rng(0), hashlib.sha256(), world.graph
    targets, earlier = np.full(slots, NONE), world.earlier_shapes() if isinstance(world, Extended) else {}

    def aim(entrance):
        choices = graph.targets(entrance)
        return choices[-1] if len(choices) else NONE

    with closing(world.simulator(slots)) as simulator:
        for _ in range(steps):
            if len(idle := np.flatnonzero(targets == NONE)):
                targets[idle] = [aim(start) for start in simulator.reset(idle, random.integers(2**31, size=len(idle)))]
            seen = simulator.observe(targets)
            # The clock follows from the steps below, and policies that were stored without it do not read it.
            for key in sorted(seen.keys() - ({CLOCK} - set(world.observation_space.spaces))):
                # Features that a world has gained since have a pin of their own.
                value = seen[key][:, : earlier[key][0]] if key in earlier else seen[key]
                digest.update(np.round(np.asarray(value, np.float64), 4).tobytes())
            step = simulator.step(random.integers(len(world.actions), size=slots), targets)
            digest.update(np.array([step.exit, step.hit, step.timeout, step.failed, step.broken], np.int64).tobytes())
            for slot in np.flatnonzero(step.exit != NONE):
                targets[slot] = aim(step.exit[slot])
            targets[step.failed] = NONE
    return digest.hexdigest()[:16]


def test_every_shipped_world_has_a_revision_and_is_pinned():
    assert set(WORLDS) == {*MADE, "grid", "floorplan", "robot"}
    assert all(world_type(name, Code()).revision.startswith(name) for name in WORLDS)


@pytest.mark.parametrize("name", MADE)
def test_a_world_changes_only_with_its_revision(name):
    if name == "doom":
        pytest.importorskip("vizdoom", reason="needs the doom extra")
    size = (1, 80) if name == "doom" else (16, 300)
    assert digest_of_episodes(roomwise.world(**MADE[name]), *size) == PINNED.get(world_type(name, Code()).revision)


def test_scenarios_change_only_with_their_revision(tmp_path):
    (tmp_path / "map.txt").write_text(GUARDED)
    world = roomwise.world(tmp_path / "map.txt", scenarios={"file": "speed-limit", "mode": "shield"})
    assert digest_of_episodes(world, 16, 300) == PINNED.get(identity.SCENARIOS)


def test_episodes_change_only_with_their_revision():
    """A fixed controller meets catches, a forbidden place, time-outs and a deadline."""
    layout = roomwise.parse_layout("##############\n#I   X      G#\n#    #  a  5 #\n##############\n")
    world = roomwise.GridWorld(layout, roomwise.GridRules(lives=3, slip=0.4, room_steps=12, cherry_chance=0))
    graph, policies = world.graph, roomwise.baseline(world, "shortest")
    goal, route = compile_goal("!a U goal", graph, 30), shortest_route(graph)
    entrances = np.flatnonzero(route != NONE)
    zeros = np.zeros_like(entrances)
    rules = DecisionTable(entrances, zeros + goal.initial, zeros, route[entrances], zeros)
    plan = Plan(graph, goal, tuple(sorted(policies.members)), rules)
    measured = measure(world, policies, plan, np.arange(2000), SynthesisSettings())
    found = round(measured.probability * 2000), measured.collisions, measured.timeouts, round(measured.value, 6)
    assert found == PINNED.get(identity.EPISODES)
