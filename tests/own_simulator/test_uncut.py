import shutil
from pathlib import Path

import numpy as np
import pytest

import roomwise
from rooms.gym.uncut import exploring
from rooms.plugins import import_file

MAP = """\
env = "environments.py:Hall"
room = "environments.py:hall_room"
goal = "end"
bad = "environments.py:in_pit"
"""
DOORS = """\
start = "a"
doors = [{ from = "a", to = "b" }, { from = "b", to = "c" }, { from = "c", to = "d" }, { from = "d", to = "end" }]
"""


@pytest.fixture
def hall(envs, tmp_path, tiny, monkeypatch):
    """Writes a map of the hall with more keys. It also has the code beside that map, and small options for a run."""
    monkeypatch.setattr(exploring, "_FEWEST_STEPS", 500)

    def write(more="", text=MAP):
        (tmp_path / "hall.toml").write_text(text + more)
        return tmp_path / "hall.toml"

    write.envs = import_file(Path(shutil.copy(envs.__file__, tmp_path)))
    write.options = {"config": tiny, "workers": 1, "progress": False, "training": {"steps": 200, "batch": 16}}
    return write


def ways(world):
    return {exit.name for exit in world.graph.exits if exit.door}


def test_exploring_finds_the_doors_and_the_saved_map_can_be_edited(hall, tmp_path):
    summary = roomwise.map(hall())
    assert ways(summary.world) == {"a:b", "b:a", "b:c", "c:b", "c:d", "d:c", "d:end"} and "found 5 rooms" in str(
        summary
    )
    summary.save_cut(saved := tmp_path / "rooms.toml")
    again = roomwise.map(saved)
    assert again.world.graph == summary.world.graph and "exploring" not in str(again)
    saved.write_text(saved.read_text().replace('from = "b", to = "c"', 'from = "b", to = "c", avoid = true'))
    with pytest.raises(roomwise.InputError, match="no doors lead from the start"):
        roomwise.map(saved)


def test_it_learns_and_the_folder_keeps_the_graph_and_drives_the_environment(hall, tmp_path, monkeypatch):
    options = hall.options | {"training": {"steps": 20_000, "batch": 16, "reuse": 0.5}}
    result = roomwise.run(hall(), tmp_path / "run", **options)
    assert result.measured.probability == 1 and result.certified.method == "rollouts"
    monkeypatch.delattr(exploring.DoorFinder, "run")
    code, env = [hall.envs.__file__], hall.envs.Hall()
    controller = roomwise.load(tmp_path / "run", code=code)
    pytest.importorskip("onnxruntime")
    from roomwise.deploy.pilot import Pilot

    pilot = Pilot(roomwise.export(tmp_path / "run", format="onnx", out=tmp_path / "hall.onnx", code=code))
    for driver in map(roomwise.Run(tmp_path / "run", code).world().driver, (controller, pilot)):
        actions = [driver.reset(*env.reset(seed=0))]
        while actions[-1] is not None:
            actions.append(driver.step(*env.step(actions[-1])))
        assert actions == [1] * 11 + [None]
    assert controller.succeeded.all() and pilot.status == "arrived"


