from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest

from latent.dqn.rainbow import Rainbow
from latent.settings import LearningSettings
from latent.training.loop import TrainingJob, TrainingLoop
from latent.wae.model import WaeMdp
from rooms.checker import RandomRollouts, check_world
from rooms.errors import Breach
from rooms.gym.schema import GraphMap
from rooms.gym.simulator import GymRules, attempt_seed
from rooms.gym.world import GymWorld
from rooms.protocol import NONE, Filming, Separable
from rooms.seeds import Purpose, episode_seeds
from rooms.single_room import world_around

MODES = ["NextStep", "SameStep", "Disabled"]


def counter(envs, mode, ending):
    factory = partial(envs.vector, "Counter", mode, 2) if mode else envs.Counter
    return world_around(factory, (), (), {"ending": ending})


def play(world, policy, count, seed=0):
    """Whether each episode left the map, aiming at the last exit of each room."""
    last = np.array([(world.graph.targets(index) or [NONE])[-1] for index in range(len(world.graph.exits))])
    with closing(world.simulator(count)) as simulator:
        targets = last[simulator.reset(np.arange(count), episode_seeds(seed, Purpose.SHOW, count))]
        won = np.zeros(count, bool)
        while (targets != NONE).any():
            step = simulator.step(policy(simulator.observe(targets)) + np.zeros(count, int), targets)
            targets = np.where(step.failed, NONE, np.where(step.exit == NONE, targets, last[step.exit]))
            won |= (step.exit != NONE) & (targets == NONE)
    return won


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("ending", ["exit", "bad", "truncated"])
def test_no_transition_spans_a_reset_and_the_last_observation_is_the_true_one(envs, mode, ending):
    world = counter(envs, mode, ending)
    simulator, targets, transitions = world.simulator(3), np.full(3, NONE), []
    for tick in range(12):
        # One slot begins on each tick, so that lanes of one vector environment end at different times.
        simulator.reset(np.array([tick % 3]), np.array([tick]))
        targets[tick % 3] = 0
        before = world.native(simulator.observe(targets))
        step = simulator.step(np.zeros(3, int), targets)
        after = world.native(simulator.observe(targets))
        for slot in np.flatnonzero(targets != NONE):
            transitions.append((before[slot], after[slot], step.exit[slot] == 0, step.hit[slot], step.timeout[slot]))
    last = (2, 3, ending == "exit", ending == "bad", ending == "truncated")
    assert set(transitions) == {(0, 1, False, False, False), (1, 2, False, False, False), last}


@pytest.mark.parametrize("mode", MODES)
def test_training_stores_three_steps_an_episode(envs, mode):
    world = counter(envs, mode, "exit")
    settings = LearningSettings(training={"slots": 3, "buffer": 100}, rainbow={"width": 8})
    with ExitStack() as stack:
        loop = TrainingLoop(
            TrainingJob(world, settings, "all", "all", 0, 0, 100, None, Rainbow, WaeMdp, None, {}), stack
        )
        terminal = [loop.act(0.0)["terminal"].tolist() for _ in range(9)]
    assert terminal == [[False] * 3, [False] * 3, [True] * 3] * 3


@pytest.mark.parametrize("mode", [None, *MODES])
def test_training_bootstraps_a_truncation_from_the_true_last_observation(envs, mode):
    world = counter(envs, mode, "truncated")
    settings = LearningSettings(training={"slots": 1, "buffer": 100, "truncate": True}, rainbow={"width": 8})
    with ExitStack() as stack:
        loop = TrainingLoop(
            TrainingJob(world, settings, "all", "all", 0, 0, 100, None, Rainbow, WaeMdp, None, {}), stack
        )
        for _ in range(9):
            loop.act(0.0)
    sample = loop.replay.sample(50, np.random.default_rng(0))
    (key,) = world.observation_space
    seen = loop.replay.observations[key]
    assert (sample.discounts > 0).all()
    assert set(sample.indices) == {0, 1, 2, 4, 5, 6}
    assert len({seen[index].tobytes() for index in range(4)}) == 4


@pytest.mark.parametrize(
    "keys", [*({"mode": mode} for mode in MODES), {"num_envs": 1}, {"apart": True, "num_envs": 2, "mode": "SameStep"}]
)
def test_a_vector_environment_gives_the_plain_ones_episodes(envs, ledges, keys):
    def hashes(factory):
        world = ledges(factory, {"lives": 2, "room_steps": 6})
        count = 4 if keys.get("apart") else 11
        with closing(world.simulator(count)) as simulator:
            return RandomRollouts(world, np.arange(count), None, 40).play(simulator, np.arange(count))

    assert hashes(partial(envs.vector, **keys)) == hashes(envs.Ledge)


