"""Real episodes in real engines."""

import math
import os
import signal
from collections import Counter
from contextlib import ExitStack, closing

import numpy as np
import pytest

import roomwise
from rooms.doom.rules import FORWARD, LEFT, SHOOT, DoomRules
from rooms.doom.world import DoomWorld
from rooms.grid.layout import parse_layout
from rooms.protocol import NONE

PILLAR = """
################
#.....###......#
#..#..XXX......#
#I.#..###..LL..G
#.....###......#
################
"""
EMPTY = {"monsters": 0, "spawn_tics": 0}


@pytest.fixture
def opened():
    with ExitStack() as stack:

        def open_simulator(text=None, size=1, **rules):
            world = roomwise.world(world={"name": "doom", **rules})
            world = DoomWorld(parse_layout(text), world.rules) if text else world
            return world, stack.enter_context(closing(world.simulator(size)))

        yield open_simulator


def one(value):
    return np.array([value])


def first_target(world):
    return one(world.graph.targets(world.graph.starts[0])[0])


def film(simulator, target, slot, seed, steps=25):
    """The frames and sprites of the teacher's first steps."""
    targets = np.full(len(simulator.episodes), NONE)
    targets[slot] = target[0]
    simulator.reset(one(slot), one(seed))
    seen = []
    for _ in range(steps):
        seen.append((simulator.observe(targets)["frame"][slot].tobytes(), tuple(simulator.sprites(slot))))
        if simulator.step(simulator.advise(targets), targets).exit[slot] != NONE:
            break
    return tuple(seen)


def test_the_teacher_walks_round_a_pillar_and_lava_to_the_goal(opened):
    world, simulator = opened(PILLAR, **EMPTY)
    entrance, passed = simulator.reset(one(0), one(1))[0], []
    for _ in range(150):
        targets = one(world.graph.targets(entrance)[-1])
        step = simulator.step(simulator.advise(targets), targets)
        if step.exit[0] != NONE:
            passed.append(world.graph.exits[entrance := step.exit[0]].name)
        if len(passed) == 2:
            break
    assert passed == ["r0>r1", "goal@r1"]
    assert simulator.episodes[0].agent.health == 100


def test_an_episode_depends_on_its_seed_alone(opened):
    world, simulator = opened(size=2, monsters=20, spawn_tics=20)
    target = first_target(world)
    episodes = [film(simulator, target, 0, seed) for seed in range(4)]
    assert len(set(episodes)) == 4
    assert [film(simulator, target, 1, seed) for seed in (3, 1, 1, 2, 0)] == [episodes[s] for s in (3, 1, 1, 2, 0)]


def test_the_observation_is_the_frame_and_the_game_variables(opened):
    world, simulator = opened(PILLAR, **EMPTY)
    index = {exit.name: number for number, exit in enumerate(world.graph.exits)}
    simulator.reset_at(one(0), one(0), one(index["r1>r0"]))
    targets = one(index["r0>r1"])
    seen = {key: value[0] for key, value in simulator.observe(targets).items()}
    assert seen in world.observation_space
    assert seen["frame"].shape == (45, 60, 3)
    assert seen["variables"] == pytest.approx([0, 0, 1, 1, -1, 0, -1, 0], abs=0.01)
    for action in (LEFT,) * 5 + (SHOOT,) * 2:
        simulator.step(one(action), targets)
    ahead, leftward, _, ammunition, *angles = simulator.observe(targets)["variables"][0]
    cos, sin = math.cos(math.radians(180 + 5 * 19)), math.sin(math.radians(180 + 5 * 19))
    assert angles == pytest.approx([cos, sin, cos, -sin], abs=0.01)
    assert ahead > 0.3 and abs(leftward) < 0.01 and ammunition < 1


def test_monsters_begin_as_asked_and_more_appear(opened):
    world, simulator = opened(monsters=21, spawn_tics=4)
    simulator.reset(one(0), one(5))
    *monsters, agent = simulator.sprites(0)
    assert Counter(monster.kind for monster in monsters) == {"sentry": 7, "chaser": 7, "wanderer": 7}
    assert min(math.dist(monster[1:], agent[1:]) for monster in monsters) > 3.5
    for _ in range(5):
        simulator.step(one(LEFT), first_target(world))
    assert 24 <= len(simulator.sprites(0)) - 1 <= 26


def test_a_chaser_comes_through_the_door_and_kills_an_idle_agent(opened):
    world, simulator = opened("##########\n#I..#...4#\n#...#....#\n#...X....G\n##########", **EMPTY)
    simulator.reset(one(0), one(0))
    targets, rewards = first_target(world), 0.0
    while not (step := simulator.step(one(LEFT), targets)).failed[0]:
        rewards += step.reward[0]
    assert step.hit[0] and not step.timeout[0] and step.exit[0] == NONE
    assert rewards < -0.2
    # The engine gives no state after death, yet the slot can still be drawn and used again.
    assert simulator.frame(0).shape == (120, 160, 3)
    assert simulator.sprites(0)[0].column < 4
    simulator.reset(one(0), one(1))
    assert simulator.observe(targets)["variables"][0, 2] == 1


def test_health_and_ammunition_carry_over_and_the_step_limit_does_not(opened):
    world, simulator = opened("###########\n#.X.LLLLX.#\n#I#.LLLL#.G\n###########", room_steps=25, **EMPTY)
    index = {exit.name: number for number, exit in enumerate(world.graph.exits)}
    simulator.reset_at(one(0), one(0), one(index["r0>r1"]))
    targets = one(index["r1>r2"])
    for action in (SHOOT,) * 2 + (FORWARD,) * 20:
        before = simulator.observe(targets)["variables"][0, 2:4]
        if simulator.step(one(action), targets).exit[0] == targets[0]:
            break
    targets = one(index["goal@r2"])
    assert (before < 1).all()
    assert (simulator.observe(targets)["variables"][0, 2:4] == before).all()
    assert [simulator.step(one(LEFT), targets).timeout[0] for _ in range(25)] == [False] * 24 + [True]


def test_a_crash_fails_its_episode_alone_and_the_engine_restarts(opened):
    world, simulator = opened(size=2)
    target = first_target(world)
    expected = film(simulator, target, 0, 7)
    simulator.reset(np.arange(2), np.arange(2))
    os.kill(simulator.episodes[0].engine.sandbox.pid, signal.SIGKILL)
    step = simulator.step(np.full(2, LEFT), target.repeat(2))
    assert step.failed.tolist() == step.hit.tolist() == [True, False]
    assert film(simulator, target, 0, 7) == expected
    os.kill(simulator.episodes[1].engine.sandbox.pid, signal.SIGKILL)
    assert film(simulator, target, 1, 7) == expected


def test_the_fingerprint_covers_the_map_and_the_rules_but_not_the_engines():
    def fingerprint(text=PILLAR, **rules):
        return DoomWorld(parse_layout(text), DoomRules(**rules)).fingerprint()

    others = fingerprint(monsters=9), fingerprint(spawn_tics=1), fingerprint(PILLAR.replace("LL", "L4"))
    assert len({fingerprint(), *others}) == 4
    assert fingerprint(engines=1) == fingerprint()
