"""Latent chains and the verification of rooms, on worlds whose true values are known."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from latent.policies import Policies
from rooms.errors import InputError
from rooms.seeds import Purpose, episode_seeds
from synthesis.results import Verification
from synthesis.settings import SamplingSettings, VerifySettings
from synthesis.simulation.estimates import Evidence
from synthesis.simulation.legs import Legs
from synthesis.simulation.rollouts import RandomWalk, run_episodes
from synthesis.verification import chains
from synthesis.verification.chains import LegModels
from synthesis.verification.verify import verify
from tests.synthesis.tabular import (
    HIT,
    ONE,
    QUICK,
    TIMEOUT,
    TWO,
    TablePolicy,
    TabularWorld,
    corridors,
    exact_estimates,
    graph_of,
    random_world,
)

RING = graph_of(">s", "s>t", "t>s", "s>u", "t>u", "u>t", "u>goal")
ROOM = graph_of(">s", "s>goal")


def with_budget(**budget):
    return QUICK.model_copy(update={"verify": VerifySettings(**budget)})


def fit_models(world, policies, episodes, stream=0, crossings=3):
    legs, seeds = Legs.of(world.graph, policies), episode_seeds(0, Purpose.VERIFY, episodes, stream=stream)
    sample = run_episodes(
        world, policies, RandomWalk(legs), seeds, SamplingSettings(), traces=True, crossings=crossings
    )
    return LegModels.fit(legs, sample, 0.99), Evidence.of(legs, sample.crossings, 0.99)


def test_each_leg_is_close_to_its_true_value():
    world = random_world(RING, 0)
    verification, _ = verify(world, TWO, with_budget(per_leg=3000, crossings=10**5), seed=0)
    legs, estimates = exact_estimates(world, TWO)
    assert [room.leg for room in verification.rooms] == [legs.named(leg) for leg in range(verification.legs)]
    for room, probability, value in zip(verification.rooms, *estimates.on_target(legs), strict=True):
        for figures in (room.refitted, room.learned, room.measured, room.first_life):
            assert (figures.probability, figures.value) == pytest.approx((probability, value), abs=0.06)
        assert room.gap[0] < room.learned.value - value < room.gap[1] < room.gap[0] + 0.16
        low, high = room.probability_gap
        assert low < room.learned.probability - probability < high < low + 0.16
    adapter = TypeAdapter(Verification)
    assert adapter.validate_json(adapter.dump_json(verification)) == verification


def test_a_chain_gives_each_exit_its_frequency_in_the_sample():
    """The rounds of planning rely on this, and count exits without building chains."""
    leg_models, counted = fit_models(replace(random_world(RING, 1), lives=2), TWO, 300)
    assert len(set(zip(leg_models.estimates.leg, leg_models.estimates.exit, strict=True))) > leg_models.choices.shape[1]
    assert leg_models.estimates.chance == pytest.approx(counted.estimates.chance, abs=1e-8)


def test_a_chain_with_one_code_still_knows_how_long_a_crossing_takes():
    blind = Policies.single(TablePolicy(codes=np.zeros(200, int)))
    leg_models, _ = fit_models(corridors(ROOM, steps=70), blind, 5)
    assert leg_models.estimates.value.sum() == pytest.approx(0.99**70, abs=0.015)


def test_retries_are_not_taken_to_be_independent():
    """Half of the crossings are doomed however often they try."""
    world = corridors(graph_of(">s:good", ">s:bad", "s>t", "t>goal"), {(">s:bad", "s>t"): 0, ("s>t", "t>goal"): 0.5})
    rooms = verify(replace(world, lives=3), ONE, with_budget(per_leg=4000), seed=0)[0].rooms
    assert [room.refitted.probability for room in rooms] == pytest.approx([1, 0, 0.875], abs=0.03)
    assert [room.first_life.probability for room in rooms] == pytest.approx([1, 0, 0.5], abs=0.05)


def test_the_learned_network_is_shown_beside_the_counts():
    world = corridors(ROOM, {(">s", "s>goal"): 0.5}, steps=2)
    # Code 0 leads to code 1 and to a code that is never seen; code 1 claims the target with 0.8.
    model = np.array([[0, 0.6, 0.4, 0, 0, 0], [0, 0, 0, 0.8, 0.2, 0]])
    verification, _ = verify(world, Policies.single(TablePolicy(model=model)), with_budget(per_leg=4000), seed=0)
    (room,), (policy,) = verification.rooms, verification.policies
    assert (room.stepwise.probability, room.stepwise.value) == pytest.approx((0.8, 0.8 * 0.99**2))
    assert room.refitted.probability == pytest.approx(0.5, abs=0.04)
    assert (policy.model, policy.codes, policy.vacuous) == ("learned", 2, False)
    assert [policy.transition_loss, room.transition_loss] == pytest.approx([0.25, 0.25], abs=0.02)
    assert 0.25 < policy.loss_bound < 0.3
    assert verify(world, ONE, QUICK, seed=0)[0].rooms[0].stepwise is None


def test_bits_that_tell_the_outcome_beat_the_action_and_a_random_code():
    world = corridors(graph_of(">s:good", ">s:bad", "s>goal"), {(">s:bad", "s>goal"): 0}, steps=4)
    (policy,) = verify(world, ONE, with_budget(per_leg=1000), seed=0)[0].policies
    for errors in (policy.outcome, policy.value):
        assert errors.bits < 0.001
        assert [errors.action, errors.random_code, errors.constant] == pytest.approx([0.245] * 3, abs=0.015)
    (blind,) = verify(world, Policies.single(TablePolicy(codes=np.arange(12) % 4)), QUICK, seed=0)[0].policies
    assert blind.outcome.bits > 0.24


def test_a_loop_is_reported():
    world = corridors(ROOM, {(">s", "s>goal"): {TIMEOUT: 0.3, HIT: 0.1, "s>goal": 0.6}}, steps=12)
    circling = Policies.single(TablePolicy(codes=np.array([9, *[4, 7] * 12])))
    (room,) = verify(world, circling, with_budget(per_leg=2000), seed=0)[0].rooms
    assert (room.timeouts, room.loop) == (pytest.approx(0.3, abs=0.05), (4, 7))
    assert verify(corridors(ROOM, steps=12), circling, QUICK, seed=0)[0].rooms[0].loop == ()


class FromTheStart(TabularWorld):
    def simulator(self, size):
        inner = super().simulator(size)
        return type("Plain", (), {name: getattr(inner, name) for name in ("reset", "observe", "step", "close")})()


def test_a_world_that_only_begins_at_its_start_is_roamed_from_there():
    verification, _ = verify(FromTheStart(**vars(random_world(RING, 0))), ONE, QUICK, seed=0)
    assert len(verification.rooms) == verification.legs


def test_the_budget_bounds_the_work_on_a_long_map():
    line = graph_of(">0", *(f"{room}>{room + 1}" for room in range(60)))
    verification, _ = verify(corridors(line), ONE, with_budget(crossings=400), seed=0)
    assert verification.steps <= 440
    assert 0 < len(verification.rooms) < verification.legs == 60


def test_policies_that_serve_no_exit_are_refused():
    with pytest.raises(InputError, match="serves"):
        verify(corridors(ROOM), Policies({"up": TablePolicy()}, {"up": "direction:up"}), QUICK, seed=0)


def assert_same_chain(one, other):
    np.testing.assert_equal(
        vars(one) | {"matrix": one.matrix.toarray()}, vars(other) | {"matrix": other.matrix.toarray()}
    )


def test_models_survive_their_file():
    world = random_world(RING, 0)
    fresh = fit_models(world, TWO, 5, stream=1, crossings=2)[0]
    both = chains.load(chains.dump(fresh))
    assert 1 < np.count_nonzero(fresh.crossings) < len(fresh.crossings)
    for leg in range(len(fresh.crossings)):
        chain = both.chains.chain(leg)
        assert_same_chain(chain, fresh.chains.chain(leg))
        assert chain.matrix.sum(axis=1) + chain.outcomes.sum(axis=1) == pytest.approx(chain.entrance.sum())
    with pytest.raises(ValueError, match="not a survey"):
        chains.load(chains.dump(both)[:-9])
