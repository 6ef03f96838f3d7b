import shutil
from functools import partial

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from scipy.stats import binom

import roomwise
from latent.external.fitting import open_policies
from latent.external.policies import ExternalPolicy, ExternalPolicySettings
from rooms.errors import InputError
from rooms.protocol import ALLOWED, NONE
from rooms.registry import Source

SMALL = {"steps": 600, "slots": 16, "batch": 32, "reuse": 2.0}


@pytest.fixture
def run(ledge_map, tiny):
    return partial(roomwise.run, ledge_map, config=tiny, workers=1, progress=False, training=SMALL)


def named(ledge_map, name, **keys):
    return {"source": f"{ledge_map.parent}/environments.py:{name}", **keys}


def test_a_function_is_certified_at_its_true_chance_with_no_pac_bound(run, envs):
    result = run(policies={"leaper": envs.leap}, episodes=1500)
    truth = 0.75**4
    assert list(result.policies.members) == ["own:leaper"] and result.pac is None
    assert truth - 0.07 < result.certified.probability <= truth
    assert binom.cdf(result.measured.probability * 1500, 1500, truth) == pytest.approx(0.5, abs=0.4999)
    chances = result.policies.members["own:leaper"].predict(np.arange(4))
    assert chances.shape == (4, 7) and (chances.sum(1) <= 1 + 1e-6).all()


def test_the_planner_chooses_a_policy_for_each_room(run, ledge_map, envs):
    # Walking is safe in the first room, and leaping in the second.
    second = "[rooms.second]\narguments = { risk = 0.0, slip = 0.5 }"
    ledge_map.write_text(ledge_map.read_text().replace("[rooms.second]", second))
    result = run(policies={"walker": envs.walk, "leaper": envs.leap}, verify={"per_leg": 40, "crossings": 1000})
    assert [result.plan.policies[policy] for *_, policy in result.plan.route()] == ["own:walker", "own:leaper"]
    assert result.measured.probability == 1


def test_exits_that_are_left_over_get_learned_policies(run, envs):
    result = run(policies={"walker": {"source": envs.walk, "exits": "*:east"}})
    assert sorted(result.policies.members) == ["direction:environments.py:Ledge:west", "own:walker"]
    serving = {exit.name: result.policies.serving(exit) for exit in result.plan.graph.exits}
    assert serving["first:east"] == ["own:walker"] and "own:walker" not in serving["second:west"]


def test_a_run_folder_holds_no_code_and_needs_it_named(run, ledge_map, tmp_path, cli):
    code, folder = ledge_map.with_name("environments.py"), tmp_path / "run"
    first = run(out=folder, policies={"leaper": named(ledge_map, "leap")})
    assert {path.suffix for path in folder.rglob("*.*")} <= {".json", ".toml", ".safetensors", ".html", ".lock", ""}
    with pytest.raises(InputError, match="--code"):
        roomwise.load(folder)
    assert cli("certify", folder).status == 2

    moved = shutil.copy(code, tmp_path / "moved.py")
    again = cli("certify", folder, "--code", moved, "--workers", "1", "--json")
    assert again.json["certified"]["controller"] == first.certified.controller
    controller, world = roomwise.load(folder, code=[moved]), roomwise.world(ledge_map)
    controller.reset(list(world.graph.starts))
    assert controller.act(world.observation([{"cell": 0, "wind": [0.0]}])).tolist() == [2]

    code.write_text(code.read_text().replace("return 2", "return 1"))
    with pytest.raises(InputError, match="hash differs"):
        roomwise.load(folder, code=[code])


def test_a_distilled_policy_imitates_has_a_pac_bound_and_needs_no_code(run, ledge_map, tmp_path):
    def mixed(observation):
        return 2 if observation["cell"] == 0 else 1

    training = SMALL | {"steps": 3000, "reuse": 8.0}
    result = run(out=tmp_path / "run", policies={"mixed": {"source": mixed, "distil": True}}, training=training)
    assert result.pac is not None
    (policy,) = roomwise.load_policies(tmp_path / "run").members.values()
    seen = roomwise.world(ledge_map).observation([{"cell": cell, "wind": [0.5]} for cell in (0, 2)])
    assert policy.on_bits and policy.decide(seen).actions.tolist() == [2, 1]


