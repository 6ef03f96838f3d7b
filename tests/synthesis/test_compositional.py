import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.stats import beta

from latent.policies import Policies
from rooms.errors import InputError
from rooms.protocol import Kind
from synthesis.certificates.compositional import bounds as bounds_module
from synthesis.certificates.compositional.bounds import BoundQuery, Claim, bounds_of
from synthesis.certificates.compositional.model import LOST, WON, Catalogue, PlanChain, chain_of
from synthesis.certificates.compositional.planning import plan_from_store
from synthesis.certificates.compositional.robust import worst_case
from synthesis.certificates.compositional.store import FAILED, SAMPLE_SIZES, Choice, CrossingOutcome, KindStore, Tally
from synthesis.logic.goals import compile_goal
from synthesis.settings import SynthesisSettings
from tests.synthesis.separable import SeparableWorld, certified, ideal_plan, separable
from tests.synthesis.tabular import (
    HIT,
    ONE,
    TWO,
    TablePolicy,
    corridors,
    exact_estimates,
    graph_of,
    random_world,
    true_value,
)

RING = graph_of(">a", "a>b", "b>a", "a>c", "c>a", "b>c", "b>b", "c>goal", "b>goal", delay=1, key=["b>b"], pit=["a>c"])
LINE = graph_of(">a", "a>b", "b>c", "c>goal")
GOALS = [("F goal", None), ("F(key & F goal)", None), ("!pit U goal", None), ("F goal", 9), ("F(key & F goal)", 16)]


def one_crossing(ends):
    """A chain whose one state has an exit to each of `ends`."""
    whole = (np.array([2]), np.ones(1), np.zeros(1, int), np.array([0, 0, 0, 1]), np.zeros(1, int), np.zeros(1, int))
    return PlanChain(*whole, np.array([ends]), np.zeros(1, int))


@pytest.mark.parametrize(("spec", "deadline"), GOALS)
def test_with_exact_tallies_the_worst_case_closes_in_on_the_true_probability(spec, deadline):
    world = separable(random_world(RING, 3, danger=0.05))
    plan, catalogue = ideal_plan(world, TWO, spec, deadline), Catalogue.of(world, TWO)
    tallies = [Tally(exits, 0.01) for exits in catalogue.exit_names]
    for leg, exit, steps, chance, *_ in zip(*exact_estimates(world, TWO)[1], strict=True):
        tallies[catalogue.choice[leg]].counts[CrossingOutcome(RING.exits[exit].name, steps + 1)] = int(chance * 1e10)
    for tally in tallies:
        tally.counts[FAILED] = 10**10 - tally.crossings
    chain = chain_of(plan, catalogue, tallies)
    used = [tallies[choice] for choice in chain.used]
    bound, estimate = (
        worst_case(chain, bounds_of(used, BoundQuery(Claim.SUCCESS, delta, bool(deadline))), deadline)
        for delta in (0.01, None)
    )
    truth = true_value(world, TWO, plan)
    assert estimate == pytest.approx(truth, abs=1e-7)
    assert truth - 1e-3 < bound < truth


@pytest.mark.parametrize(("spec", "deadline"), GOALS)
def test_sampling_brings_the_bound_near_the_truth_from_below(spec, deadline):
    world = separable(random_world(RING, 4, danger=0.05))
    plan = ideal_plan(world, TWO, spec, deadline)
    certificate, store = certified(world, TWO, plan, tolerance=0.1)
    assert 0 < true_value(world, TWO, plan) - certificate.probability < 0.12
    assert certificate.steps == sum(tally.spent for tally in store.tallies.values())
    assert {tally.crossings for tally in store.tallies.values()} <= {0, *SAMPLE_SIZES}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), st.lists(st.booleans(), min_size=3, max_size=3))
def test_the_worst_distribution_is_that_of_a_linear_programme(counts, wins):
    outcomes = [*(CrossingOutcome(name, 1) for name in "xyz"), FAILED]
    tally = Tally(tuple("xyz"), 1.0, +Counter(dict(zip(outcomes, counts, strict=True))) + Counter([FAILED]))
    bounds = bounds_of([tally], BoundQuery(Claim.SUCCESS, 0.1, False))
    limits = list(zip(bounds.low[0], bounds.high[0], strict=True))
    least = linprog(np.array(wins, float), A_ub=-np.ones((1, 3)), b_ub=-bounds.any_exit, bounds=limits).fun
    assert worst_case(one_crossing([WON if win else LOST for win in wins]), bounds, None) == pytest.approx(least)


