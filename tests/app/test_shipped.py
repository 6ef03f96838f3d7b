"""The policies that ship with the package, and training on from them. `make shipped` mends a failure of the pins."""

import hashlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import roomwise
from latent import storage
from rooms.plugins import Code
from rooms.registry import world_type
from roomwise import shipped, workers
from roomwise.shipped import __main__ as making

CONFIGS = Path(__file__).parents[2] / "configs" / "shipped"
QUICK = {
    "verify": {"crossings": 200},
    "planner": {"rounds": 0, "predict_episodes": 10},
    "workers": 1,
    "progress": False,
}
TRAINED_ON = {
    "grid": ("grid 1", "78edab7d3affac7e"),
    "floorplan": ("floorplan 2 on grid 1", "a9da088b6c734db9"),
    "robot": ("robot 2", None),
}
"""Each world's revision and a hash of its features, when its policies were made."""


def features_along_a_walk(world):
    """None for the robot, whose features are floats: tests/robot ties those to its revision."""
    if world.observation_space["view"].dtype.kind == "f":
        return None
    slots, digest = np.arange(8), hashlib.sha256()
    with closing(world.simulator(len(slots))) as simulator:
        targets = np.array([world.graph.targets(start)[0] for start in simulator.reset(slots, slots)])
        for _ in range(30):
            digest.update(simulator.observe(targets)["view"][targets >= 0].tobytes())
            step = simulator.step(np.zeros(len(slots), int), targets)
            targets[step.failed | (step.exit >= 0)] = -1
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("name", shipped.WORLDS)
def test_they_were_trained_on_todays_features(name):
    world, trained = roomwise.world(config=CONFIGS / f"{name}.toml"), shipped.load(name)
    assert trained.policies.model is not None
    for policy in trained.policies.members.values():
        assert storage.describe(policy.task.space) == storage.describe(world.observation_space)
    assert (world_type(name, Code()).revision, features_along_a_walk(world)) == TRAINED_ON[name]


def test_they_are_small():
    assert sum(shipped.path_of(name).stat().st_size for name in shipped.WORLDS) < 5_000_000


def test_the_command_that_makes_them_writes_a_set_that_loads(tiny, tmp_path, monkeypatch):
    (configs := tmp_path / "configs" / "shipped").mkdir(parents=True)
    (configs / "grid.toml").write_text(f'map = "rooms-9"\n{tiny.read_text()}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(making, "ROOT", tmp_path)
    monkeypatch.setattr(shipped, "FOLDER", tmp_path)
    monkeypatch.setattr(workers, "cores", lambda: 1)
    making.remake("grid")
    made, kept = shipped.load("grid"), roomwise.Run("runs/shipped/grid").trained()
    assert made.steps == kept.steps
    for name, weights in made.policies.members["all"].tensors().items():
        torch.testing.assert_close(weights, kept.policies.members["all"].tensors()[name], rtol=1e-3, atol=1e-6)


def test_synthesize_needs_no_policies_and_its_folder_stands_alone(cli, tiny, tmp_path):
    ended = cli("synthesize", "rooms-9", "--config", tiny, "--out", tmp_path / "run", "--workers", 1, "--json")
    assert ended.status == 0 and ended.json["measured"]["probability"] > 0.97
    assert ended.json["training"]["steps"] == 0 < ended.json["training"]["inherited_steps"]
    assert roomwise.load_policies(tmp_path / "run").fingerprint() == shipped.load("grid").policies.fingerprint()


def test_a_movingai_map_gets_the_floor_plans_policies():
    result = roomwise.synthesize(CONFIGS / "rooms.map", adversaries=10, episodes=100, **QUICK)
    assert result.policies.fingerprint() == shipped.load("floorplan").policies.fingerprint()
    assert result.measured.probability > 0.9


def test_another_world_says_what_to_do():
    with pytest.raises(roomwise.InputError, match="ship only for .* --policies"):
        roomwise.synthesize(world="labyrinth", **QUICK)


def test_a_target_that_they_meet_takes_no_training(tmp_path):
    result = roomwise.run("rooms-9", tmp_path / "run", policies="shipped", target=0.95, **QUICK)
    assert result.met and result.training.steps == 0 and result.training.inherited_steps == shipped.load("grid").steps


def test_training_on_keeps_what_was_learned_and_resumes(tmp_path):
    small = {"training": {"steps": 5000, "practice": False}, "latent": {"walks": 0}, "episodes": 200, **QUICK}
    result = roomwise.run("rooms-9", tmp_path / "run", policies="shipped", **small)
    assert 5000 <= result.training.steps < 7000 and result.measured.probability > 0.97
    assert result.policies.members["all"].fingerprint() != shipped.load("grid").policies.members["all"].fingerprint()
    again = roomwise.run(out=tmp_path / "run", resume=True, steps=8000, workers=1, progress=False)
    assert again.training.inherited_steps == result.training.inherited_steps and again.training.steps >= 8000


def test_networks_of_another_form_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(roomwise.InputError, match="made with rainbow.width = 128"):
        roomwise.run("rooms-9", tmp_path / "run", policies="shipped", rainbow={"width": 32}, **QUICK)
    assert not (tmp_path / "run").exists()
