"""The world type: which maps and configs get it, trips and their deadlines, edited sites, and the environment."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

import roomwise
from rooms.errors import InputError
from rooms.protocol import NONE
from rooms.wrappers import unwrapped
from roomwise.preparing import PolicyOrigin, prepare

ROOT = Path(__file__).parents[2]
FRAME = "resolution: 0.05\norigin: [{}, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
PLACES = {"a": {"xy": [1, 2]}, "b": {"xy": [4, 2]}, "c": {"xy": [9, 2]}}
"""On one line through the hall, so their distances are 3, 5 and 8 m."""


def write_hall(folder, *walls, origin=0):
    """A hall of 10 by 4 m with walls given as left, bottom, right and top."""
    folder.mkdir(exist_ok=True)
    pixels = np.full((80, 200), 254, np.uint8)
    for left, bottom, right, top in np.rint(np.array(walls).reshape(-1, 4) / 0.05).astype(int):
        pixels[bottom:top, left:right] = 0
    Image.fromarray(pixels[::-1]).save(folder / "hall.png")
    (folder / "hall.yaml").write_text("image: hall.png\n" + FRAME.format(origin))
    return folder / "hall.yaml"


@pytest.fixture
def hall(tmp_path):
    return write_hall(tmp_path)


def journeys(world):
    return {name: (round(metres, 1), round(deadline)) for name, metres, deadline in world.journeys().values()}


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("[world]\ncell_size = 0.25", "line 2: world.cell_size is for the grid"),
        ("[world]\nstart = [3, 4]", "world.start is for the grid"),
        ("[world.places]\ndock = { cell = [3, 4] }", "world.places.dock.cell is for the grid"),
        ("[goal]\ndeadline = 300", "goal.deadline is for the grid"),
        (
            "[world.vehicles.carts]\nlength = 1\nwidth = 1\nspeed = 0.4\nroute = [{xy = [4, 3]}, {xy = [6, 3]}]",
            "carts.speed is in cells a step on the grid and in m/s for the robot",
        ),
    ],
)
def test_a_config_for_the_grid_is_refused_until_it_names_its_world(hall, cli, text, key):
    (config := hall.with_name("old.toml")).write_text(text)
    ended = cli("map", hall, "--config", config)
    assert ended.status == 2
    assert key in ended.err
    assert 'name = "floorplan"' in ended.err
    assert prepare(hall, config, {"world": "floorplan"}).config.world["name"] == "floorplan"


def test_a_ros_map_gets_the_robot_unless_the_policies_are_the_grids(hall, cli):
    job = prepare(hall, None, {"robot_radius": 0.2, "adversaries": 3})
    assert (job.config.world["name"], job.config.world["people"]["count"]) == ("robot", 3)
    assert "adversaries" not in job.config.world
    assert "--cell-size is for the grid" in cli("map", hall, "--cell-size", 0.25).err
    for own, wanted in (("grid", "floorplan"), ("floorplan", "floorplan"), ("robot", "robot")):
        assert PolicyOrigin(roomwise.Config(world={"name": own}), None, {}, []).world_name(hall) == wanted


def test_only_the_robots_settings_that_were_changed_are_inherited(hall):
    made = prepare(hall, None, {"world": {"robot": {"speed": 0.8}, "people": {"count": 3}, "places": PLACES}})
    job = prepare(hall, None, {}, PolicyOrigin(made.config, hall, {}, []))
    assert {key: value for key, value in job.inherited.items() if key.startswith("world.")} == {
        "world.robot.speed": 0.8
    }


def test_a_run_of_the_first_release_keeps_the_grid():
    job = roomwise.Run(ROOT / "tests/app/release-0.1.0/floorplan").job()
    assert (job.source.map.suffix, job.config.world["name"]) == (".yaml", "floorplan")


def test_deadlines_follow_the_quickest_tour_that_meets_the_goal(hall):
    def trips(spec="F goal", **keys):
        return journeys(roomwise.world(hall, world={"places": PLACES, **keys}, spec=spec))

    pairs = {"a to b": (3, 29), "a to c": (8, 44), "b to c": (5, 35)}
    assert trips() == pairs | {name[-1] + " to " + name[0]: figures for name, figures in pairs.items()}
    assert trips("F(c & F goal)", start="a") == {"a to b": (13, 59), "a to c": (8, 44)}
    assert trips("F a & F c") == {"from a": (8, 44), "from b": (11, 53), "from c": (8, 44)}
    assert trips("F b") == {"from a": (3, 29), "from c": (5, 35)}
    assert trips(start="a", goal="c", robot={"speed": 0.5}) == {"a to c": (8, 68)}
    assert trips(start="a", goal="c", deadline={"limit": 12}) == {"a to c": (8, 12)}


def test_a_deadline_in_steps_is_refused(hall):
    with pytest.raises(InputError, match="world.deadline.limit"):
        prepare(hall, None, {"world": "robot", "deadline": 100}).check()


def test_navigation_is_told_each_stop_of_a_tour(hall):
    world = roomwise.world(hall, world={"places": PLACES, "start": "b", "goal": "c"}, spec="F(a & F goal)")
    simulator, target = world.simulator(1), world.site.place_exit[:1]
    simulator.reset(np.array([0]), np.array([0]))
    assert unwrapped(simulator).destinations[0] == 0
    while (step := simulator.step(simulator.advise(target), target)).exit[0] == NONE:
        assert not step.failed[0]
    assert (step.exit[0], unwrapped(simulator).destinations[0]) == (target[0], 2)


def test_an_edited_site_has_the_new_walls_and_the_robot_the_old_map(hall, tmp_path):
    def edited(known, *walls):
        return roomwise.world(known, world={"places": PLACES, "edited_map": str(write_hall(tmp_path / "new", *walls))})

    shelf = (6, 0, 7, 2.5)
    added, plain = edited(hall, shelf), roomwise.world(hall, world={"places": PLACES})
    assert np.array_equal(added.site.blocked, plain.site.blocked)
    assert added.graph == plain.graph
    assert added.fingerprint() != plain.fingerprint()
    x, y = added.traffic.points.T
    assert len(x) == 2 * 50 + 20 + 1
    assert (np.isclose(x, 6) | np.isclose(x, 7) | np.isclose(y, 2.5)).all()
    assert journeys(added)["b to c"][0] > 5.2
    assert not added.fault_proof().broken
    assert "gone" in edited(write_hall(tmp_path / "old", shelf)).fault_proof().broken[0]


@pytest.mark.parametrize(
    ("walls", "origin", "cause"),
    [
        ([(8.5, 1.5, 9.5, 2.5)], 0, "the place 'c' at 9,2 is inside a wall"),
        ([(6, 0, 6.2, 4)], 0, "cannot get from"),
        ([(6, 0, 6.2, 1.7), (6, 2.3, 6.2, 4)], 0, "too narrow"),
        ([], 100, "another frame"),
    ],
)
def test_an_edit_that_the_controller_cannot_serve_is_named(hall, tmp_path, walls, origin, cause):
    new = write_hall(tmp_path / "new", *walls, origin=origin)
    with pytest.raises(InputError, match=f"no longer fits: .*{cause}"):
        roomwise.world(hall, world={"places": PLACES, "edited_map": str(new)})


@pytest.mark.filterwarnings("ignore:.*Box observation space m")
def test_the_environment_keeps_gymnasiums_contract(hall):
    check_env(gymnasium.make("roomwise.envs:roomwise/Robot-v0", map=hall, people={"count": 2}).unwrapped)


@pytest.mark.parametrize(("limit", "ending"), [(60, "arrived"), (2, "late")])
def test_following_the_route_arrives_unless_the_deadline_truncates(hall, limit, ending):
    keys = {"places": PLACES, "start": "a", "goal": "c", "room_metres": 4, "deadline": {"limit": limit}}
    envs = gymnasium.make_vec("roomwise.envs:roomwise/Robot-v0", 1, map=hall, **keys)
    envs.reset(seed=0)
    steps = [envs.step(np.zeros(1, int))]
    while not (steps[-1][2] | steps[-1][3]):
        steps.append(envs.step(np.zeros(1, int)))
    _, _, terminated, truncated, info = steps[-1]
    assert (terminated[0], truncated[0]) == (ending == "arrived", ending == "late")
    assert [name for name in ("arrived", "at_fault", "struck", "late") if info[name][0]] == [ending]
    assert min(limit, 7.6) <= 0.3 * len(steps) <= min(limit + 0.3, 13)
    assert not envs.step(np.zeros(1, int))[4][ending][0]


def test_the_shipped_site_is_the_one_that_its_script_draws(tmp_path):
    folder = ROOT / "examples/hub"
    runpy.run_path(folder / "make_site.py")["main"](tmp_path)
    for made in tmp_path.iterdir():
        if made.suffix == ".png":
            assert np.array_equal(Image.open(made), Image.open(folder / made.name))
        else:
            assert made.read_text() == (folder / made.name).read_text()
