"""What a floor plan adds to the paper's game: fresh crowds, bodies, and a robot that waits."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from rooms.errors import InputError
from rooms.floorplans.world import WORLD
from rooms.grid import world as grid
from rooms.grid.envs import shortest_route
from rooms.grid.features import EARLIER_SIZE
from rooms.protocol import NONE

EXAMPLE = Path(__file__).parents[2] / "examples" / "delivery"
RIGHT, DOWN, LEFT, UP = range(4)
EPISODES = {"floorplan 2 on grid 1": "eade255909b492ac"}


@pytest.fixture
def cut(tmp_path, floor):
    """The world of some rows of a .cut file, at 0.25 m a cell, for a robot of radius 0.3 m."""

    def build(*rows, scale="cell_size 0.25\norigin 0 0 0\nrobot_radius 0.3\n", **settings):
        header = f"height {len(rows)}\nwidth {len(rows[0])}\n{scale}map\n"
        (tmp_path / "plan.cut").write_text(header + "\n".join(rows))
        return floor(tmp_path / "plan.cut", **settings)

    return build


def begin(world, size=1):
    simulator = world.simulator(size)
    return simulator, shortest_route(world.graph)[simulator.reset(np.arange(size), np.arange(size))]


def where(simulator, kind, slot=0):
    return [(sprite.row, sprite.column) for sprite in simulator.sprites(slot) if sprite.kind == kind]


def test_a_crowd_is_drawn_evenly_and_afresh_in_each_episode_clear_of_the_start(cut):
    rows = ["I........X.........G#.."]
    simulator, _ = begin(cut(*rows, adversaries=2), 3000)
    columns = np.array([where(simulator, "wanderer", slot) for slot in range(3000)])[..., 1]
    # Four steps lie between the start and a body, which reaches two cells. The door and the sealed room get none.
    found, counts = np.unique(columns, return_counts=True)
    assert found.tolist() == [6, 7, 8, *range(10, 20)]
    assert counts / 6000 == pytest.approx(1 / 13, abs=0.015)

    simulator, _ = begin(cut(*rows, adversaries=2, redraw_adversaries=False), 20)
    assert len({tuple(where(simulator, "wanderer", slot)) for slot in range(20)}) == 1


def test_an_independent_room_gets_its_share_of_the_crowd(cut):
    simulator, _ = begin(cut("I.........X" + "." * 29 + "G", adversaries=8, independent=True), 1000)
    found = [column for slot in range(1000) for _, column in where(simulator, "wanderer", slot)]
    assert set(found) == {6, 7, 8, 9}
    assert len(found) / 1000 == pytest.approx(8 * 10 / 40, abs=0.15)


@pytest.mark.parametrize(
    ("settings", "steps"),
    [({}, 6), ({"adversary_radius": 0.5}, 5), ({"bodies": False}, 8), ({"scale": ""}, 8)],
    ids=["0.55 m", "0.8 m", "no bodies", "no scale"],
)
def test_a_person_has_a_body_where_the_map_has_a_scale(cut, settings, steps):
    """The person stands 2 m ahead of a robot that sees nothing."""
    simulator, targets = begin(cut("I.......5...G", adversary_speed=0, miss_chance=1, **settings))
    hits = [simulator.step(np.array([RIGHT]), targets).hit[0] for _ in range(steps)]
    assert hits == [False] * (steps - 1) + [True]


@pytest.mark.parametrize(("row", "column"), [("I.......5...G", 5), ("I....X..5...G", 4)], ids=["floor", "door"])
def test_the_robot_waits_before_what_it_sees_until_its_time_is_up(cut, row, column):
    simulator, targets = begin(cut(row, adversary_speed=0, room_steps=20))
    steps = [simulator.step(np.array([RIGHT]), targets) for _ in range(20)]
    assert where(simulator, "agent") == [(0, column)]
    assert not any(step.hit[0] for step in steps)
    assert steps[-1].timeout[0] and steps[-1].failed[0]
    assert simulator.moves_made().tolist() == [[NONE, NONE]]
    assert all(step.reward[0] == 0 for step in steps[column:]), "waiting must not cost more than a collision"

    simulator, targets = begin(cut(row, adversary_speed=0, stop_for_obstacles=False))
    assert any(simulator.step(np.array([RIGHT]), targets).hit[0] for _ in range(column + 1))


def test_the_robot_waits_in_a_door_when_someone_steps_behind_it(cut):
    """The patroller steps behind the door just as the robot enters it, and then walks on to the right."""
    rows = ["##3###", "IX...G", "##.###"]
    simulator, targets = begin(cut(*rows, bodies=False))
    first = simulator.step(np.array([RIGHT]), targets)
    assert (where(simulator, "agent"), where(simulator, "patroller")) == ([(1, 1)], [(1, 2)])
    assert (first.exit[0], first.hit[0]) == (NONE, False)
    second = simulator.step(np.array([LEFT]), targets)
    assert second.exit[0] == targets[0]
    assert simulator.moves_made().tolist() == [[NONE, RIGHT]]


def test_conditions_are_in_metres(cut):
    said = WORLD.conditions(cut("I" + "." * 20 + "G", adversaries=3, sensor_range=12, lives=2))
    assert "less than 0.55 m apart" in said["contact"]
    assert said["sensing"].startswith("3 m")
    assert said["adversaries"].startswith("3 wanderers, placed at random in each episode")
    assert said["lives"].startswith("2 in each room")
    assert said["cherries"] == "none"


def test_a_body_of_too_many_cells_is_refused(cut):
    with pytest.raises(InputError, match="the limit is 100"):
        cut("I..G", adversary_radius=500)


def test_episodes_and_features_change_only_with_the_revision(floor):
    """Stored certificates would otherwise vouch for rules that no longer hold."""
    world = floor(
        EXAMPLE / "warehouse.yaml",
        route_graph=str(EXAMPLE / "routes.geojson"),
        vehicles={"forklifts": {"count": 2, "length": 2, "width": 1}},
        **{"robot_radius": 0.3, "adversaries": 20, "slip": 0.1, "miss_chance": 0.1, "lives": 3, "room_steps": 40},
    )
    (simulator, targets), route, digest = begin(world, 32), shortest_route(world.graph), hashlib.sha256()
    for _ in range(150):
        observation = simulator.observe(targets)
        step = simulator.step(observation["moves"][:, 0], targets)
        parts = (
            observation["view"][targets != NONE, :EARLIER_SIZE],
            step.exit,
            step.hit,
            step.timeout,
            simulator.moves_made(),
        )
        digest.update(b"".join(part.tobytes() for part in parts))
        targets = np.where(step.failed, NONE, np.where(step.exit >= 0, route[step.exit], targets))
    assert grid.REVISION in WORLD.revision
    assert digest.hexdigest()[:16] == EPISODES[WORLD.revision]
