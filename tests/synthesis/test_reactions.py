"""Plans that read the latent class, and plans over wide doors, against answers worked out by hand."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from latent.crossings.model import CrossingModel
from latent.early_stopping import seeded
from latent.policies import Policies
from rooms.errors import InputError
from rooms.grid.layout import parse_layout
from rooms.grid.world import GridWorld
from rooms.protocol import LegDescriptions
from synthesis.certificates.compositional.model import chain_of
from synthesis.controller import Controller
from synthesis.logic.goals import compile_goal
from synthesis.plan import Plan
from synthesis.planning.prediction import evaluate
from synthesis.planning.search import find_plan
from synthesis.planning.solving import Reacting, best_plan
from synthesis.settings import PlannerSettings, SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import RandomWalk, run_episodes
from synthesis.verification.forecasts import classes_of, observations
from tests.synthesis.tabular import (
    ONE,
    QUICK,
    TWO,
    TablePolicy,
    TabularSimulator,
    TabularWorld,
    corridors,
    graph_of,
    number,
)

DOORS = graph_of(">s", "s>t", "t>goal:near", "t>goal:far")
GOAL = compile_goal("F goal", DOORS)
GUARDED = 0.3
WIDE_DOOR = """
#######################
####...............####
####XXXXXXXXXXXXXXX####
#I.X...............X.G#
#..#...............#..#
#######################
"""
UNSAMPLED = SynthesisSettings(planner={"sample": False})


class GuardedSimulator(TabularSimulator):
    """At each entrance the near door may be guarded, which puts the agent in a second copy of the cells."""

    def enter(self, slots, entrances):
        super().enter(slots, entrances)
        self.cell[slots] += (self.uniform(slots) < GUARDED) * len(self.cumulative) // 2


class GuardedWorld(TabularWorld):
    def simulator(self, size):
        return GuardedSimulator(self, size)

    def lanes(self):
        return np.ones(len(self.graph.exits), np.int64)

    def variant(self, seed):
        return self

    def describe_legs(self, entrances, targets, lanes):
        return LegDescriptions(np.eye(len(self.graph.exits), dtype=np.float32)[targets], lanes + 2, lanes)


class Independent(GuardedWorld):
    def dependence(self):
        return None

    def kind(self, room):
        raise NotImplementedError


@dataclass(frozen=True)
class Watchful(TablePolicy):
    risk_bits = 1


@pytest.fixture(scope="module")
def guarded():
    """The near door is safe, or fails in 8 of 10 crossings if guarded. The far one fails in 1 of 10."""
    free, watched = (
        corridors(DOORS, {("s>t", "t>goal:near"): near, ("s>t", "t>goal:far"): 0.9}, steps=2) for near in (1, 0.2)
    )
    cells = len(free.chances)
    both = [np.insert(one.chances, [at] * cells, 0, axis=-1) for one, at in ((free, cells), (watched, 0))]
    world = GuardedWorld(DOORS, free.entry, np.concatenate(both))
    policies = Policies.single(Watchful(codes=np.repeat([0, 128], cells)))
    legs = Legs.of(DOORS, policies)
    walks = run_episodes(world, policies, RandomWalk(legs), np.arange(3000), QUICK.sampling, crossings=2)
    with seeded(0):
        seen = observations(world, legs, walks, classes_of(policies, walks.crossings))
        return world, replace(policies, model=CrossingModel.fitted(*seen, 1, 2, world.fingerprint()))


def success(world, policies, plan):
    return (
        run_episodes(world, policies, plan, np.arange(4000), QUICK.sampling).episodes.ending == Ending.SUCCESS
    ).mean()


@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize(("classes", "best"), [(True, 1 - GUARDED * 0.1), (False, 0.9)])
def test_it_takes_another_door_when_this_one_is_guarded(guarded, sample, classes, best):
    settings = SynthesisSettings(planner={"sample": sample, "classes": classes, "episodes": 400})
    search = find_plan(*guarded, GOAL, settings, seed=0)
    plan = Plan.from_json(search.plan.to_json())
    assert plan.fingerprint() == search.plan.fingerprint()
    assert (plan.reactions is not None, search.steps > 0) == (classes, sample)
    assert success(*guarded, plan) == pytest.approx(best, abs=0.012)
    predicted = evaluate(plan, Legs.of(DOORS, guarded[1]), search.estimates, settings.planner)
    assert predicted.probability == pytest.approx(best, abs=0.03)
    assert (plan.fingerprint() != replace(plan, reactions=None).fingerprint()) == classes


def test_zeroing_the_latent_model_changes_the_plan(guarded):
    world, policies = guarded
    zeroed = copy.deepcopy(policies.model)
    with torch.no_grad():
        for weights in zeroed.parameters():
            weights.zero_()
    plans = [
        find_plan(world, replace(policies, model=one), GOAL, UNSAMPLED, seed=0).plan for one in (policies.model, zeroed)
    ]
    assert plans[0].fingerprint() != plans[1].fingerprint()
    assert success(world, policies, plans[0]) > 0.95 > 0.91 > success(world, policies, plans[1])


def test_with_no_model_and_no_samples_there_is_no_plan():
    with pytest.raises(InputError, match="planner.sample"):
        find_plan(corridors(DOORS), ONE, GOAL, UNSAMPLED, seed=0)


def test_the_target_stays_in_a_world_that_may_have_been_told_it_once_for_all(guarded):
    """As a Gymnasium environment is, when it is reset."""
    world, policies = guarded
    legs = Legs.of(DOORS, policies)
    estimates = find_plan(world, policies, GOAL, UNSAMPLED, seed=0).estimates
    plans = [best_plan(legs, estimates, GOAL, UNSAMPLED.planner, Reacting(np.array([7]), may)) for may in (True, False)]
    assert [plan.reactions is None for plan in plans] == [False, True]


def test_the_compositional_method_never_meets_a_plan_that_reads_the_class(guarded):
    world, policies = guarded
    assert find_plan(Independent(**vars(world)), policies, GOAL, UNSAMPLED, seed=0).plan.reactions is None
    with pytest.raises(InputError, match="reads the latent class"):
        chain_of(find_plan(world, policies, GOAL, UNSAMPLED, seed=0).plan, None, [])


def test_a_plan_that_waits_for_a_better_class_stops_waiting(guarded):
    """By the estimates, a lap through two places is safe and ends in either class. In truth the guard never leaves."""
    graph = graph_of(">s", "s>s:1", "s>s:2", "s>goal")
    legs, goal = Legs.of(graph, guarded[1]), number(graph, "s>goal")
    leg, before, after = np.indices((len(legs), 2, 2)).reshape(3, -1)
    chance = np.where((legs.target[leg] == goal) & (before == 1), 0.1, 0.5)
    estimates = Estimates(leg, legs.target[leg], 0 * leg + 2, chance, chance, before, after)
    plan = best_plan(legs, estimates, compile_goal("F goal", graph), PlannerSettings(), Reacting(np.array([7])))
    assert [target for _, target, _ in plan.route()] == [goal]

    controller, targets = Controller(plan, guarded[1]), []
    controller.reset()
    while controller.target and len(targets) < 100:
        controller.act({"cell": np.array([len(guarded[0].chances) - 1.0])})
        assert controller.target == "s>goal"
        controller.advance(None)
        targets.append(controller.target)
        controller.advance(controller.target)
    assert targets.index("s>goal") == plan.reactions.limit == len(targets) - 1


def test_a_wide_door_is_no_short_cut():
    """From a random cell of the wide door the goal's door is 8 steps away, and from the first door 16."""
    world = GridWorld(parse_layout(WIDE_DOOR))
    policies = Policies({"all": TablePolicy()}, {"all": "all"})
    settings = SynthesisSettings(planner={"rounds": 0})
    search = find_plan(world, policies, compile_goal("F goal", world.graph), settings, seed=0)
    assert len(search.plan.route()) == 3
    # Steps are all that counts here, so no toll on a crossing can hide a short cut.
    legs, estimates = Legs.of(world.graph, policies), search.estimates
    safe = estimates._replace(chance=np.ones(len(estimates.leg)))
    assert len(best_plan(legs, safe, search.plan.goal, settings.planner).route()) == 3
    blurred = safe.averaged(*np.zeros((3, 0), np.int64))
    assert len(best_plan(legs, blurred, search.plan.goal, settings.planner).route()) == 5


