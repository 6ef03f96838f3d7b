import threading
from dataclasses import dataclass, replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import roomwise
from rooms.checker import check_world
from rooms.errors import InputError
from rooms.protocol import NONE


def check(factory):
    return roomwise.check(factory, exits=["east"], entrances=["west"], episodes=6, steps=30)


def changed(envs, **members):
    return type("Changed", (envs.Ledge,), members)


def assert_breach(found, problem, mend):
    (breach,) = found.breaches
    assert problem in breach.problem and mend in breach.mend


def test_sound_environments_pass(envs):
    found = check(envs.Ledge)
    assert found.ok and not found.notes and found.to_dict()["exits"] > 0
    assert check(partial(envs.vector, mode="SameStep")).ok


@pytest.mark.parametrize(
    ("change", "problem", "mend"),
    [
        (lambda o, r, te, tr, i: (o, r, te, i), "five values", "truncated"),
        (lambda o, r, te, tr, i: (o, r, te, tr, {}), "terminated without saying how", "info['exit']"),
        (lambda o, r, te, tr, i: (o, r, te, tr, {"exit": "up"}), "info['exit'] is 'up'", "Add a door"),
        (lambda o, r, te, tr, i: (o, np.nan, te, tr, i), "reward is NaN", "finite"),
        (lambda o, r, te, tr, i: (o, None, te, tr, i), "not a single value", "float"),
        (lambda o, r, te, tr, i: (o | {"wind": [np.nan]}, r, te, tr, i), "['wind'] holds NaN", "finite"),
        (lambda o, r, te, tr, i: 1 / 0, "raised ZeroDivisionError: division by zero (" + __file__, "that line"),
    ],
)
def test_a_wrong_step(envs, change, problem, mend):
    assert_breach(check(changed(envs, step=lambda self, a: change(*envs.Ledge.step(self, a)))), problem, mend)


@pytest.mark.parametrize(
    ("members", "problem", "mend"),
    [
        ({"action_space": spaces.MultiBinary(2)}, "not Discrete or a Box", "TransformAction"),
        ({"observation_space": None}, "no observation_space", "__init__"),
        ({"reset": lambda self: None}, "unexpected keyword argument 'seed'", "reset(seed=..., options=...)"),
        ({"reset": lambda self, seed, options: {}}, "did not return a pair", "(observation, info)"),
        ({"__init__": lambda self, size: None}, "missing 1 required", "arguments"),
        ({"chance": lambda self: np.random.rand()}, "drew from np.random", "self.np_random"),
        ({"chance": lambda self: np.random.default_rng().random()}, "gave different episodes", "self.np_random"),
    ],
)
def test_a_wrong_environment(envs, members, problem, mend):
    assert_breach(check(changed(envs, **members)), problem, mend)


def test_a_generator_that_ignores_the_seed_would_make_every_slot_play_one_episode(envs):
    class Fixed(envs.Ledge):
        def __init__(self):
            super().__init__()
            self.chance = np.random.default_rng(0).random

    assert_breach(check(Fixed), "depends on the episodes before it", "reseed the generator")


def test_a_generator_that_all_instances_share(envs):
    class Shared(envs.Ledge):
        def reset(self, *, seed=None, options=None):
            Shared.chance = np.random.default_rng(seed).random
            return super().reset(seed=seed, options=options)

    assert_breach(check(Shared), "episodes beside it", "its own generator")


def test_a_vector_environment_that_ignores_the_mask(envs):
    class Maskless(gymnasium.vector.VectorWrapper):
        def reset(self, *, seed, options):
            options.pop("reset_mask", None)
            return self.env.reset(seed=[each or 0 for each in seed], options=options)

    assert_breach(check(lambda: Maskless(envs.vector(mode="Disabled"))), "depends on", "reset")


def test_one_instance_for_all_slots(envs):
    env = envs.Ledge()
    assert_breach(check(lambda: env), "same environment twice", "new one")


def test_what_cannot_reach_a_worker(envs):
    lock = threading.Lock()
    assert_breach(check(lambda: lock and envs.Ledge()), "sending it to a worker", "when they are needed")


def test_notes_are_not_breaches(envs):
    found = roomwise.check(envs.Counter, arguments={"ending": "bad"}, episodes=2)
    assert found.ok and "passed no exit" in str(found) and "seed made no difference" in str(found)


def test_a_map_is_refused_at_load_and_check_lists_every_rooms_breach(ledge_map, cli):
    with ledge_map.with_name("environments.py").open("a") as file:
        file.write("class Noisy(Ledge):\n    chance = staticmethod(np.random.rand)\n")
    text = ledge_map.read_text().replace(":Ledge", ":Noisy")
    ledge_map.write_text(text.replace("[rooms.second]", '[rooms.second]\nenv = "environments.py:Counter"'))
    with pytest.raises(InputError, match="ledges.toml: environments.py:Noisy: a step drew from np.random"):
        roomwise.world(ledge_map)
    done = cli("check", ledge_map, "--json")
    assert done.status == 2 and not done.json["ok"]
    assert [breach["problem"].split(": ")[0][16:] for breach in done.json["breaches"]] == ["Noisy", "Counter"]


def test_the_command_takes_a_lone_environment(ledge_map, cli):
    words = ["--exit", "east", "--entrance", "west", "--argument", "risk=0", "--episodes", "4", "--json"]
    done = cli("check", f"{ledge_map.parent}/environments.py:Ledge", *words)
    assert done.status == 0 and done.json["exits"] > 0 and done.json["hits"] == 0


@dataclass
class Tampered:
    """A world of one's own: another's, with something changed on the way out of its simulator."""

    world: object
    change: object = None
    graph: object = None
    sharing = "all"

    def __post_init__(self):
        self.graph, self.observation_space = self.graph or self.world.graph, self.world.observation_space
        self.actions, self.fingerprint = self.world.actions, self.world.fingerprint

    def simulator(self, size):
        simulator = self.world.simulator(size)
        step = simulator.step
        simulator.step = lambda actions, targets: self.change(step(actions, targets))
        return simulator


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (tuple, "did not return a Step"),
        (lambda step: step._replace(hit=step.hit | True), "an idle slot moved"),
        (lambda step: step._replace(exit=np.where(step.failed, 0, step.exit)), "a failed step passed an exit"),
        (lambda step: step._replace(exit=np.where(step.exit == NONE, NONE, 1)), "has no such exit"),
    ],
)
def test_a_wrong_world(envs, ledges, change, problem):
    assert_breach(check_world(Tampered(ledges(envs.Ledge), change), episodes=6), problem, "")


def test_a_graph_without_a_start(envs, ledges):
    world = ledges(envs.Ledge)
    graph = replace(world.graph, exits=world.graph.exits[:-1])
    assert_breach(roomwise.check(Tampered(world, graph=graph)), "starts sum to 0", "OUTSIDE")


@pytest.mark.parametrize("name", ["grid", "labyrinth", "continuous"])
def test_shipped_worlds_keep_the_contract(name):
    assert roomwise.check(world=name, episodes=4, steps=40).breaches == []