def test_a_stable_baselines3_model_acts_as_it_does_on_its_own(run, ledge_map, envs):
    sb3 = pytest.importorskip("stable_baselines3")

    def model(seed):
        return sb3.PPO("MultiInputPolicy", TimeLimit(envs.Ledge(), 9), policy_kwargs={"net_arch": [8]}, seed=seed)

    ppo, world, space = model(0), roomwise.world(ledge_map), envs.Ledge.observation_space
    policy = run(policies={"ppo": ppo}, room_steps=8).policies.members["own:ppo"]
    space.seed(0)
    samples = [space.sample() for _ in range(40)]
    expected = [int(ppo.predict(sample, deterministic=True)[0]) for sample in samples]
    assert len(set(expected)) > 1 and policy.decide(world.observation(samples)).actions.tolist() == expected
    assert (
        ExternalPolicy.open("ppo", ExternalPolicySettings(source=model(1)), Source(), world).digest
        != policy.external.digest
    )


def test_a_batched_function_stands_in_on_the_labyrinth(tiny):
    script = roomwise.world(world="labyrinth").baselines()["shortest"]
    policies = {"script": {"source": lambda observation, random: script(observation, random), "batched": True}}
    result = roomwise.run(
        config=tiny, world="labyrinth", policies=policies, training=SMALL, method="rollouts", workers=1, progress=False
    )
    assert result.measured.probability > 0.8


def opened(world, source, **keys):
    return open_policies({"mine": ExternalPolicySettings(source=source, **keys)}, Source(), world)[0]


class Remembering:
    calls = 0

    def __call__(self, observation):
        self.calls += 1
        return self.calls % 7 % 3


@pytest.mark.parametrize(
    ("source", "keys", "words"),
    [
        (lambda observation: 3, {}, "returned .*from 0 to 2"),
        (lambda observation: float("nan"), {}, "returned"),
        (lambda observation: (1, None), {}, "returned"),
        (lambda observation: 1, {"batched": True}, "for each observation"),
        (lambda observation: observation["speed"], {}, "raised KeyError: 'speed' .*test_own_policies.py, line"),
        (lambda observation: np.random.randint(3), {}, "different actions.*`random`"),
        (Remembering, {}, "different actions"),
        (lambda observation: 1, {"exits": "first:eats"}, "no exit is called 'first:eats'; did you mean 'first:east'"),
        (lambda: 7, {}, "it is a int"),
        ("ppo.zip", {}, "holds pickles"),
        ("object", {}, "given as a Python object"),
    ],
)
def test_a_faulty_policy_is_refused_before_training(envs, ledges, source, keys, words):
    with pytest.raises(InputError, match=words):
        opened(ledges(envs.Ledge), source, **keys)


def test_a_random_policy_follows_its_seed_and_a_shield_overrules_it(envs, ledges):
    world = ledges(envs.Ledge)
    own = opened(world, lambda observation, random: random.integers(3))
    seen = world.observation([{"cell": 0, "wind": [0.0]}] * 30)

    def actions(seed, **more):
        own.reseed(seed)
        return own(seen | more).tolist()

    assert actions(1) == actions(1) != actions(2)
    shielded = actions(1, **{ALLOWED: np.tile([True, True, False], (30, 1))})
    assert shielded == [NONE if action == 2 else action for action in actions(1)]


def test_declared_independence_certifies_another_map_of_the_same_rooms(run, ledge_map, envs):
    text, shorter = "independent = true\n" + ledge_map.read_text(), ledge_map.with_name("shorter.toml")
    more = '[rooms.third]\n[[doors]]\nfrom = "third"\nexit = "east"\nname = "out"\n'
    ledge_map.write_text(text.replace('name = "out"', 'to = "third"\nentrance = "west"') + more)
    first = run(policies={"leaper": envs.leap})
    assert first.certified.method == "compositional" and 0.1 < first.certified.probability <= 0.75**6

    shorter.write_text(text)
    second = roomwise.synthesize(shorter, first, workers=1, progress=False)
    assert second.certified.steps == 0 and 0.2 < second.certified.probability <= 0.75**4