def test_rules_that_read_no_class_get_the_credit_for_the_class_that_they_leave():
    """The quick policy is safe, but leaves the next crossing a risk of 0.5. The other risks 0.1 and leaves none."""
    graph = graph_of(">s", "s>t", "t>goal")
    legs = Legs.of(graph, TWO)
    (quick, patient), door, goal = range(2), number(graph, "s>t"), number(graph, "t>goal")
    rows = [(quick, door, 1.0, 0, 1), (patient, door, 0.9, 0, 0)]
    rows += [(leg, goal, chance, before, 0) for leg in (2, 3) for before, chance in enumerate((1, 0.5))]
    leg, exit, chance, before, after = map(np.array, zip(*rows, strict=True))
    estimates = Estimates(leg, exit, 0 * leg + 2, chance, chance, before, after)
    plan = best_plan(legs, estimates, compile_goal("F goal", graph), PlannerSettings())
    assert plan.reactions is None and plan.route()[0][2] == patient


def test_rules_are_not_chosen_for_reactions_that_they_will_not_have():
    """Behind the first door, one who saw the class would always pick the safe exit, and one who does not fails half."""
    graph = graph_of(">s", "s>t", "s>goal", "t>goal:1", "t>goal:2")
    legs = Legs.of(graph, ONE)
    door, direct, first, second = (number(graph, name) for name in ("s>t", "s>goal", "t>goal:1", "t>goal:2"))
    rows = [(door, 0.5, 0, 0), (door, 0.5, 0, 1), (direct, 0.4, 0, 0), (first, 1, 0, 0), (second, 1, 1, 0)]
    rows += [(first, 1e-9, 1, 0), (second, 1e-9, 0, 0)]
    for chance, crossings in ((0.4, 2), (0.6, 1)):
        rows[2] = direct, chance, 0, 0
        exit, chances, before, after = map(np.array, zip(*rows, strict=True))
        leg = np.array([legs.target.tolist().index(one) for one in exit])
        estimates = Estimates(leg, exit, 0 * leg + 2, chances, chances, before, after)
        assert len(best_plan(legs, estimates, compile_goal("F goal", graph), PlannerSettings()).route()) == crossings
