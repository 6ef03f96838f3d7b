import numpy as np
import pytest
from scipy.stats import chisquare

from rooms.graph import OUTSIDE
from rooms.labyrinth.floor import POSES, floor, pose_at
from rooms.labyrinth.world import Labyrinth, LabyrinthSettings
from rooms.protocol import NONE

LEFT, RIGHT, FORWARD = range(3)
STEADY = Labyrinth(LabyrinthSettings(slip=0))
EXITS = {exit.name: index for index, exit in enumerate(STEADY.graph.exits)}


def best_chance(steps, shut=()):
    """Backward induction over the tables that the simulator steps through."""
    tables = floor()
    cell = np.arange(np.prod(POSES)) // 4
    goal = cell == 18 * 20 + 1
    barred = tables.lava | np.isin(cell, [20 * row + column for row, column in shut])
    value = goal.astype(float)
    for _ in range(steps):
        after = value[tables.following]
        value = np.where(goal, 1, np.where(barred, 0, 0.9 * after.max(axis=1) + 0.1 * after.mean(axis=1)))
    return value[pose_at(1, 1, 0)]


def walk(world, entrance, actions):
    simulator = world.simulator(1)
    simulator.reset_at(np.array([0]), np.array([1]), np.array([EXITS[entrance]]))
    return simulator, [simulator.step(np.array([action]), np.array([0])) for action in actions]


@pytest.mark.parametrize(
    ("steps", "best"), [(30, 0), (40, 0.859771), (50, 0.957979), (60, 0.960263), (70, 0.984456), (80, 0.999718)]
)
def test_the_best_chance_within_a_deadline_is_the_known_one(steps, best):
    assert best_chance(steps) == pytest.approx(best, abs=5e-7)


def test_the_best_chance_of_the_task_and_of_the_short_route():
    assert 1 - best_chance(200) == pytest.approx(1.3e-10, abs=5e-12)
    assert best_chance(200, shut=[(2, 5)]) == pytest.approx(0.960516, abs=5e-7)


def test_seven_rooms_and_seven_doors():
    graph = Labyrinth().graph
    assert (len(graph.rooms), graph.doors) == (7, 7)
    assert graph.rooms[graph.exits[EXITS["door 5,14 south"]].to].name == "east"
    assert graph.exits[EXITS["goal"]].to == OUTSIDE


def test_an_action_is_redrawn_from_all_three_one_time_in_ten():
    size = 30_000
    simulator = Labyrinth().simulator(size)
    simulator.reset(np.arange(size), np.arange(size))
    simulator.step(np.full(size, FORWARD), np.zeros(size, int))
    poses = simulator.observe(np.zeros(size, int))["pose"].argmax(axis=1)
    counts = [(poses == pose_at(*pose)).sum() for pose in [(1, 1, 3), (1, 1, 1), (1, 2, 0)]]
    assert chisquare(counts, np.array([1, 1, 28]) * size / 30).pvalue > 0.001


def test_turning_round_in_a_doorway_passes_no_exit():
    onto_door = [LEFT, LEFT, FORWARD]
    _, steps = walk(STEADY, "door 2,5 east", [*onto_door, LEFT, LEFT, FORWARD, *onto_door, FORWARD])
    assert [step.exit[0] for step in steps] == [NONE] * 9 + [EXITS["door 2,5 west"]]


def test_an_entrance_fixes_all_that_the_agent_carries_in():
    size, random = 400, np.random.default_rng(0)
    world = Labyrinth(LabyrinthSettings(room_steps=10_000))
    simulator, fresh, targets = world.simulator(size), world.simulator(size), np.zeros(size, int)
    doors = [index for index, exit in enumerate(world.graph.exits) if exit.door]
    simulator.reset_at(np.arange(size), np.arange(size), np.resize(doors, size))
    passed = set()
    for _ in range(60):
        step = simulator.step(random.integers(3, size=size), targets)
        targets[step.failed | (step.exit == EXITS["goal"])] = NONE
        slots = np.flatnonzero(np.isin(step.exit, doors))
        fresh.reset_at(slots, slots, step.exit[slots])
        assert (fresh.observe(targets)["pose"][slots] == simulator.observe(targets)["pose"][slots]).all()
        passed.update(step.exit[slots].tolist())
    assert passed == set(doors)


def test_lava_fails_and_so_does_the_step_limit():
    _, [step] = walk(STEADY, "door 5,3 south", [FORWARD])
    assert (step.hit[0], step.failed[0], step.exit[0]) == (True, True, NONE)
    _, steps = walk(STEADY, "start", [LEFT] * 200)
    assert [step.timeout[0] and step.failed[0] for step in steps] == [False] * 199 + [True]


def test_an_episode_depends_on_its_seed_and_not_on_its_slot():
    simulator, targets = Labyrinth(LabyrinthSettings(slip=1)).simulator(3), np.zeros(3, int)
    simulator.reset(np.arange(3), np.array([7, 8, 7]))
    trails = []
    for _ in range(12):
        simulator.step(np.zeros(3, int), targets)
        trails.append(simulator.observe(targets)["pose"].argmax(axis=1))
    first, second, third = np.array(trails).T.tolist()
    assert first == third != second
