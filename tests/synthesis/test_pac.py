"""The PAC bounds cover the true gaps of exactly solved models."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latent.policies import Policies
from synthesis.intervals import mean_upper_bound
from synthesis.logic.goals import compile_goal
from synthesis.planning.prediction import evaluate, predict
from synthesis.planning.search import find_plan
from synthesis.settings import SynthesisSettings
from synthesis.simulation.legs import Legs
from synthesis.simulation.rollouts import run_episodes
from synthesis.verification.chains import LegModels
from synthesis.verification.pac import stationary_steps
from synthesis.verification.verify import verify
from tests.synthesis.tabular import ONE, TablePolicy, corridors, graph_of, random_world, true_value

ROOM = graph_of(">s", "s>goal")
ROOMS = graph_of(">s", "s>t", "t>s", "t>goal", delay=1)


def settings_with(discount, episodes=4000):
    planner = {"discount": discount, "rounds": 1, "episodes": 40, "predict_episodes": episodes // 8}
    return SynthesisSettings(verify={"per_leg": 8000}, planner=planner, sampling={"chunk": 4000, "slots": 4000})


def sharpened(world, power):
    """Nearer to deterministic, where the bounds say something."""
    chances = world.chances**power
    return replace(world, chances=chances / chances.sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("power", [1, 6])
@pytest.mark.parametrize("seed", range(6))
def test_room_bounds_cover_the_true_gaps(seed, power):
    discount, random = 0.6, np.random.default_rng(seed)
    world = sharpened(random_world(ROOM, seed, cells=4, actions=1), power)
    table = world.chances[:4, 1, 0]
    real = np.column_stack([table[:, :4], table[:, 9], table[:, 10], np.zeros(4)])
    latent = 0.85 * real + 0.15 * random.dirichlet(np.ones(7), 4)
    start = np.eye(4)[world.entry[0]]
    visits = np.linalg.solve(np.eye(4) - real[:, :4].T, start)
    stationary = visits / visits.sum()
    values = [np.linalg.solve(np.eye(4) - discount * chain[:, :4], discount * chain[:, 4]) for chain in (real, latent)]
    gaps = abs(values[0] - values[1])

    (check,) = verify(world, Policies.single(TablePolicy(model=latent)), settings_with(discount), seed=seed)[0].policies
    assert (
        check.loss_bound >= stationary @ (1 - (real * latent).sum(axis=1)) >= stationary @ abs(real - latent).sum(1) / 2
    )
    assert check.average_gap >= stationary @ gaps
    assert check.start_gap >= start @ gaps > 0


def test_a_room_bound_need_not_be_vacuous():
    world = corridors(ROOM, steps=2)
    latent = np.array([[0, 0.98, 0, 0.02, 0], [0, 0, 0.98, 0.02, 0]])
    verification, _ = verify(world, Policies.single(TablePolicy(model=latent)), settings_with(0.9), seed=0)
    gap = 0.9**2 - verification.rooms[0].stepwise.value
    assert gap == pytest.approx(0.81 * (1 - 0.98**2))
    assert gap < verification.policies[0].start_gap < 2 * gap
    assert not verification.policies[0].vacuous


def test_long_attempts_weigh_more_in_the_stationary_distribution():
    """Attempts of one step lose nothing and those of nine lose all, so the mean loss of a step is 0.9."""
    length = np.tile([1, 9], 5000)
    losses, groups = np.repeat(length == 9, length).astype(float), np.zeros(len(length), int)
    arguments = (groups, np.cumsum(length) - length, length, losses)
    steps = stationary_steps(*arguments, np.array([12]), np.random.default_rng(0))
    assert (steps.loss.mean(), steps.opening.mean()) == pytest.approx((0.9, 0.2), abs=0.02)
    cut = stationary_steps(*arguments[:3], 0 * losses, np.array([3]), np.random.default_rng(0))
    assert cut.loss.mean() == pytest.approx(1 / 4, abs=0.02)


def lifted(world, policies, discount, seed, episodes):
    """The bound and the true gap."""
    options = settings_with(discount, episodes)
    search = find_plan(world, policies, compile_goal("F goal", world.graph), options, seed=seed)
    legs, seeds = Legs.of(world.graph, policies), np.arange(episodes)
    sample = run_episodes(world, policies, search.plan, seeds, options.sampling, traces=True)
    chains = LegModels.fit(legs, sample, discount)
    pac = predict(world, policies, search, options, seed=seed, leg_models=chains)[1]
    latent = evaluate(search.plan, legs, chains.estimates, options.planner).value
    return pac, abs(latent - true_value(world, policies, search.plan, discount))


@pytest.mark.parametrize("episodes", [8, 4000])
@pytest.mark.parametrize("seed", range(6))
def test_the_lifted_bound_covers_the_true_gap(seed, episodes):
    world = sharpened(random_world(ROOMS, seed, actions=1), 1 + 2 * seed)
    coarse = Policies.single(TablePolicy(codes=np.arange(9) // 2))
    pac, gap = lifted(world, coarse, 0.8, seed, episodes)
    assert gap <= pac.value_gap <= 1
    assert pac.vacuous == (pac.value_gap == 1)


def test_the_lifted_bound_need_not_be_vacuous():
    pac, gap = lifted(corridors(ROOMS, {("s>t", "t>goal"): 0.98}, steps=3), ONE, 0.99, 0, 8000)
    assert 0 < gap < pac.value_gap < 0.08
    # Of six steps only the last is uncertain, and it is the seventh on the clock.
    assert pac.summed_loss == pytest.approx(6 * pac.transition_loss * 0.99**7)
    assert (pac.vacuous, pac.entrance_loss) == (False, 0)


def test_a_policy_that_does_not_act_on_its_bits_gets_no_bound():
    class Wide(TablePolicy):
        on_bits = False

    world, policies = corridors(ROOM), Policies.single(Wide())
    verification, _ = verify(world, policies, settings_with(0.5), seed=0)
    (room,), (policy,) = verification.rooms, verification.policies
    assert (room.loss_bound, policy.loss_bound, policy.average_gap, policy.start_gap) == (None,) * 4
    assert (policy.vacuous, lifted(world, policies, 0.5, 0, 10)[0]) == (True, None)


def test_an_uncertain_entrance_is_a_loss():
    graph = graph_of(">s", "s>t", "t>goal")
    world = corridors(graph, steps=2)

    class Fickle(TablePolicy):
        """Its first code in each room is a coin's toss."""

        random = np.random.default_rng(0)

        def decide(self, observation):
            decision = super().decide(observation)
            return decision._replace(
                codes=np.where(decision.codes % 2, 2, self.random.integers(2, size=len(decision.codes)))
            )

    pac, _ = lifted(world, Policies.single(Fickle()), 0.9, 0, 4000)
    assert (pac.entrance_loss, pac.transition_loss) == pytest.approx((0.5, 0), abs=0.01)
    assert pac.summed_loss == pytest.approx(0.5 + 0.5 * 0.9**2, abs=0.01)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.integers(0, 10**6), st.floats(1e-9, 0.5))
def test_the_bound_on_a_mean_is_within_hoeffdings_margin(mean, samples, delta):
    assert (
        mean
        <= mean_upper_bound(mean, samples, delta)
        <= min(1, mean + np.sqrt(np.log(1 / delta) / (2 * max(samples, 0.1))) + 1e-9)
    )


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.9])
def test_the_bound_on_a_mean_misses_no_more_often_than_it_may(chance):
    means = np.random.default_rng(0).binomial(60, chance, 4000) / 60
    assert (mean_upper_bound(means, 60, 0.2) < chance).mean() <= 0.2
