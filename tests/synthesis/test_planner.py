"""The planner on known models, against exact values that share no code with it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from synthesis.logic.goals import compile_goal
from synthesis.plan import Plan
from synthesis.planning.prediction import evaluate, focus
from synthesis.planning.solving import best_plan
from synthesis.settings import PlannerSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from tests.synthesis.tabular import (
    HIT,
    ONE,
    TWO,
    corridors,
    exact_estimates,
    exact_value,
    graph_of,
    number,
    random_world,
    true_value,
)

FORK = graph_of(">s", "s>short", "short>goal", "s>a", "a>b", "b>c", "c>goal")
RING = graph_of(">s", "s>t", "t>s", "s>u", "t>u", "u>t", "t>t", "u>goal", delay=1, key=["t>t"], trap=["u>t"])


def solve(world, policies=ONE, spec="F goal", deadline=None, **options):
    settings = PlannerSettings(**options)
    legs, estimates = exact_estimates(world, policies)
    plan = best_plan(legs, estimates, compile_goal(spec, world.graph, deadline), settings)
    return plan, evaluate(plan, legs, estimates, settings)


def targets(predicted):
    return [figures.leg.target for figures in predicted.route]


def test_it_takes_a_long_safe_route_over_a_short_deadly_one():
    _, predicted = solve(corridors(FORK, {("s>short", "short>goal"): 0.9}, steps=10))
    assert targets(predicted) == ["s>a", "a>b", "b>c", "c>goal"]
    assert (predicted.probability, predicted.value, predicted.weakest) == (1, pytest.approx(0.99**40), None)


def test_the_discounted_objective_pays_a_risk_for_speed():
    _, predicted = solve(corridors(FORK, {("s>short", "short>goal"): 0.9}, steps=10), objective="value")
    assert targets(predicted) == ["s>short", "short>goal"]
    assert (predicted.probability, predicted.optimum, predicted.weakest) == (pytest.approx(0.9), 1, "short")
    assert focus(predicted, FORK) == {(number(FORK, "s>short"), number(FORK, "short>goal")): 1}


def test_the_quicker_route_wins_a_near_tie():
    _, predicted = solve(corridors(FORK, {("s>short", "short>goal"): 0.99999}, steps=10))
    assert targets(predicted) == ["s>short", "short>goal"]


def test_a_tied_loop_is_never_taken():
    graph = graph_of(">s", "s>t", "t>t:1", "t>t:2", "t>u", "u>goal")
    world = corridors(graph, {("t>u", "u>goal"): 0.5})
    plan, predicted = solve(world)
    assert predicted.probability == pytest.approx(0.5) == true_value(world, ONE, plan)


def test_memory_of_the_way_in_beats_every_memoryless_planner():
    graph = graph_of(">west", ">east", "west>hall", "east>hall", "hall>goal:w", "hall>goal:e")
    world = corridors(graph, {("west>hall", "hall>goal:e"): 0.2, ("east>hall", "hall>goal:w"): 0.3})
    plan, predicted = solve(world)
    exits = [[index for index, exit in enumerate(graph.exits) if exit.room == room] or [0] for room in range(4)]
    memoryless = [
        exact_value(world, ONE, plan.goal, lambda entrance, *_, by=by: (by[graph.exits[entrance].to], "all"))
        for by in itertools.product(*exits)
    ]
    assert sorted(memoryless) == pytest.approx([0.6, 0.65])
    assert predicted.probability == true_value(world, ONE, plan) == 1


def test_a_wrong_exit_is_planned_for():
    world = corridors(FORK, {(">s", "s>a"): {"s>a": 0.7, "s>short": 0.2, HIT: 0.1}, ("s>short", "short>goal"): 0.5})
    _, predicted = solve(world)
    assert predicted.probability == pytest.approx(0.7 + 0.2 * 0.5)
    assert {cost.leg.target: cost.loss for cost in predicted.costs} == pytest.approx({"s>a": 0.1, "short>goal": 0.1})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("spec", "deadline"), [("F goal", None), ("!trap U (key & F goal)", None), ("F goal", 9), ("F(key & F goal)", 16)]
)
def test_the_plan_on_its_own_has_the_value_claimed(seed, spec, deadline):
    world = random_world(RING, seed)
    plan, predicted = solve(world, TWO, spec, deadline)
    plan = Plan.from_json(plan.to_json())
    assert predicted.probability > 0.01
    assert predicted.probability == pytest.approx(true_value(world, TWO, plan), abs=1e-8)
    assert predicted.value == pytest.approx(true_value(world, TWO, plan, 0.99), abs=1e-8)
    assert predicted.optimum == pytest.approx(predicted.probability, abs=1e-4)
    assert sum(cost.loss for cost in predicted.costs) == pytest.approx(1 - predicted.probability, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_stitched_optimum_is_the_best_over_all_choices_of_room_policies(seed):
    graph = graph_of(">s", "s>t", "t>s", "s>goal", "t>goal")
    world = random_world(graph, seed)
    plan, predicted = solve(world, TWO)
    options = [list(itertools.product(graph.targets(entrance), TWO.members)) for entrance in range(3)]
    values = [
        exact_value(world, TWO, plan.goal, lambda entrance, *_, by=by: by[entrance])
        for by in itertools.product(*options)
    ]
    assert len(values) == 64
    assert predicted.optimum == pytest.approx(max(values), abs=1e-8)


@pytest.mark.parametrize(("deadline", "expected"), [(21, 0), (22, 0.9), (43, 0.9), (44, 1)])
def test_a_deadline_counts_the_steps_through_doors(deadline, expected):
    graph = replace(FORK, exits=tuple(replace(exit, delay=int(index > 0)) for index, exit in enumerate(FORK.exits)))
    world = corridors(graph, {("s>short", "short>goal"): 0.9}, steps=10)
    plan, predicted = solve(world, deadline=deadline)
    assert predicted.probability == pytest.approx(expected) == true_value(world, ONE, plan)


def test_a_late_plan_hurries():
    graph = graph_of(">r", "r>s", "s>goal:risky", "s>goal:safe")
    legs = Legs.of(graph, ONE)
    chance = np.array([0.5, 0.5, 0.8, 1])
    estimates = Estimates.plain(
        np.array([0, 0, 1, 2]), np.array([1, 1, 2, 3]), np.array([10, 50, 5, 30]), chance, chance
    )
    for ticks in (60, 12):
        settings = PlannerSettings(ticks=ticks)
        plan = best_plan(legs, estimates, compile_goal("F goal", graph, 60), settings)
        chosen, _ = plan.choose(np.array([1, 1, 1, 1]), np.array([2, 2, 2, 2]), np.array([0, 30, 35, 1000]))
        assert chosen[:3].tolist() == [3, 3, 2]
        assert chosen[3] in (2, 3)
        assert evaluate(plan, legs, estimates, settings).probability == pytest.approx(0.9)


def test_a_goal_met_at_the_start_needs_no_crossing():
    _, predicted = solve(corridors(graph_of(">s", "s>goal", home=[">s"])), spec="F home")
    assert (predicted.probability, predicted.value, predicted.route) == (1, 1, ())


def test_a_plan_survives_json_by_name():
    plan, _ = solve(random_world(RING, 0), TWO, "F(key & F goal)", 16)
    again = Plan.from_json(plan.to_json())
    assert (again.graph, again.fingerprint(), again.to_json()) == (plan.graph, plan.fingerprint(), plan.to_json())
    assert '"room": "s", "entrance": ">s"' in plan.to_json()
    assert solve(random_world(RING, 0), TWO, "F(key & F goal)", 17)[0].fingerprint() != plan.fingerprint()


@pytest.mark.parametrize("damage", [('"target": "s>', '"target": "x>'), ('"rules"', '"rule"'), ("{", "[")])
def test_a_damaged_plan_is_refused(damage):
    text = solve(corridors(FORK))[0].to_json()
    with pytest.raises(ValueError):
        Plan.from_json(text.replace(*damage))
