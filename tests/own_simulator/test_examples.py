from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import roomwise
from rooms.errors import InputError

ROOT = Path(__file__).parents[2]
SHORT = {"verify": {"per_leg": 4, "crossings": 60}, "planner": {"rounds": 1, "episodes": 10, "predict_episodes": 20}}


def test_minigrid_in_under_sixty_lines(tmp_path):
    pytest.importorskip("minigrid")
    assert len((ROOT / "examples/minigrid/doors.py").read_text().splitlines()) < 60
    config = ROOT / "configs/own-simulator.toml"
    assert roomwise.check(config=config, episodes=4, steps=30).ok
    training = {"steps": 2000, "early_stop": False}  # too short to find a way out
    options = {"training": training, "episodes": 20, "room_steps": 20, "refine": {"rounds": 0}, **SHORT}
    result = roomwise.run(out=tmp_path / "run", config=config, workers=1, progress=False, **options)
    graph = result.plan.graph
    assert result.measured.episodes >= 20 and graph.exits[result.plan.route()[-1][1]].door == "out"


def test_kmeans_and_a_learner_from_outside_the_package(tmp_path):
    folder, code = tmp_path / "run", ROOT / "examples/kmeans/research.py"
    config, options = code.with_name("config.toml"), {"steps": 12_000, "episodes": 50, "method": "rollouts", **SHORT}
    result = roomwise.run(out=folder, config=config, workers=1, progress=False, **options)
    with pytest.raises(InputError, match="--code"):
        roomwise.load(folder)
    loaded = roomwise.load_policies(folder, code=[code])
    assert loaded.fingerprint() == result.policies.fingerprint()
    policy = next(iter(loaded.members.values()))
    assert (type(policy.model).__name__, type(policy.actor).__name__) == ("KMeans", "Actor")
    totals = policy.predict(np.arange(policy.model.codes)).sum(1)
    assert (totals > 0).sum() > 3 and np.allclose(totals[totals > 0], 1)


def test_an_exception_in_a_worker_names_the_users_line_and_the_policies_are_kept(ledge_map, tiny, cli, tmp_path):
    code = ledge_map.with_name("environments.py")
    certifying = f"seed >> 28 == {int(roomwise.Purpose.CERTIFY)}"
    code.write_text(
        code.read_text() + "class Brittle(Ledge):\n    def reset(self, *, seed, options):\n"
        f"        assert not {certifying}, 'worn out'\n        return super().reset(seed=seed, options=options)\n"
    )
    ledge_map.write_text(ledge_map.read_text().replace(":Ledge", ":Brittle"))
    words = ["--config", tiny, "--steps", "300", "--set", "sampling.chunk=50", "--workers", "2"]
    ended = cli("run", ledge_map, "--out", tmp_path / "run", *words)
    line = len(code.read_text().splitlines()) - 1
    assert ended.status == 2 and f"worn out ({code}, line {line})" in ended.err and "Traceback" not in ended.err
    assert roomwise.load_policies(tmp_path / "run").members


def test_a_room_with_a_camera_is_learned_from_its_images(envs, ledges, tiny):
    class Camera(envs.Ledge):
        observation_space = spaces.Dict(view=spaces.Box(0, 255, (3, 12, 16), np.uint8), wind=spaces.Box(-1, 1, (1,)))

        def see(self):
            seen, view = super().see(), np.zeros((3, 12, 16), np.uint8)
            view[0, :, 4 * seen["cell"] : 4 * seen["cell"] + 4] = 255
            return {"view": view, "wind": seen["wind"]}

    world = ledges(Camera, {"room_steps": 8}, sharing="all", doors=[{"from": "first", "exit": "east", "name": "out"}])
    training = {"steps": 1600, "slots": 16, "batch": 32, "reuse": 4.0}
    result = roomwise.run(world, config=tiny, training=training, workers=1, progress=False)
    assert world.observation_space["observation/view"].shape == (12, 16, 3)
    assert result.measured.probability > 0.5