def plain_loop(env, seed):
    """Whether walking east reaches the end, and the rooms that it enters."""
    env.reset(seed=seed)
    rooms = set()
    while True:
        cell, _, terminated, _, info = env.step(1)
        rooms.add(cell // 3)
        if info["pit"] or terminated:
            return not info["pit"], rooms


@pytest.mark.parametrize("spec", ["F goal", "!wet U goal"])
def test_whole_episodes_count_also_through_a_door_that_the_map_lacks(hall, spec):
    # The chute leads from a to c, and the map knows no way into the wet room but that.
    rooms = '[rooms]\na = {}\nb = {}\nc = { labels = "wet" }\nd = {}\nend = {}\n'
    doors = DOORS if spec == "F goal" else DOORS.replace('"b", to = "c"', '"b", to = "d"')
    map = hall("arguments = { chute = 0.4, slip = 0.03 }\n" + doors + rooms)
    result = roomwise.run(map, policies={"east": hall.envs.walk}, episodes=200, spec=spec, **hall.options)
    outcomes = [plain_loop(hall.envs.Hall(0.4, 0.03), seed) for seed in hall.envs.Hall.seeds[-200:]]
    assert sum(won and 1 not in entered for won, entered in outcomes) > 30
    assert result.measured.successes == (sum(won for won, _ in outcomes) if spec == "F goal" else 0)


def test_a_room_called_goal_is_no_success_where_the_goal_is_a_function(hall, tmp_path):
    (tmp_path / "near.py").write_text(
        "def room(cell, info):\n    return 'goal' if cell > 5 else 'a'\n\n"
        "def last(cell, info):\n    return cell == 11\n"
    )
    text = 'env = "environments.py:Hall"\nroom = "near.py:room"\n'
    for goal in ('goal = "near.py:last"', 'outcome = "reward"'):
        with pytest.raises(roomwise.InputError, match="returned 'goal' where the map's goal is not reached"):
            roomwise.world(hall(goal, text))
    assert ways(roomwise.world(hall('goal = "goal"', text))) == {"a:goal"}


def test_a_bad_room_that_exploring_never_enters_is_noted(hall):
    text = MAP.replace('"end"', '"b"').replace('"environments.py:in_pit"', '["c", "C"]')
    notes = " ".join(roomwise.world(hall("arguments = { chute = 0.4 }", text)).notes())
    assert "the bad room 'C'" in notes and "the bad room 'c'" not in notes


def test_the_result_shows_the_episodes_that_had_no_way_on(hall):
    # The chute leads to c, from which the map knows no door.
    doors = 'start = "a"\ndoors = [{ from = "a", to = "b" }]\nrooms = ["a", "b", "c"]\narguments = { chute = 0.4 }\n'
    map = hall(doors, MAP.replace('"end"', '"b"'))
    result = roomwise.run(map, policies={"east": hall.envs.walk}, episodes=200, **hall.options)
    chutes = sum(1 not in plain_loop(hall.envs.Hall(0.4), seed)[1] for seed in hall.envs.Hall.seeds[-200:])
    (row,) = (line for line in str(result).splitlines() if "off the plan" in line)
    assert float(row.split("|")[3]) == chutes / 200 > 0
    assert result.horizon.endswith("crossings and 200 steps in each room, unless the environment truncates sooner.")


def test_a_room_or_a_start_that_the_map_lacks_is_passed_through(hall):
    map = hall('start = "b"\ndoors = [{ from = "b", to = "d" }, { from = "d", to = "end" }]\n')
    result = roomwise.run(map, policies={"east": hall.envs.walk}, **hall.options)
    assert result.measured.probability == 1 and result.measured.steps == 11 * result.measured.episodes


def test_a_policy_for_a_far_room_is_reached_by_the_others(hall):
    policies = {"near": {"source": hall.envs.walk, "exits": ["a:*", "b:*", "c:*"]}}
    policies["far"] = {"source": hall.envs.walk, "exits": "d:*"}
    assert roomwise.run(hall(DOORS), policies=policies, **hall.options).measured.probability == 1


def test_the_policy_sees_how_far_its_door_is(hall, tmp_path):
    (tmp_path / "line.py").write_text("def room(seen, info):\n    return 'out' if seen[0] >= 2 else int(seen[0] > 1)\n")
    world = roomwise.world(hall(text='env = "environments.py:Drift"\nroom = "line.py:room"\ngoal = "out"\n'))
    places = {(door.room, door.to): door.at[0] for door in world.map.doors}
    assert 1 < places["0", "1"] < 2 < places["1", "out"] and places["1", "0"] <= 1
    simulator, door = world.simulator(1), [exit.name for exit in world.graph.exits].index("0:1")
    simulator.reset(np.arange(1), np.arange(1))
    seen = simulator.observe(np.array([door]))
    assert 4 * (seen["observation"] + seen["offset"])[0, 0] == pytest.approx(places["0", "1"])


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (MAP.replace('"end"', '"edn"'), {"world": {"explore": 2000}}, "did not reach 'edn'; did you mean 'end'"),
        (MAP.replace("hall_room", "walk"), {}, "raised TypeError"),
        (MAP + 'start = "a"\n', {}, "both `doors` and `start`"),
        (MAP + DOORS + 'rooms = ["a"]\n', {}, "'b' is not among `rooms`"),
        (MAP + DOORS, {"lives": 2}, "one life"),
    ],
)
def test_a_faulty_map_is_refused(hall, text, options, words):
    with pytest.raises(roomwise.InputError, match=words):
        roomwise.world(hall(text=text), **options)
