import numpy as np
import pytest

from rooms.continuous.layouts import STRIDES
from rooms.continuous.world import ContinuousRooms, ContinuousSettings
from rooms.protocol import NONE, world_actions

ALL_16 = {f"{i}{j}-{i}{j + 1}" for i in range(4) for j in range(3)} | {
    f"{i}{j}-{i + 1}{j}" for i in range(3) for j in range(4)
}
DOORS = {
    "9": {"00-01", "01-02", "00-10", "10-11", "11-12", "10-20", "12-22", "20-21", "21-22"},
    "16": ALL_16,
    "16-blocked": ALL_16 - {"01-11", "02-12", "22-32"},
}


def world_of(layout):
    return ContinuousRooms(ContinuousSettings(layout=layout))


def points_of(simulator, size):
    return np.array([simulator.sprites(slot)[0][1:] for slot in range(size)]) - 0.5


def is_floor(layout, points):
    """From the task's own description, in whole-map coordinates."""
    side = 3 if layout == "9" else 4
    boxes = [(10 * i, 10 * j, 10 * i + 8, 10 * j + 8) for i in range(side) for j in range(side)]
    for door in DOORS[layout]:
        u, v = 10 * int(door[0]), 10 * int(door[1])
        boxes.append((u + 3, v + 8, u + 5, v + 10) if door[0] == door[3] else (u + 8, v + 3, u + 10, v + 5))
    boxes, points = np.array(boxes), points[..., None, :]
    return ((boxes[:, :2] <= points) & (points <= boxes[:, 2:])).all(axis=-1).any(axis=-1)


def in_place(points):
    return (abs(points % 10 - 4) < 1).all(axis=1)


@pytest.mark.parametrize(("layout", "deadline"), [("9", 150), ("16", 180), ("16-blocked", 180)])
def test_layouts_have_their_doors_and_episode_lengths(layout, deadline):
    world = world_of(layout)
    assert {exit.door for exit in world.graph.exits} - {""} == DOORS[layout]
    assert world.deadline == deadline
    pixels = np.indices(world.zones().shape).transpose(1, 2, 0) - 0.5
    assert ((world.backdrop().sum(axis=2) > 300) == is_floor(layout, pixels)).all()


def test_every_move_is_an_action_of_the_task():
    pairs = [(a, b) for a in (1, -1) for b in (-0.5, 0, 0.5, 1)]
    moves = np.array([(a * np.cos(b * np.pi / 2), a * np.sin(b * np.pi / 2)) for a, b in pairs])
    assert np.allclose(moves, np.roll(STRIDES, 1, axis=0))


def test_the_start_is_uniform_in_c00():
    simulator = world_of(9).simulator(2000)
    simulator.reset(np.arange(2000), np.arange(2000))
    counts = np.histogram2d(*points_of(simulator, 2000).T, bins=2, range=[(3, 5), (3, 5)])[0]
    assert counts.sum() == 2000
    assert abs(counts - 500).max() < 70


@pytest.mark.parametrize("layout", ["9", "16-blocked"])
def test_random_moves_agree_with_a_fine_trace_through_the_walls(layout):
    world, size, random = world_of(layout), 100, np.random.default_rng(1)
    graph, simulator = world.graph, world.simulator(size)
    entrances = np.resize(np.arange(len(graph.exits)), size)
    simulator.reset_at(np.arange(size), np.arange(size), entrances)
    rooms = np.array([graph.exits[entrance].to for entrance in entrances])
    points, cut_corners, doors_passed = points_of(simulator, size), 0, 0
    for _ in range(25):
        actions = random.integers(8, size=size)
        step = simulator.step(actions, np.zeros(size, int))
        trace = is_floor(layout, points + np.linspace(0, 1, 80)[:, None, None] * STRIDES[actions])
        cut_corners += (trace[-1] & ~trace.all(axis=0)).sum()
        before, points = points, points_of(simulator, size)
        moved = (points != before).any(axis=1)
        assert np.allclose(points[moved], (before + STRIDES[actions])[moved])
        assert not (moved & ~trace.all(axis=0)).any()
        # The trace can miss a move that clips a corner by less than its spacing.
        for slot in np.flatnonzero(~moved & trace.all(axis=0)):
            assert not is_floor(layout, before[slot] + np.linspace(0, 1, 9999)[:, None] * STRIDES[actions[slot]]).all()
        zones = world.zones()[tuple(np.floor(points + 1).astype(int).T)]
        new_room, new_place = (zones >= 0) & (zones != rooms), in_place(points) & ~in_place(before)
        assert ((step.exit != NONE) == (new_room | new_place)).all()
        for slot in np.flatnonzero(step.exit != NONE):
            assert (graph.exits[step.exit[slot]].room, graph.exits[step.exit[slot]].to) == (rooms[slot], zones[slot])
        rooms, doors_passed = np.where(new_room, zones, rooms), doors_passed + new_room.sum()
    assert cut_corners > 0
    assert doors_passed > 0


def test_the_scripted_policy_reaches_every_target_and_touches_no_other_place():
    world = world_of("9")
    pairs = [
        (entrance, target) for entrance in range(len(world.graph.exits)) for target in world.graph.targets(entrance)
    ]
    pairs = [(entrance, target) for entrance, target in pairs if (entrance, target) != (world.graph.starts[0], 0)]
    entrances, wanted = np.array(pairs * 10).T
    simulator, targets, passed = world.simulator(len(wanted)), wanted.copy(), np.full(len(wanted), NONE)
    simulator.reset_at(np.arange(len(wanted)), np.arange(len(wanted)), entrances)
    for _ in range(20):
        observation = simulator.observe(targets)
        step = simulator.step(world_actions(observation, world.baselines()["square"](observation, None)), targets)
        passed, targets = np.maximum(passed, step.exit), np.where(step.exit == NONE, targets, NONE)
    assert (passed == wanted).all()
