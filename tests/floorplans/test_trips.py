import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import roomwise
from rooms.errors import InputError
from roomwise.trips import parse_sweep, read_trip_settings

QUIET = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def hall(tiny, tmp_path_factory):
    """A run in an empty hall of two rooms, which even a little training learns to cross."""
    folder = tmp_path_factory.mktemp("hall")
    Image.fromarray(np.full((6, 13), 254, np.uint8)).save(folder / "hall.png")
    keys = "resolution: 0.25\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    (folder / "hall.yaml").write_text(f"image: hall.png\n{keys}")
    world = {"room_size": 6, "room_steps": 30, "places": {"dock": {"cell": (2, 10)}}, "start_xy": (0.4, 0.6)}
    world["name"] = "floorplan"
    training = {"practice": False, "steps": 20_000}
    roomwise.run(folder / "hall.yaml", folder / "run", config=tiny, world=world, training=training, **QUIET)
    return folder / "run"


@pytest.fixture
def run(hall, tmp_path):
    return shutil.copytree(hall, tmp_path / "run")


def test_a_sweep_shares_one_attempt_and_shows_where_the_target_stops(run, tmp_path, cli):
    (trips := tmp_path / "trips.toml").write_text('[[trips]]\nname = "out"\n[[trips]]\nstart = [4, 8]\ngoal = "dock"\n')
    before = (run / "result.json").read_text()
    ended = cli(
        "certify", run, "--trips", trips, "--sweep", "room_steps=30,1", "--target", 0.5, "--json", "--workers", 1
    )
    assert ended.status == 1
    assert ended.json == json.loads((run / "trips.json").read_text())
    assert (run / "result.json").read_text() == before
    assert roomwise.Run(run).attempts == 2

    cases = ended.json["cases"]
    assert [case["holds"] for case in cases] == [True, False, True, False]
    assert ended.json["limits"][0] == {"trip": "out", "others": {}, "key": "room_steps", "holds_at": 30, "stops_at": 1}
    # The second attempt has a sixth of the 1%. Four cases share it, and each has two bounds.
    wins, episodes = cases[0]["measured"]["successes"], cases[0]["measured"]["episodes"]
    exact = stats.beta.ppf(0.01 / 6 / 4 / 2, wins, episodes - wins + 1)
    assert cases[0]["certified"]["probability"] == pytest.approx(exact)
    controllers = [case["certified"]["controller"] for case in cases]
    assert json.loads(before)["certified"]["controller"] == controllers[0] == controllers[1] != controllers[2]


def test_a_trip_has_the_controller_that_synthesize_makes_for_it(run):
    (case,) = roomwise.certify(run, trips=[{"start": (4, 2), "goal": "dock"}], **QUIET).cases
    world = {"places": {"dock": {"cell": (2, 10)}}, "start": (4, 2), "goal": "dock"}
    alone = roomwise.synthesize(run / "inputs" / "hall.yaml", run, world=world, **QUIET)
    assert (case.certified.controller, case.certified.world) == (alone.certified.controller, alone.certified.world)


def test_a_setting_that_changes_the_rooms_is_planned_again(run):
    results = roomwise.certify(run, sweep={"room_size": [6, 24]}, **QUIET)
    assert [case.replanned for case in results.cases] == [False, True]
    assert results.met
    assert "These 2 certificates hold together with 99% confidence." in str(results)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trips": [{}, {"name": "far", "goal_xy": (9, 9)}]}, "the trip 'far': .*off the map"),
        ({"trips": [{"gaol": "dock"}]}, "did you mean 'goal'"),
        ({"trips": []}, "at least 1"),
        ({"sweep": {"slip": [0, 2]}}, "with slip = 2: .*less than or equal to 1"),
        ({"sweep": {"slop": [0]}}, "did you mean 'slip'"),
        ({"sweep": {"slip": [0.1] * 40, "lives": [1] * 40}}, "1,600 certificates"),
    ],
)
def test_bad_trips_spend_no_attempt(run, given, message):
    with pytest.raises(InputError, match=message):
        roomwise.certify(run, **given, **QUIET)
    assert roomwise.Run(run).attempts == 1


def test_sweeps_from_a_file_and_from_options_combine(tmp_path):
    (path := tmp_path / "trips.toml").write_text("[sweep]\nslip = [0.5]\nvehicles.carts.speed = [0.1, 0.2]\n")
    settings = read_trip_settings(path, parse_sweep(["world.slip = 0, 0.1"])).settings()
    assert [tuple(setting.values()) for setting in settings] == [(0, 0.1), (0, 0.2), (0.1, 0.1), (0.1, 0.2)]
    assert list(settings[0]) == ["slip", "vehicles.carts.speed"]
    with pytest.raises(InputError, match="KEY=V1,V2"):
        parse_sweep(["slip=0;1"])