def test_the_error_budgets_of_all_intervals_add_up_to_no_more_than_the_whole(monkeypatch):
    spent = []

    def spy(successes, trials, delta):
        spent.append(np.broadcast_to(delta, np.shape(successes)).sum())
        return np.zeros(np.shape(successes))

    monkeypatch.setattr(bounds_module, "lower_bound", spy)
    monkeypatch.setattr(bounds_module, "upper_bound", spy)
    store = KindStore("policies", 1)
    for size in (3, 1, 2):
        store.admit((Choice(f"kind {size}", "in", str(target), "all"), ("x", "y")) for target in range(size))
    for tally in store.tallies.values():
        # Any duration may turn out to be the longest, so each has its turn.
        for claim in Claim:
            for steps in range(1, 30):
                tally.counts = Counter({CrossingOutcome("x", steps): 1, CrossingOutcome("y", steps): 1})
                bounds_of([tally], BoundQuery(claim, 1.0, True))
            bounds_of([tally], BoundQuery(claim, 1.0, False))
    durations = sum(1 / steps for steps in range(1, 30)) / (1 + np.log(1e6))
    assert sum(spent) * len(SAMPLE_SIZES) == pytest.approx((1 / 2 + 1 / 6 + 1 / 12) * (1 + durations) / 2)


def test_a_line_of_rooms_certifies_the_product_of_its_exact_bounds():
    world = separable(corridors(LINE, {("a>b", "b>c"): 0.9}))
    certificate, store = certified(world, ONE, ideal_plan(world, ONE), tolerance=0.05)
    delta = 0.005 * 0.8 * (1 / 2 / 3) / 16 / 2 / 3
    sizes = [(tally.crossings - tally.counts[FAILED], tally.counts[FAILED]) for tally in store.tallies.values()]
    assert certificate.probability == pytest.approx(np.prod([beta.ppf(delta, won, lost + 1) for won, lost in sizes]))
    assert 0.1 < certificate.collision < 0.17


def test_samples_go_where_they_raise_the_bound():
    graph = graph_of(">a", "a>b", "a>rare", "rare>goal", "b>c", "c>goal")
    world = separable(
        corridors(graph, {(">a", "a>b"): {"a>b": 0.99, "a>rare": 0.01}, (">a", "a>rare"): 0.1, ("a>b", "b>c"): 0.8})
    )
    _, store = certified(world, ONE, ideal_plan(world, ONE), tolerance=0.02)
    crossings = {choice.target: tally.crossings for choice, tally in store.tallies.items()}
    assert crossings["b>c"] > crossings["c>goal"] > crossings["rare>goal"] > crossings["a>rare"] == 0


def test_a_retry_loop_whose_exit_was_never_seen_certifies_nothing():
    loop = graph_of(">a", "a>a", "a>goal")
    plan = ideal_plan(corridors(loop), ONE)
    never = separable(corridors(loop, {(">a", "a>goal"): {"a>a": 1}, ("a>a", "a>goal"): {"a>a": 1}}))
    assert certified(never, ONE, plan)[0].probability == 0


def test_a_deadline_counts_forced_steps_and_the_last_step():
    world = separable(corridors(graph_of(">a", "a>b", "b>goal", delay=1), steps=3))
    bounds = [certified(world, ONE, ideal_plan(world, ONE, deadline=limit))[0].probability for limit in (7, 8, 10**9)]
    assert bounds[0] == 0
    assert min(bounds[1:]) >= 0.99


def test_a_plan_that_does_worse_for_being_early_is_not_overrated():
    """Half of the crossings are known only to take at most 5 steps, and after fewer than 3 the plan gives up."""
    first, to = np.array([0, 0, 0, 1, 2]), np.array([[3], [WON]])
    chain = PlanChain(np.array([2]), np.ones(1), np.zeros(1, int), first, np.array([0, 3]), np.zeros(2, int), to, None)
    bounds = bounds_of(
        [Tally(("x",), 1.0, Counter({CrossingOutcome("x", 5): 128}))], BoundQuery(Claim.SUCCESS, 0.1, True)
    )
    chain = chain._replace(used=np.zeros(1, int))
    assert worst_case(chain, bounds, 20) == 0
    assert worst_case(chain._replace(after=np.zeros(2, int)), bounds, 20) > 0.8


