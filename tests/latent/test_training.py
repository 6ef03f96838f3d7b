from concurrent.futures import Executor, Future

import numpy as np
import pytest
import torch

from latent import storage
from latent.dqn.replay import CUT
from latent.inputs import pack, to_inputs
from latent.protocol import Label
from latent.settings import LearningSettings, TrainingSettings
from latent.training.collecting import Curriculum, Practice
from latent.training.schedule import train
from rooms.errors import InputError
from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld
from rooms.protocol import world_actions

WORLD = GridWorld(parse_layout("I..X..\n.L.#.G"), GridRules(cherry_chance=0, room_steps=20))


def small(steps=3000, **tables):
    training = {"steps": steps, "slots": 32, "batch": 64, "practice": False, **tables.pop("training", {})}
    return LearningSettings(training=training, rainbow={"width": 32}, **tables)


class InProcess(Executor):
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture(scope="module")
def trained():
    return train(WORLD, small(), seed=0)


def some_observations():
    simulator = WORLD.simulator(50)
    targets = np.ones(50, int)
    simulator.reset(np.arange(50), np.arange(50))
    simulator.step(np.arange(50) % 4, targets)
    return simulator.observe(targets)


def test_it_learns_the_shortest_way(trained):
    simulator, policy = WORLD.simulator(1), trained.policies.members["all"]
    simulator.reset(np.arange(1), np.arange(1))
    for _ in range(3):
        observation = simulator.observe(np.array([1]))
        step = simulator.step(world_actions(observation, policy.decide(observation).actions), np.array([1]))
    assert step.exit[0] == 1
    assert trained.curves[-1]["success"] > 0.9


def test_a_seed_repeats_and_leaves_the_callers_random_state_alone(trained):
    state = torch.get_rng_state()
    assert train(WORLD, small(), seed=0).policies.fingerprint() == trained.policies.fingerprint()
    assert train(WORLD, small(), seed=1).policies.fingerprint() != trained.policies.fingerprint()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("form", ["taught", "distilled", "direct"])
def test_the_action_follows_from_the_code_and_survives_saving(form):
    made = train(WORLD, small(600, latent={"policy": form, "every": 2}), seed=0)
    loaded = storage.load(storage.dump(made))
    assert (loaded.policies.fingerprint(), loaded.curves) == (made.policies.fingerprint(), made.curves)
    policy, observation = loaded.policies.members["all"], some_observations()
    codes, actions = policy.decide(observation)
    assert (codes == made.policies.members["all"].decide(observation).codes).all()
    assert (actions == policy.model.table().numpy()[codes]).all()
    if form != "distilled":
        assert (actions == policy.actor(to_inputs(pack(observation, policy.task.space)))[1].argmax(1).numpy()).all()


def test_training_goes_on_from_where_it_stopped(trained):
    assert train(WORLD, small(), seed=0, start=trained).policies.fingerprint() == trained.policies.fingerprint()
    more = train(WORLD, small(4000), seed=0, start=trained)
    assert 4000 <= more.steps < 4040
    assert more.curves[: len(trained.curves)] == trained.curves


def test_a_cap_on_time_ends_training():
    assert train(WORLD, small(10**9, training={"seconds": 0.05}), seed=0).steps < 10**9


@pytest.mark.parametrize(
    ("sharing", "names"),
    [
        ("direction", ["direction:left", "direction:place", "direction:right"]),
        ("exit", ["exit:goal@r1", "exit:r0>r1", "exit:r1>r0"]),
    ],
)
def test_separate_policies_are_the_same_on_an_executor(sharing, names):
    settings = small(900, training={"sharing": sharing})
    here, apart = train(WORLD, settings, seed=0), train(WORLD, settings, seed=0, executor=InProcess())
    assert list(here.policies.members) == names
    assert here.policies.fingerprint() == apart.policies.fingerprint()


def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="cuda:99"):
        train(WORLD, small(training={"device": "cuda:99"}), seed=0)


def test_a_door_bootstraps_and_a_cut_keeps_the_true_last_observation():
    world = GridWorld(parse_layout("IX.X.G"), GridRules(cherry_chance=0, progress_reward=0))
    practice = Practice(world, TrainingSettings(slots=64, crossings=1, practice=False), np.random.default_rng(0))
    practice.observe()
    first = practice.step(np.zeros(64, int))
    last = practice.observe()["view"]
    through = (first["label"] == Label.GOAL) & ~first["terminal"]
    assert through.any()
    assert first["reward"][through] == pytest.approx(0.3)
    assert ((practice.step(np.zeros(64, int))["action"] == CUT) >= through).all()
    assert last[through].any(1).all()


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_wrong_door_may_end_the_return(goes_on):
    world = GridWorld(parse_layout(".XIX.G"), GridRules(open_doors=True))
    settings = TrainingSettings(slots=256, practice=False, through_wrong_doors=goes_on)
    practice = Practice(world, settings, np.random.default_rng(0))
    practice.observe()
    records = practice.step(np.arange(256) % 4)
    assert (~records["terminal"][records["label"] == Label.RESET]).any() == goes_on
    assert not records["terminal"][records["label"] == Label.GOAL].all()


def test_a_direct_curriculum_keeps_to_the_way_to_the_goal():
    random, curriculum = np.random.default_rng(0), Curriculum(WORLD.graph, lambda exit: True, {}, direct=True)
    assert set(curriculum.entrances(100, random)) == {0, 1}
    assert curriculum.targets(np.array([0, 1, 1, 3]), random).tolist() == [1, 3, 3, -1]


def test_focus_draws_training_to_a_crossing():
    random = np.random.default_rng(0)
    plain, focused = (Curriculum(WORLD.graph, lambda exit: True, focus) for focus in ({}, {(1, 2): 0.01}))
    entrances = np.ones(2000, int)
    assert (plain.targets(entrances, random) == 2).mean() == pytest.approx(0.2 / 3.2, abs=0.02)
    assert (focused.targets(entrances, random) == 2).mean() == pytest.approx(30.2 / 33.2, abs=0.02)
