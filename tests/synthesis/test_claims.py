"""What the figures of a plan claim, in worlds whose answers are known."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from rooms.errors import InputError
from rooms.protocol import NONE
from rooms.seeds import Purpose, episode_seeds
from synthesis.controller import Controller
from synthesis.logic.formulas import reading
from synthesis.logic.goals import compile_goal
from synthesis.planning.prediction import evaluate, predict
from synthesis.planning.search import find_plan
from synthesis.planning.solving import best_plan
from synthesis.results import joint_confidence
from synthesis.settings import PlannerSettings, SamplingSettings, SynthesisSettings
from synthesis.simulation.records import MAX_TRACE, Ending
from synthesis.simulation.rollouts import run_episodes
from synthesis.verification.verify import verify
from tests.synthesis.separable import certify
from tests.synthesis.tabular import (
    HIT,
    ONE,
    QUICK,
    TIMEOUT,
    TabularSimulator,
    TabularWorld,
    corridors,
    exact_estimates,
    graph_of,
    number,
)

PLACES = graph_of(
    ">s", "s>s:a", "s>s:b", "s>s:c", "s>goal", "far>far", a=["s>s:a"], b=["s>s:b"], c=["s>s:c"], z=["far>far"]
)


def plan_for(world, spec="F goal", deadline=None):
    return best_plan(*exact_estimates(world, ONE), compile_goal(spec, world.graph, deadline), PlannerSettings())


@pytest.mark.parametrize(
    ("spec", "read"),
    [
        ("F goal", None),
        ("!c U goal", None),
        ("F a | b", "(F a) | b"),
        ("F a & F b | F c", "((F a) & (F b)) | (F c)"),
        ("F(a & F goal)", "F (a & (F goal))"),
        ("X a U b", "(X a) U b"),
        ('F "the dock" | F "F"', '(F "the dock") | (F "F")'),
    ],
)
def test_the_reading_shows_how_operators_bind(spec, read):
    labels = {"a", "b", "c", "goal", "the dock", "F"}
    assert reading(spec, labels) == read
    assert reading(read or spec, labels) is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("F a | b", r"read as \(F a\) \| b, where b is asked of the start alone, and can never hold"),
        ("b | F a", "b is asked of the start alone"),
        ("F a & b", r"no way .* read as \(F a\) & b, where b is asked of the start alone"),
        ("F goal & !c", "!c is asked of the start alone, and always holds.* !c U goal"),
        ("a -> F b", "!a is asked of the start alone"),
        ("F goal | F(a & b)", r"F \(a & b\) can never hold"),
        ("F(a & (b | F goal))", "b can never hold"),
        ("F goal | F z", "F z can never hold"),
        ("F a | F(goal & F b)", "can never hold"),
        ("F goal | (a U b)", "a U b can never hold"),
    ],
)
def test_an_operand_that_can_never_hold_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        compile_goal(spec, PLACES)


@pytest.mark.parametrize(
    "spec", ["F(a | b)", "F a | F b", "!z U goal", "(!a & !c) U goal", "!c U (a & (!c U b))", "F(a & X b)", "X a | X b"]
)
def test_operands_that_can_hold_are_kept(spec):
    assert compile_goal(spec, PLACES).spec == spec


def test_a_label_of_the_start_can_be_asked_of_it():
    assert compile_goal("home & F goal", graph_of(">s", "s>goal", home=[">s"])).states[2:]


def test_a_leg_s_risk_is_its_chance_of_losing_and_not_of_taking_another_door():
    graph = graph_of(">s", "s>t", "s>t:side", "s>pit", "t>goal")
    side = {"s>t": 0.7, "s>t:side": 0.2, "s>pit": 0.04, HIT: 0.06}
    outcomes = {(">s", "s>t"): side, (">s", "s>t:side"): 0.1, ("s>t", "t>goal"): 0.8, ("s>t:side", "t>goal"): 0.8}
    world = corridors(graph, outcomes)
    plan = plan_for(world)
    route = evaluate(plan, *exact_estimates(world, ONE), PlannerSettings()).route
    assert [leg.probability for leg in route] == pytest.approx([0.7, 0.8])
    assert [leg.failure for leg in route] == pytest.approx([0.1, 0.2])
    measured = {leg.leg: leg.failure for leg in certify(world, ONE, plan, QUICK, seed=0, attempt=1)[1].legs}
    assert [measured[leg.leg] for leg in route] == pytest.approx([0.1, 0.2], abs=0.03)


def test_a_target_is_held_against_compliant_success_and_the_lowest_confidence_is_the_joint_one():
    world = corridors(graph_of(">s", "s>goal"))
    plain = replace(certify(world, ONE, plan_for(world), QUICK, seed=0, attempt=1)[0], probability=0.95)
    assert [plain.meets(target) for target in (None, 0.95, 0.96)] == [True, True, False]
    assert not replace(plain, compliant=0.088).meets(0.9)
    assert joint_confidence([plain, replace(plain, confidence=0.9)]) == 0.9


@pytest.mark.parametrize(("cost", "door", "chance"), [(0, "s>goal:busy", 0.8), (1, "s>goal:blocked", 0.72)])
def test_with_a_cost_on_collisions_the_plan_takes_time_outs_instead(cost, door, chance):
    outcomes = {(">s", "s>goal:busy"): 0.8, (">s", "s>goal:blocked"): {"s>goal:blocked": 0.72, TIMEOUT: 0.28}}
    world = corridors(graph_of(">s", "s>goal:busy", "s>goal:blocked"), outcomes)
    settings = SynthesisSettings(planner={"collision_cost": cost})
    search = find_plan(world, ONE, compile_goal("F goal", world.graph), settings, seed=0)
    predicted = predict(world, ONE, search, settings, seed=0)[0]
    assert predicted.route[0].leg.target == door
    assert (predicted.probability, predicted.optimum) == pytest.approx((chance, 0.8), abs=0.04)


class Ambush(TabularWorld):
    """Every hit happens on the place c."""

    def simulator(self, size):
        simulator = TabularSimulator(self, size)
        simulator.touched = lambda: np.where(simulator.lives < self.lives, number(self.graph, "s>s:c"), NONE)
        return simulator


@pytest.mark.parametrize(("spec", "chance"), [("!c U goal", 0.5), ("!b U goal", 0.875), ("F goal | F c", 0.875)])
def test_being_caught_on_a_place_can_violate_the_goal_but_never_meets_it(spec, chance):
    plain = corridors(PLACES, {(">s", target): 0.5 * (target == "s>goal") for target in (e.name for e in PLACES.exits)})
    world = Ambush(plain.graph, plain.entry, plain.chances, lives=3)
    certificate, measured = certify(world, ONE, plan_for(plain, spec), QUICK, seed=0, attempt=1)
    assert measured.probability == pytest.approx(chance, abs=0.03) and certificate.probability <= chance
    assert set(measured.failures[0].endings) == {"violated" if chance == 0.5 else "hit"}


def test_a_controller_stops_when_told_of_a_touch_by_name():
    controller = Controller(plan_for(corridors(PLACES), "!c U goal"), ONE)
    controller.reset()
    controller.advance(None, touched="s>goal")
    assert controller.target == "s>goal"
    controller.advance(None, touched="s>s:c")
    assert controller.ending[0] == Ending.VIOLATED


class Slow(TabularWorld):
    """The one crossing takes `lives` steps, and a life is lost ten steps before its end."""

    def simulator(self, size):
        simulator = TabularSimulator(self, size)
        quick, clock = simulator.step, iter(range(1, 10**9))

        def step(actions, targets):
            left = -next(clock) % self.lives
            taken = quick(actions, targets if left == 0 else np.full_like(targets, NONE))
            taken.hit[:] = (left == 10) & (targets != NONE)
            return taken

        simulator.step = step
        return simulator


def slow(steps):
    plain = corridors(graph_of(">s", "s>goal"))
    return Slow(plain.graph, plain.entry, plain.chances, lives=steps), plan_for(plain)


def test_memory_does_not_grow_with_the_length_of_a_crossing():
    peaks = []
    for steps in (MAX_TRACE + 100, 4 * MAX_TRACE):
        world, plan = slow(steps)
        tracemalloc.start()
        sample = run_episodes(world, ONE, plan, episode_seeds(0, Purpose.SHOW, 50), SamplingSettings(), traces=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (sample.crossings.steps == steps).all() and sample.traces.hit.sum() == 50
        assert len(sample.traces.code) == 50 * (MAX_TRACE + 2)
    assert peaks[1] < 1.2 * peaks[0]


def test_figures_stay_true_where_traces_leave_steps_out():
    (world, plan), discount = slow(2 * MAX_TRACE), 0.999
    planner = {"discount": discount, "rounds": 0, "predict_episodes": 8}
    settings = SynthesisSettings(verify={"per_leg": 16}, planner=planner)
    verification, leg_models = verify(world, ONE, settings, seed=0)
    (room,) = verification.rooms
    assert (room.refitted.value, room.first_life.probability) == (pytest.approx(discount ** (2 * MAX_TRACE)), 0)
    search = find_plan(world, ONE, plan.goal, settings, seed=0, leg_models=leg_models)
    predicted, pac, _ = predict(world, ONE, search, settings, seed=0)
    assert (predicted.value, pac) == (pytest.approx(discount ** (2 * MAX_TRACE), rel=0.05), None)
