import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import roomwise
from rooms.plugins import import_file

sb3 = pytest.importorskip("stable_baselines3")

MAP = """\
env = "environments.py:Drift"
rooms = ["line"]
doors = [{ from = "line", name = "out" }]
start = "line"
goal = "out"
"""
EPISODES = 150


@pytest.fixture
def drift(envs, tmp_path, tiny):
    """Runs the map of `Drift`, and gives that class as the map's own copy of the code defines it."""
    code = shutil.copy(envs.__file__, tmp_path)
    (tmp_path / "drift.toml").write_text(MAP)
    small = {"steps": 300, "slots": 16, "batch": 32, "reuse": 1.0}
    options = {"config": tiny, "workers": 1, "progress": False, "episodes": EPISODES, "training": small}
    return partial(roomwise.run, tmp_path / "drift.toml", **options), import_file(Path(code))


def plain_loop(env, seeds, predict):
    """The successes and steps of a loop as a user of Stable-Baselines3 writes it."""
    successes = steps = 0
    for seed in seeds:
        (observation, info), state, over = env.reset(seed=seed), None, False
        while not over:
            action, state = predict(
                observation, state=state, episode_start=np.array([state is None]), deterministic=True
            )
            observation, _, terminated, truncated, info = env.step(np.float32(action))
            over, steps = terminated or truncated, steps + 1
        successes += info["exit"] is not None
    return successes, steps


def sharpened(model):
    """An untrained model whose actions depend much on what it has seen."""
    for name, weights in model.policy.named_parameters():
        weights.data *= 100 if name == "action_net.weight" else 2
    return model


def model_of(kind, envs):
    if kind == "sac":
        model = sb3.SAC("MlpPolicy", envs.Drift(), buffer_size=10, policy_kwargs={"net_arch": [8]}, seed=0)
        model.actor.mu.bias.data.fill_(0.3)  # so that episodes end both ways
        return sharpened(model)
    contrib = pytest.importorskip("sb3_contrib")
    small = {"net_arch": [8], "lstm_hidden_size": 8}
    return sharpened(contrib.RecurrentPPO("MlpLstmPolicy", envs.Drift(), policy_kwargs=small, seed=0))


@pytest.mark.parametrize("kind", ["proportional", "sac", "recurrent"])
def test_a_policy_measures_the_same_as_in_a_plain_loop(drift, kind):
    run, envs = drift
    source = envs.proportional if kind == "proportional" else model_of(kind, envs)
    predict = getattr(source, "predict", lambda observation, **_: (source(observation), None))
    measured = run(policies={"mine": source}).measured
    seeds = envs.Drift.seeds[-EPISODES:]
    assert (measured.successes, measured.steps) == plain_loop(envs.Drift(), seeds, predict)
    assert 0 < measured.successes < EPISODES
    if kind == "recurrent":
        amnesic = plain_loop(envs.Drift(), seeds, lambda observation, **_: predict(observation, deterministic=True))
        assert amnesic != (measured.successes, measured.steps)


def exported_actions(folder, code, observations):
    """What the ONNX export and the loaded controller do in each observation."""
    pytest.importorskip("onnxruntime")
    from roomwise.deploy.pilot import Pilot

    pilot = Pilot(roomwise.export(folder, format="onnx", out=folder.with_name("out") / "policy.onnx", code=[code]))
    controller, world = roomwise.load(folder, code=[code]), roomwise.Run(folder, [code]).world()
    controller.reset()
    rows = [{key: value[0] for key, value in world.observation([each]).items()} for each in observations]
    return np.array([pilot.act(row) for row in rows]), np.array([controller.act(row) for row in rows])


SEEN = np.float32([[-1.5, 0.25], [0.0, 1.0], [1.0, 2.0]])


def test_a_learned_policy_pushes_toward_the_exit_and_is_exported(drift, tmp_path):
    run, envs = drift
    result = run(out=tmp_path / "run", training={"steps": 12_000, "batch": 32, "reuse": 0.1}, sb3={"rate": 0.01})
    assert result.measured.probability > 0.8 and result.pac is None  # untrained, it leaves in under half
    exported, loaded = exported_actions(tmp_path / "run", envs.__file__, SEEN)
    assert loaded.shape == (3, 1) and (loaded > 0).all() and exported == pytest.approx(loaded, abs=1e-5)
    assert roomwise.load_policies(tmp_path / "run").fingerprint() == result.policies.fingerprint()


NORMALISED = """
def model():
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs = VecNormalize(DummyVecEnv([Drift]))
    envs.obs_rms.mean += 0.5
    made = PPO("MlpPolicy", envs, seed=0)
    made.policy.action_net.weight.data *= 30
    return made
"""


@pytest.mark.parametrize("name", ["model", "proportional"])
def test_a_users_model_is_exported_as_it_is_and_a_function_once_distilled(drift, tmp_path, name):
    (run, envs), code = drift, tmp_path / "environments.py"
    code.write_text(code.read_text() + NORMALISED)
    run(out=tmp_path / "run", episodes=5, policies={"mine": {"source": f"{code}:{name}", "distil": name != "model"}})
    exported, loaded = exported_actions(tmp_path / "run", code, SEEN)
    assert exported == pytest.approx(loaded, abs=1e-5) and np.ptp(loaded) > 0.1
    if name == "proportional":
        assert loaded == pytest.approx(np.array([envs.proportional(each) for each in SEEN]), abs=0.03)


@pytest.mark.parametrize("answer", [[0.1, 0.1], [np.nan], "left"])
def test_an_action_of_another_shape_is_refused(drift, answer):
    with pytest.raises(roomwise.InputError, match=r"finite numbers with the shape \(1,\)"):
        drift[0](policies={"mine": lambda observation: answer})
