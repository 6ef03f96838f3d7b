"""Planning from samples, and the prediction for the plan that it settles on."""

import itertools
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from latent.policies import Policies
from rooms.errors import InputError
from rooms.seeds import Purpose
from synthesis.logic.goals import compile_goal
from synthesis.planning.lanes import LanedLegs
from synthesis.planning.pooling import Grouping, PooledOdds
from synthesis.planning.posterior import CrossingLog, Posterior, Prior, Sampled
from synthesis.planning.prediction import evaluate, predict
from synthesis.planning.racing import Race
from synthesis.planning.running import within_budget
from synthesis.planning.search import find_plan
from synthesis.planning.solving import best_plan
from synthesis.settings import CertificateSettings, PlannerSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import run_episodes
from synthesis.verification.verify import verify
from tests.synthesis.separable import certify
from tests.synthesis.tabular import (
    ONE,
    QUICK,
    TWO,
    TablePolicy,
    TabularSimulator,
    TabularWorld,
    corridors,
    exact_estimates,
    graph_of,
    random_world,
    true_value,
)

FORK = graph_of(">s", "s>short", "short>goal", "s>a", "a>b", "b>goal")
RING = graph_of(">s", "s>t", "t>s", "s>u", "t>u", "u>t", "t>t", "u>goal", delay=1, key=["t>t"])


def route(plan):
    return [plan.graph.exits[target].name for _, target, _ in plan.route()]


@pytest.mark.parametrize(
    ("seed", "spec", "deadline"), [(0, "F goal", None), (1, "F(key & F goal)", None), (2, "F goal", 8)]
)
def test_the_plan_is_nearly_the_best_and_does_as_predicted(seed, spec, deadline):
    world, goal = random_world(RING, seed), compile_goal(spec, RING, deadline)
    leg_models = verify(world, TWO, QUICK, seed=seed)[1]
    search = find_plan(world, TWO, goal, QUICK, seed=seed, leg_models=leg_models)
    predicted, _, _ = predict(world, TWO, search, QUICK, seed=seed, leg_models=leg_models)
    best = evaluate(search.plan, *exact_estimates(world, TWO), QUICK.planner).optimum
    truth = true_value(world, TWO, search.plan)
    assert truth > best - 0.03
    assert predicted.probability == pytest.approx(truth, abs=0.03)
    assert predicted.value == pytest.approx(true_value(world, TWO, search.plan, 0.99), abs=0.03)


def test_rooms_sampled_alone_do_not_decide_the_route():
    alone = corridors(FORK, {("a>b", "b>goal"): 0.9})
    followed = corridors(FORK, {("a>b", "b>goal"): 0.9, ("s>short", "short>goal"): 0.6})
    leg_models, goal = verify(alone, ONE, QUICK, seed=0)[1], compile_goal("F goal", FORK)
    unsampled = QUICK.model_copy(update={"planner": PlannerSettings(rounds=0)})
    assert route(find_plan(followed, ONE, goal, unsampled, seed=0, leg_models=leg_models).plan)[0] == "s>short"
    assert route(find_plan(followed, ONE, goal, QUICK, seed=0, leg_models=leg_models).plan)[0] == "s>a"


def test_gloomy_roaming_does_not_lock_in_the_first_route():
    ways = [(">s", "s>short"), ("s>short", "short>goal"), (">s", "s>a"), ("s>a", "a>b"), ("a>b", "b>goal")]
    leg_models = verify(corridors(FORK, dict.fromkeys(ways, 0.8)), ONE, QUICK, seed=0)[1]
    world = corridors(FORK, {("s>short", "short>goal"): 0.85})
    assert (
        route(find_plan(world, ONE, compile_goal("F goal", FORK), QUICK, seed=0, leg_models=leg_models).plan)[0]
        == "s>a"
    )


def test_whole_episodes_overrule_the_stitched_favourite_only_when_clearly_better():
    goal = compile_goal("F goal", FORK)
    quick, safe = (
        best_plan(*exact_estimates(corridors(FORK, {("s>short", "short>goal"): chance}), ONE), goal, QUICK.planner)
        for chance in (1, 0.5)
    )
    for chance, expected in ((0.9, safe), (0.9995, quick)):
        world, race = corridors(FORK, {("s>short", "short>goal"): chance}), Race(QUICK.planner)

        def run(plans, world=world):
            return [run_episodes(world, ONE, plan, np.arange(1000), QUICK.sampling) for plan in plans]

        race.record(safe, *run([safe]))
        assert race.winner(quick, run) is expected


