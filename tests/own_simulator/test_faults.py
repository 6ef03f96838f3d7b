"""Users' code that exits, hangs, or would be misread."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pytest

import roomwise
from latent.external.policies import ExternalPolicy, ExternalPolicySettings
from rooms import plugins
from rooms.errors import InputError
from rooms.gym.world import WORLD
from rooms.registry import Source

LONE = 'env = "{}"\noutcome = "reward"\nrooms = ["room"]\ndoors = [{{ from = "room", name = "out", exit = "out" }}]\n'
LONE += 'start = "room"\ngoal = "out"\n'


def leaving(ledge_map, code):
    """Make the map's environment the class `Leaving`, and return the line in which it exits."""
    file = ledge_map.with_name("environments.py")
    file.write_text(text := f"{file.read_text()}\nimport os, sys\nclass Leaving(Ledge):\n    {code}\n")
    ledge_map.write_text(ledge_map.read_text().replace(":Ledge", ":Leaving"))
    return f"environments.py, line {len(text.splitlines())}"


@pytest.mark.parametrize("method", [None, "__init__", "reset", "step", "close"])
def test_an_environment_that_exits_is_named(cli, ledge_map, tmp_path, method):
    place = leaving(ledge_map, f"def {method}(self, *words, **keys): sys.exit(0)" if method else "sys.exit(0)")
    for words in (["run", ledge_map, "--out", tmp_path / "run", "--target", 0.9], ["check", ledge_map]):
        ended = cli(*words)
        assert ended.status == 2 and "called sys.exit(0)" in ended.out + ended.err and place in ended.out + ended.err


def test_an_environment_that_exits_only_in_a_worker_is_named(ledge_map):
    place = leaving(ledge_map, f"def chance(self): return 0.5 if os.getpid() == {os.getpid()} else sys.exit()")
    world = roomwise.world(ledge_map)
    with roomwise.pool(2) as pool:
        with pytest.raises(InputError, match=rf"environments.py:Leaving: reset called sys.exit\(\) .*{place}"):
            pool.submit(begin, world).result()
        with pytest.raises(InputError, match=r"your code called sys.exit\(0\) .*test_faults.py"):
            pool.submit(lambda: __import__("sys").exit(0)).result()


def begin(world):
    simulator = world.simulator(1)
    (start,) = simulator.reset(np.arange(1), np.arange(1))
    simulator.observe(np.array(world.graph.targets(start)))


def test_a_policy_that_exits_is_named(envs, ledges):
    def policy(observation):
        raise SystemExit(0)

    world = ledges(envs.Ledge)
    own = ExternalPolicy.open("mine", ExternalPolicySettings(source=policy), Source(), world)
    with pytest.raises(InputError, match=r"the policy 'mine' called sys.exit\(0\)"):
        own(world.observation([{"cell": 0, "wind": [0.0]}]))


def test_an_environment_that_hangs_is_named_and_one_that_returns_is_not(envs, ledges, capsys):
    entered, go = threading.Semaphore(0), threading.Semaphore(0)

    class Stuck(envs.Ledge):
        def reset(self, **keys):
            entered.release()
            go.acquire(timeout=120)
            return super().reset(**keys)

    def look(looks, calls):
        lasted = {}
        with ThreadPoolExecutor(1) as thread:
            for _ in range(calls):
                thread.submit(begin, ledges(Stuck))
                assert entered.acquire(timeout=120)
                for _ in range(looks):
                    lasted = plugins._time_calls(lasted)
                go.release()
        return capsys.readouterr().err

    assert look(plugins.HANG_SECONDS, calls=3) == ""
    first, second = look(3 * plugins.HANG_SECONDS + 1, calls=1).splitlines()
    assert "Stuck.reset (" + __file__ in first and "for 15 s" in first and "for 30 s" in second


