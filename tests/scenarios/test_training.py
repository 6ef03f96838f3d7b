import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from roomwise import InputError, scenarios
from roomwise.scenarios.training.environments import flat_rows, make_batch, space_from_json, space_to_json

pytest.importorskip("stable_baselines3")

BRIEF = {"environments": 8, "rollout": 32, "batch": 128, "episodes": 4, "curve_points": 1}


def train(env, rules, steps=256, **options):
    return scenarios.train(env, rules, steps=steps, ppo=BRIEF | options.pop("ppo", {}), progress=False, **options)


def episode(env, act, steps=60):
    observation, _ = env.reset(seed=3)
    actions = []
    for _ in range(steps):
        actions.append(act(observation))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            break
    return np.array(actions)


def test_the_tuned_penalty_teaches_the_tank_to_alternate():
    free, taught = (
        train("water-tank", "water-tank", steps, mode=mode) for steps, mode in ((4000, "watch"), (12_000, "auto"))
    )
    assert free.figures.violations["stability"] > 20 and not free.met
    assert taught.figures.violations == {"add_hot": 0, "add_cold": 0, "stability": 0} and taught.met
    assert taught.figures.mean_return > 80


def test_a_seed_repeats():
    first, again, other = (train("water-tank", "water-tank", seed=seed).agent.actor.head.weight for seed in (1, 1, 2))
    assert first.equal(again) and not first.equal(other)


@pytest.mark.parametrize(("name", "favourite"), [("aurora", [9.0]), ("water-tank", [0, 0, 9.0])])
def test_the_shield_is_saved_and_exported_with_the_policy(name, favourite, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    trained = train(name, name, mode="shield", out=tmp_path / "agent").agent
    agent, env = scenarios.load(tmp_path / "agent"), gymnasium.make(trained.config.env)
    assert (episode(env, agent.act) == episode(env, trained.act)).all()

    # A policy that always wants the same action keeps the shield busy.
    agent.actor.head.bias.data += agent.actor.head.bias.new_tensor(favourite)
    agent.reset()
    agent.export(tmp_path / "agent.onnx")
    session, state = runtime.InferenceSession(tmp_path / "agent.onnx"), np.zeros(1, np.int64)

    def exported(observation):
        sensed = np.array([sensor.test(observation[None]) for sensor in agent.rules.program.sensors]).T
        inputs = {"observation": observation[None], "state": state, "sensed": sensed}
        action, state[:] = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})
        return action[0]

    actions = episode(env, exported)
    assert actions == pytest.approx(episode(env, agent.act), abs=1e-4)
    assert (
        np.sign(actions[:6].ravel()).tolist() == [1, 1, 0] * 2
        if name == "aurora"
        else actions[:4].tolist() == [1, 2] * 2
    )


def test_the_command_trains_any_environment_and_its_rules_need_code(cli, tmp_path):
    rules, out = tmp_path / "rules.py", tmp_path / "agent"
    rules.write_text(
        "from roomwise.scenarios import scenario, sync\nprint('loading')\n"
        "@scenario\ndef stuck():\n    yield sync(block=['0', '1', '2', '3'])\n"
    )
    (tmp_path / "task.toml").write_text("[ppo]\nenvironments = 2\nrollout = 8\nepisodes = 3\n")
    words = (
        "scenarios",
        "train",
        "FrozenLake-v1",
        "--scenarios",
        rules,
        "--config",
        tmp_path / "task.toml",
        "--out",
        out,
    )
    ran = cli(*words, "--steps", 16, "--rate", 0.5, "--json")
    assert ran.status == 1 and ran.json == json.loads((out / "result.json").read_text())
    assert ran.json["violations"] == {"stuck": ran.json["steps"]} and ran.json["met"] is False
    assert cli(*words).status == 2
    with pytest.raises(InputError, match="--code"):
        scenarios.load(out)
    assert scenarios.load(out, rules).act(0) in range(4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "CartPole-v9", "--scenarios", "aurora"], "no environment 'CartPole-v9'"),
        (["train", "aurora"], "--scenarios"),
        (["train", "aurora", "--scenarios", "arora"], "did you mean 'aurora'"),
        (["train", "aurora", "--scenarios", "missing.py"], "missing.py: cannot read"),
        (["train", "aurora", "--scenarios", "aurora", "--mode", "strict"], "scenarios.mode should be"),
        (["train", "CartPole-v1", "--scenarios", "aurora"], "Signs needs a flat Box"),
        (["play", "water-tank", "WaterLo"], "did you mean 'WaterLow'"),
    ],
)
def test_bad_input_is_named(cli, words, message):
    ran = cli("scenarios", *words)
    assert ran.status == 2 and message in ran.err


def test_check_and_play_from_the_command_line(cli, tmp_path):
    assert cli("scenarios", "play", "water-tank", "WaterLow").out.split() == ["WaterLow", *["AddHot", "AddCold"] * 3]
    assert cli("scenarios", "check", "no-u-turn", "--json").json["check"] == {
        "states": 5,
        "complete": True,
        "findings": [],
    }
    (tmp_path / "rules.py").write_text(
        "from roomwise.scenarios import *\n@scenario\ndef freeze():\n"
        "    yield sync(wait='door')\n    yield sync(block=every_event)\n"
    )
    ran = cli("scenarios", "check", tmp_path / "rules.py")
    assert ran.status == 1 and "after door: every action is blocked, by freeze" in ran.out


def test_no_transition_spans_a_reset_and_truncation_bootstraps_from_the_last_observation():
    from roomwise.scenarios.training.ppo import VecEnvAdapter

    adapter = VecEnvAdapter(make_batch("CartPole-v1", 2, {"max_episode_steps": 3}), 0, 0)
    adapter.reset()
    steps = [adapter.step(np.ones(2, int)) for _ in range(6)]
    assert [ended.all() for _, _, ended, _ in steps] == [False, False, True] * 2
    first, _, _, infos = steps[2]
    assert infos[0]["TimeLimit.truncated"] and infos[0]["terminal_observation"][1] > 0.5 > abs(first[0, 1])


def test_nested_spaces_are_stored_and_flattened_as_gymnasium_does():
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary([2, 2])])
    space = spaces.Dict([("z", spaces.Box(-np.inf, 1, (2, 3))), ("a", inner)], seed=0)
    assert space_from_json(json.loads(json.dumps(space_to_json(space)))) == space
    items = [space.sample() for _ in range(3)]
    batch = gymnasium.vector.utils.concatenate(space, items, gymnasium.vector.utils.create_empty_array(space, 3))
    assert (flat_rows(space, batch) == [spaces.flatten(space, item) for item in items]).all()