def test_with_no_refit_the_learned_network_alone_plans_and_predicts():
    """The network is fitted where the short way is good, which is in truth the worse."""
    believed = corridors(FORK, {("s>short", "short>goal"): 0.9, ("a>b", "b>goal"): 0.6})
    world = corridors(FORK, {("s>short", "short>goal"): 0.5})
    world.__dict__["fingerprint"] = believed.fingerprint
    options = QUICK.model_copy(update={"planner": PlannerSettings(refit=False)})
    leg_models = verify(believed, ONE, options, seed=0)[1]
    search = find_plan(world, ONE, compile_goal("F goal", FORK), options, seed=0, leg_models=leg_models)
    predicted, pac, _ = predict(world, ONE, search, options, seed=0, leg_models=leg_models)
    assert (route(search.plan), search.steps) == (["s>short", "short>goal"], 0)
    assert (predicted.probability, predicted.value) == pytest.approx((0.9, 0.9 * 0.99**2), abs=0.07)
    assert predicted.value - true_value(world, ONE, search.plan, 0.99) < pac.value_gap < 0.8


def test_with_no_leg_models_it_finds_the_safe_way_and_settles():
    world = corridors(FORK, {("s>short", "short>goal"): 0.8})
    search = find_plan(world, ONE, compile_goal("F goal", FORK), QUICK, seed=0)
    assert route(search.plan) == ["s>a", "a>b", "b>goal"]
    assert search.rounds < QUICK.planner.rounds


def test_it_does_not_keep_trying_an_exit_that_is_never_reached():
    graph = graph_of(">s", "s>goal:shut", "s>goal:risky", "s>s:1", "s>s:2")
    outcomes = {(way, "s>goal:shut"): {"s>s:1": 1} for way in (">s", "s>s:1", "s>s:2")}
    world = corridors(graph, outcomes | {(way, "s>goal:risky"): 0.6 for way, _ in outcomes})
    plan = find_plan(world, ONE, compile_goal("F goal", graph), QUICK, seed=0).plan
    assert true_value(world, ONE, plan) == pytest.approx(0.6)


def test_sampling_noise_causes_no_detour_among_alike_rooms():
    size, random = 12, np.random.default_rng(0)
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    cells = list(np.ndindex(size, size))
    ways = [f"{(r, c)}>{(r + i, c + j)}" for r, c in cells for i, j in steps if (r + i, c + j) in cells]
    graph = graph_of(">(0, 0)", *ways, f"{cells[-1]}>goal")
    legs = Legs.of(graph, ONE)
    laned, goal = LanedLegs.of(SimpleNamespace(), legs), compile_goal("F goal", graph)
    row, lost = np.repeat(np.arange(len(legs)), 40), random.random(40 * len(legs)) > 0.97
    log = CrossingLog(row, 0 * row, 0 * row, np.where(lost, -1, legs.target[row]), lost, 0 * row + 20, 0 * row)
    alike = replace(laned, kind=0 * laned.kind)
    believed = Posterior(alike, Prior.flat(laned, 0.99), log, QUICK.planner, False).estimates(laned.counts < 0)
    seen = np.bincount(row, ~lost) / 40
    counted = Estimates.plain(np.arange(len(legs)), legs.target, np.full(len(legs), 20), seen, seen)
    lengths = [len(best_plan(legs, one, goal, QUICK.planner).route()) for one in (believed, counted)]
    assert lengths[0] == 2 * size - 1 < lengths[1]


def test_a_leg_is_not_blamed_for_a_class_that_only_another_target_brings_about():
    graph = graph_of(">s", "s>a", "s>goal", "a>goal")
    legs = Legs.of(graph, ONE)
    laned = LanedLegs.of(SimpleNamespace(), legs)
    safe, fatal = np.flatnonzero(legs.entrance == graph.starts[0])
    ones, row = np.ones((len(legs), 2)), np.repeat([safe, fatal], 1000)
    prior = Prior(ones * [0.01, 0.99], 0 * ones, ones, ones, np.full((len(legs), 2, 2), 0.5), ones / 2, None, True)
    lost = row == fatal
    log = CrossingLog(row, 1 * lost, 0 * row, np.where(lost, -1, legs.target[row]), lost, 0 * row + 20, 0 * row - 1)
    believed = Posterior(laned, prior, log, QUICK.planner, False).estimates(laned.counts < 0)
    assert believed.chance[believed.leg == safe].sum() > 0.98
    assert believed.chance[believed.leg == fatal].sum() < 0.02


def test_a_few_failures_overrule_a_confident_prior_and_teach_the_legs_that_are_alike():
    kind, trials = Grouping(np.array([0, 0, 1]), 0.4), np.array([30, 0, 0])
    sampled, alike, other = PooledOdds(np.full(3, -12.0), [kind], trials, trials).chances
    # Two of the 30 failures are put down to chance.
    assert sampled == alike == pytest.approx(28 / 30, abs=0.01)
    assert other < 1e-5


