"""The defaults for Gymnasium worlds, from a map to a controller."""

import importlib.util
import json

import pytest

import roomwise

SMALL = {"verify": {"per_leg": 4}, "planner": {"episodes": 10, "predict_episodes": 20}, "episodes": 50}
QUIET = {"workers": 1, "progress": False}

ROOMS = '''
import gymnasium
import numpy as np


class Lock(gymnasium.Env):
    """The exit takes the same action 20 times in a row, which independent random actions do once in 3 ** 20 tries."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(-1e6, 1e6, (1,))

    def __init__(self, turns=20):
        self.turns = turns

    def reset(self, *, seed=None, options=None):
        self.turned = 0
        return np.float32([1000]), {}

    def step(self, action):
        self.turned = (self.turned + 1) * (action == 2)
        exit = "open" if self.turned == self.turns else None
        return np.float32([1000 + self.turned]), 0.0, exit is not None, False, {"exit": exit}


class Gamble(gymnasium.Env):
    """Action 0 finds the exit one time in ten. Action 1 is an even bet, so it pays only on the last of five steps."""

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        won = self.np_random.random() < (0.1, 0.5)[action]
        return 0, 0.0, bool(won or action), False, {"exit": "open" if won else None, "bad": bool(action and not won)}
'''


@pytest.fixture
def one_room(tmp_path):
    def write(env, **keys):
        (tmp_path / "tasks.py").write_text(ROOMS)
        doors = [{"from": "room", "exit": "open", "name": "out"}]
        tables = {"env": env, "rooms": ["room"], "doors": doors, "start": "room", "goal": "out", **keys}
        (tmp_path / "map.json").write_text(json.dumps(tables))
        return tmp_path / "map.json"

    return write


def test_a_rare_exit_is_found_with_no_shaping(one_room):
    result = roomwise.run(one_room("tasks.py:Lock"), steps=16_000, room_steps=40, **SMALL, **QUIET)
    assert result.measured.probability == 1


def test_the_controller_and_its_export_keep_the_clock_that_the_best_policy_needs(one_room, tmp_path):
    map, out, code = one_room("tasks.py:Gamble"), tmp_path / "run", [tmp_path / "tasks.py"]
    roomwise.run(map, out, steps=6000, room_steps=5, lives=2, **SMALL, **QUIET)
    controller, seen = roomwise.load(out), roomwise.world(map).observation([0])
    best = [0, 0, 0, 0, 1]
    controller.reset(list(controller.plan.graph.starts))
    assert [controller.act(seen)[0] for _ in range(2)] == [0, 0]
    controller.advance([None], lost=True)
    assert [controller.act(seen)[0] for _ in best] == best

    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    roomwise.export(out, format="onnx", out=tmp_path / "policy.onnx", code=code)
    spec = importlib.util.spec_from_file_location("clocked_pilot", tmp_path / "roomwise_pilot/__init__.py")
    spec.loader.exec_module(package := importlib.util.module_from_spec(spec))
    pilot, one = package.Pilot(tmp_path / "policy.onnx"), {key: rows[0] for key, rows in seen.items()}
    assert [pilot.act(one) for _ in range(2)] == [0, 0]
    pilot.advance(None, hit=True)
    assert [pilot.act(one) for _ in best] == best


def test_training_that_stopped_early_is_finished(one_room, tmp_path):
    map = one_room("FrozenLake-v1", outcome="reward", arguments={"is_slippery": False})
    first = roomwise.train(map, tmp_path / "run", steps=100_000, latent={"every": 10_000}, **QUIET).trained()
    assert first.curves[-1]["stopped"] == "solved" and first.steps < 20_000
    assert roomwise.train(map, tmp_path / "run", resume=True, **QUIET).trained().steps == first.steps


def test_no_success_ends_with_status_1_and_advice_and_certifies_nothing(cli, one_room, tmp_path):
    map, out = one_room("tasks.py:Lock", arguments={"turns": 11}), tmp_path / "run"
    for more in (["--room-steps", 10, "--steps", 1500], ["--resume"]):
        ended = cli("run", map, "--out", out, "--workers", 1, *more)
        assert ended.status == 1
        assert "No crossing succeeded" in ended.err and "ran out of time" in ended.err and "bad state" not in ended.err
    assert not (out / "result.json").exists()