def test_a_slot_that_a_vector_environment_ran_past_cannot_go_on(envs, ledges):
    simulator = ledges(envs.vector).simulator(2)
    simulator.reset(np.arange(2), np.arange(2))
    for targets in ([0, 0], [0, NONE]):
        simulator.step(np.ones(2, int), np.array(targets))
    with pytest.raises(RuntimeError, match="idle in the middle"):
        simulator.step(np.ones(2, int), np.array([0, 0]))


@pytest.mark.parametrize(("lives", "expected"), [(1, 0.75**4), (2, (1 - (1 - 0.75**2) ** 2) ** 2)])
def test_rooms_and_lives_draw_independent_chances(envs, ledges, lives, expected):
    won = play(ledges(envs.Ledge, {"lives": lives}), lambda observation: 2, 2000)
    assert won.mean() == pytest.approx(expected, abs=0.035)


def test_the_rooms_step_limit_ends_an_environment_that_has_none(envs, ledges):
    simulator = ledges(envs.vector, {"room_steps": 4, "lives": 2}).simulator(1)
    simulator.reset(np.arange(1), np.arange(1))
    steps = [simulator.step(np.zeros(1, int), np.zeros(1, int)) for _ in range(8)]
    assert [index for index, step in enumerate(steps, 1) if step.timeout[0]] == [4, 8]
    assert [index for index, step in enumerate(steps, 1) if step.failed[0]] == [8]


def test_frozen_lake_by_id_gives_its_exact_chance():
    map = GraphMap(
        env="FrozenLake-v1", outcome="reward", rooms=["lake"], doors=[{"from": "lake", "exit": "x"}], start="lake"
    )
    world = GymWorld(map, GymRules())
    table = np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0])
    moves, value = world.environments[0].maker({}).unwrapped.P, np.zeros(16)
    for _ in range(100):  # its registered time limit, which is below the room's
        value = [sum(p * (r + (not end) * value[to]) for p, to, r, end in moves[s][table[s]]) for s in range(16)]
    won = play(world, lambda observation: table[world.native(observation)], 600)
    assert won.mean() == pytest.approx(value[0], abs=0.05)


@pytest.mark.parametrize("factory", ["Draining", "draining_vector"])
def test_carried_state_reaches_the_next_room_and_not_the_next_episode(envs, ledges, factory):
    world = ledges(getattr(envs, factory))
    assert not play(world, lambda observation: 1, 4).any()  # six steps on a charge of four
    assert play(world, lambda observation: 2, 4).all()
    assert check_world(world, episodes=5).ok


def test_rooms_are_independent_only_where_declared(envs, ledges):
    assert isinstance(world := ledges(envs.Ledge), Separable) and "does not declare" in world.dependence()
    assert ledges(envs.Ledge, independent=True).dependence() is None
    with pytest.raises(Breach, match="declares its rooms independent"):
        play(ledges(envs.Draining, independent=True), lambda observation: 1, 1)


def test_a_kind_holds_all_that_a_crossing_depends_on(envs, ledges):
    world = ledges(envs.Ledge)
    others = [
        ledges(envs.Ledge, arguments={"risk": 0.5}),
        ledges(envs.Ledge, {"lives": 2}),
        ledges(envs.Ledge, {"room_steps": 9}),
    ]
    assert len({each.kind(0).digest for each in [world, *others]} | {world.kind(1).digest}) == 5
    assert len({each.fingerprint() for each in [world, *others]}) == 4
    assert world.kind(0).digest == ledges(envs.Ledge, reward_scale=0.5).kind(0).digest
    assert sorted(world.kind(0).entrances.values()) == ["east", "west"]


def test_starts_are_drawn_by_weight(envs, ledges):
    world = ledges(envs.Ledge, start=[{"room": "first", "weight": 3}, "second"])
    starts = world.simulator(4000).reset(np.arange(4000), episode_seeds(0, Purpose.SHOW, 4000))
    assert (starts == world.graph.starts[0]).mean() == pytest.approx(0.75, abs=0.025)


def test_environment_seeds_fit_31_bits_and_keep_purposes_apart():
    seeds = [attempt_seed(int(episode_seeds(0, purpose, 1)[0]), attempt) for purpose in Purpose for attempt in (1, 2)]
    assert [seed >> 28 for seed in seeds] == [purpose for purpose in Purpose for _ in (1, 2)]
    assert len(set(seeds)) == len(seeds)


def test_an_environment_that_renders_is_filmed(envs, ledges):
    class Drawn(envs.Ledge):
        render_mode = "rgb_array"

        def render(self):
            return np.full((2, 2, 3), self.cell)

    assert not isinstance(ledges(envs.Ledge).simulator(1), Filming)
    simulator = ledges(Drawn).simulator(1)
    simulator.reset(np.arange(1), np.arange(1))
    first = simulator.frame(0)
    simulator.step(np.ones(1, int), np.zeros(1, int))
    assert (first.max(), simulator.frame(0).max()) == (0, 1)