def test_a_leg_that_goes_round_in_circles_now_and_then_counts_as_failing():
    """An episode that is trapped stays so, though each of its crossings passes an exit."""
    graph = graph_of(">s", "s>t", "t>t:1", "t>t:2", "t>goal", "s>goal")
    laned = LanedLegs.of(SimpleNamespace(), Legs.of(graph, ONE))
    world = corridors(graph, {("s>t", "t>goal"): {"t>goal": 0.7, "t>t:1": 0.3}, (">s", "s>goal"): 0.1})
    plan = best_plan(*exact_estimates(world, ONE), compile_goal("F goal", graph), QUICK.planner)
    trap = {("t>t:1", "t>goal"): {"t>t:2": 1}, ("t>t:2", "t>goal"): {"t>t:1": 1}}
    world = corridors(graph, trap | {("s>t", "t>goal"): {"t>goal": 0.7, "t>t:1": 0.3}})
    sample = run_episodes(world, ONE, plan, np.arange(50), QUICK.sampling)
    cut = sample.episodes.ending == Ending.CUT
    log = CrossingLog.of(laned, sample.crossings, 0 * sample.crossings.steps, Sampled.ON_PLAN, cut)
    assert (log.exit == -1).sum() == cut.sum() > 0
    assert len(log.exit) == 2 * 50 + 7 * cut.sum()
    spared = CrossingLog.of(laned, sample.crossings, 0 * sample.crossings.steps, Sampled.ON_PLAN, cut, won=cut)
    assert (spared.exit != -1).all() and len(spared.exit) == 2 * 50 + 6 * cut.sum()


def test_sampling_stops_at_once_where_the_first_plan_is_well_above_the_target():
    world, goal = corridors(FORK, {("s>short", "short>goal"): 0.99}), compile_goal("F goal", FORK)
    aiming = QUICK.model_copy(update={"certificate": CertificateSettings(target=0.8)})
    easy, best = (find_plan(world, ONE, goal, options, seed=0) for options in (aiming, QUICK))
    assert easy.rounds == 0 < best.rounds and 0 < easy.steps < best.steps / 3


def test_legs_that_whole_episodes_never_reach_are_sampled_where_they_begin():
    """Hardly one episode in a million gets as far as the fork."""
    rooms = [f"{one}>{one + 1}" for one in range(10)]
    graph = graph_of(">0", *rooms, "10>goal:risky", "10>goal:safe")
    outcomes = dict.fromkeys(itertools.pairwise([">0", *rooms]), 0.25) | {("9>10", "10>goal:risky"): 0.3}
    search = find_plan(corridors(graph, outcomes), ONE, compile_goal("F goal", graph), QUICK, seed=0)
    assert route(search.plan)[-1] == "10>goal:safe"


def test_policies_that_cannot_meet_the_goal_are_refused():
    policies = Policies({"one": TablePolicy()}, {"one": "exit:s>a"})
    with pytest.raises(InputError, match="do not serve enough exits"):
        find_plan(corridors(FORK), policies, compile_goal("F goal", FORK), QUICK, seed=0)


@dataclass(frozen=True)
class Recorded(TabularWorld):
    def simulator(self, size):
        seeds = self.opened

        class Recorder(TabularSimulator):
            def reset_at(self, slots, given, entrances):
                seeds.extend(given.tolist())
                super().reset_at(slots, given, entrances)

        return Recorder(self, size)


def test_no_episode_is_used_twice():
    world = Recorded(**vars(random_world(RING, 0)))
    leg_models = verify(world, ONE, QUICK, seed=0)[1]
    search = find_plan(world, ONE, compile_goal("F goal", RING), QUICK, seed=0, leg_models=leg_models)
    predict(world, ONE, search, QUICK, seed=0, leg_models=leg_models)
    for attempt in (1, 2):
        certify(world, ONE, search.plan, QUICK, seed=0, attempt=attempt)
    assert len(set(world.opened)) == len(world.opened)
    assert {seed >> 56 for seed in world.opened} == {Purpose.VERIFY, Purpose.PLAN, Purpose.PREDICT, Purpose.CERTIFY}


def test_long_routes_get_fewer_episodes():
    world, options = (
        corridors(FORK, steps=10),
        QUICK.model_copy(update={"planner": PlannerSettings(steps=2000, rounds=2)}),
    )
    search = find_plan(
        world, ONE, compile_goal("F goal", FORK), options, seed=0, leg_models=verify(world, ONE, QUICK, seed=0)[1]
    )
    assert search.steps <= 4 * 3000
    assert within_budget(4000, Legs.of(FORK, ONE), search.estimates, search.plan, options.planner) == 100