def test_a_hit_that_is_survived_counts_against_the_collision_bound_alone():
    world = replace(separable(corridors(LINE, {("a>b", "b>c"): {"b>c": 0.8, HIT: 0.2}})), lives=9)
    certificate, _ = certified(world, ONE, ideal_plan(world, ONE), tolerance=0.005)
    assert certificate.probability > 0.99
    assert 0.2 < certificate.collision < 0.25


def test_sampling_stays_within_its_steps_and_goes_on_for_a_target():
    world = separable(corridors(LINE, {("a>b", "b>c"): 0.9}))
    plan = ideal_plan(world, ONE)
    assert 2500 < certified(world, ONE, plan, tolerance=0, steps=5000)[0].steps <= 5000
    loose, aimed = (certified(world, ONE, plan, tolerance=0.5, certificate={"target": p})[0] for p in (None, 0.87))
    assert loose.probability < 0.87 <= aimed.probability


def test_a_store_serves_another_goal_with_no_simulation():
    world = separable(random_world(RING, 4, danger=0.02))
    _, store = certified(world, TWO, ideal_plan(world, TWO), tolerance=1, stock=2048)
    world.opened.clear()
    stored = KindStore.from_json(store.to_json())
    recalled = plan_from_store(world, TWO, compile_goal("F(key & F goal)", RING), stored, SynthesisSettings())
    certificate, after = certified(world, TWO, recalled.plan, stored, frugal=True)
    truth = true_value(world, TWO, recalled.plan)
    assert (certificate.steps, world.opened, after) == (0, [], store)
    assert truth - 0.25 < certificate.probability < truth
    assert recalled.predicted.probability == pytest.approx(truth, abs=0.03)
    assert truth > true_value(world, TWO, ideal_plan(world, TWO, "F(key & F goal)")) - 0.03


def test_a_store_goes_on_with_fresh_crossings_as_if_it_had_never_stopped():
    world = separable(random_world(LINE, 1))
    plan = ideal_plan(world, ONE)
    _, half = certified(world, ONE, plan, tolerance=1, stock=256)
    _, whole = certified(world, ONE, plan, half, attempt=2, tolerance=1, stock=512)
    assert whole == certified(world, ONE, plan, tolerance=1, stock=512)[1]
    assert all(tally.counts != half.tallies[c].counts + half.tallies[c].counts for c, tally in whole.tallies.items())


def test_a_store_keeps_the_budget_of_the_attempt_that_began_it():
    world = separable(corridors(LINE))
    plan = ideal_plan(world, ONE)
    third, store = certified(world, ONE, plan, attempt=3)
    again, _ = certified(world, ONE, plan, store, attempt=1, frugal=True)
    assert (again.delta, again.probability) == (pytest.approx(0.01 / 12), third.probability)


def test_a_store_of_other_policies_is_not_used():
    world, other = separable(random_world(LINE, 1)), Policies.single(TablePolicy(1))
    plan = ideal_plan(world, ONE)
    _, store = certified(world, ONE, plan, tolerance=1)
    assert plan_from_store(world, ONE, plan.goal, store, SynthesisSettings())
    assert plan_from_store(world, other, plan.goal, store, SynthesisSettings()) is None
    assert certified(world, other, plan, store, frugal=True)[0].probability == 0


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data["batches"][0][0]["counts"][0].__setitem__(1, 127), "were changed"),
        (lambda data: data["batches"][0][0]["counts"][0][0].__setitem__(0, "nowhere"), "were changed"),
        (lambda data: data.update(format=2), "format"),
        (lambda data: data.update(attempt=0), "attempt"),
    ],
)
def test_a_damaged_store_is_refused(damage, words):
    world = separable(corridors(LINE))
    data = json.loads(certified(world, ONE, ideal_plan(world, ONE), tolerance=1)[1].to_json())
    damage(data)
    with pytest.raises(InputError, match=f"kinds.json: .*{words}"):
        KindStore.from_json(json.dumps(data), "kinds.json")


def test_a_world_that_does_not_declare_independence_is_refused():
    world = corridors(LINE)
    with pytest.raises(InputError, match="does not declare .* Use --method rollouts"):
        certified(world, ONE, ideal_plan(world, ONE))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda kind: replace(kind, digest="all alike"), "each exit"),
        (lambda kind: Kind(kind.digest, {}, kind.exits), ">a"),
    ],
)
def test_kinds_that_do_not_fit_the_graph_are_refused(change, words):
    class Careless(SeparableWorld):
        def kind(self, room):
            return change(super().kind(room))

    plain = corridors(LINE)
    with pytest.raises(InputError, match=words):
        Catalogue.of(Careless(LINE, plain.entry, plain.chances), ONE)