@pytest.mark.parametrize(
    ("name", "words"),
    [("Acrobot-v1", "all as bad"), ("MountainCar-v0", "all as bad"), ("CartPole-v1", "a failure as a success")],
)
def test_rewards_that_do_not_tell_success_are_refused_before_training(cli, tmp_path, name, words):
    (map := tmp_path / "map.toml").write_text(LONE.format(name))
    ended = cli("run", map, "--out", tmp_path / "run")
    assert ended.status == 2 and name in ended.err and words in ended.err and "train" not in ended.err.split()
    checked = cli("check", map, "--episodes", 2, "--steps", 5)
    assert checked.status == 2 and words in checked.out


@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi"])
def test_rewards_that_pay_for_success_pass(tmp_path, name):
    name = next(id for id in gymnasium.registry if id.startswith(name))
    (map := tmp_path / "map.toml").write_text(LONE.format(name))
    assert roomwise.check(map, episodes=2, steps=5).breaches == []


class Gauge(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal(1000, 10, 2).astype(np.float32), {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {"exit": "east"}


@pytest.fixture
def trained():
    sb3 = pytest.importorskip("stable_baselines3")

    def train(wrapper, factory=Gauge):
        envs = wrapper(sb3.common.vec_env.DummyVecEnv([factory] * 2))
        return sb3.PPO("MlpPolicy", envs, n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(32)

    return train, sb3.common.vec_env


def test_a_model_sees_through_its_vec_normalize(trained, ledges):
    (train, wrappers), world = trained, ledges(Gauge)
    model = train(wrappers.VecNormalize)
    opened = partial(ExternalPolicy.open, "ppo", ExternalPolicySettings(source=model), Source(), world)
    own, raw = opened(), np.random.default_rng(0).normal(1000, 10, (40, 2)).astype(np.float32)
    expected = model.predict(model.env.normalize_obs(raw), deterministic=True)[0].tolist()
    assert expected != model.predict(raw, deterministic=True)[0].tolist()
    model.env.obs_rms.mean += 50
    assert own(world.observation(list(raw))).tolist() == expected
    sent = cloudpickle.loads(cloudpickle.dumps(own))
    assert sent(world.observation(list(raw))).tolist() == expected
    assert opened().digest != own.digest


def test_a_model_whose_view_cannot_be_restored_is_refused(trained, ledges, tmp_path):
    (train, wrappers), world = trained, ledges(Gauge)
    (model := train(wrappers.VecNormalize)).save(tmp_path / "model.zip")
    running = train(wrappers.VecMonitor, lambda: gymnasium.wrappers.NormalizeObservation(Gauge()))
    for source, words in [
        (type(model).load(tmp_path / "model.zip"), "VecNormalize.load"),
        (train(type("VecMine", (wrappers.VecMonitor,), {})), "VecMine"),
        (running, "NormalizeObservation"),
    ]:
        with pytest.raises(InputError, match=words):
            ExternalPolicy.open("ppo", ExternalPolicySettings(source=source), Source(), world)


def test_the_conditions_give_the_rules(envs, ledges):
    said = WORLD.conditions(ledges(envs.Ledge, {"lives": 3, "room_steps": 1200}, independent=True))
    assert said["lives"].startswith("3 in each room") and said["time limit"].startswith("1,200 steps")
    assert "independent" in said["rooms"] and "rooms" not in WORLD.conditions(ledges(envs.Ledge))


def test_a_cluster_s_faults_are_named(cluster, envs, ledges):
    world = ledges(partial(envs.vector, apart=True))
    cluster.scheduler.allowed_failures = 0
    with roomwise.pool(scheduler=cluster.scheduler_address) as pool:
        with pytest.raises(InputError, match="DASK_DISTRIBUTED__WORKER__DAEMON=False"):
            pool.submit(begin, world).result()
        assert pool.submit(lambda: roomwise.__version__).result() == roomwise.__version__
        with pytest.raises(InputError, match="the cluster's workers died"):
            pool.submit(os._exit, 1).result()
