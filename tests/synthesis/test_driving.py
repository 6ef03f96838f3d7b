"""Trips with their own destinations, and the bounds of a world in metres and seconds, against exact answers."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.stats import binom

from rooms.errors import InputError
from rooms.graph import OUTSIDE, Exit, Room, RoomGraph, bound_for
from rooms.protocol import AT_FAULT, NONE, FaultProof, Journey, Step
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.protocol import Attempt
from synthesis.certificates.rollouts import RolloutMethod
from synthesis.logic.goals import ACCEPTED, VIOLATED, compile_goal
from synthesis.plan import DecisionTable, Plan
from synthesis.settings import SynthesisSettings
from tests.synthesis.tabular import ONE, TabularWorld

A, B, C, TO_A, TO_B = range(5)
HALL = RoomGraph(
    (Room("hall"),),
    (
        *(Exit(name, 0, 0, frozenset({name})) for name in "abc"),
        *(Exit(f"to {name}", OUTSIDE, 0, frozenset({bound_for(name)}), chance=0.5) for name in "ab"),
    ),
)
RISKS = {TO_A: (0.05, 0.1, 0.1), TO_B: (0.15, 0.2, 0.1)}
"""For each start, the chances of ending at fault, struck and late."""
STEPS, STEP_SECONDS, DEADLINE = np.array([1, 2, 4, 3]), 0.5, 2.0
"""The steps that a trip takes to end at fault, struck, late or with an arrival."""


@pytest.mark.parametrize(
    ("spec", "events", "state"),
    [
        ("F goal", [TO_A, A], ACCEPTED),
        ("F goal", [TO_A, B, C], None),
        ("F goal", [TO_B, A, B], ACCEPTED),
        ("!c U goal", [TO_A, B, C], VIOLATED),
        ("F(b & F goal)", [TO_A, A, B], None),
        ("F(b & F goal)", [TO_A, A, B, A], ACCEPTED),
        ("F(b & F goal)", [TO_B, B], ACCEPTED),
        ("F c", [TO_B, C], ACCEPTED),
    ],
)
def test_goal_means_the_destination_of_the_start(spec, events, state):
    goal = compile_goal(spec, HALL)
    reached = goal.initial
    for event in events:
        reached = goal.after(reached, event)
    assert reached > VIOLATED if state is None else reached == state


def test_a_formula_names_places_and_not_destinations():
    assert HALL.labels == {"a", "b", "c", "goal"}
    with pytest.raises(InputError, match="start alone"):
        compile_goal("F a | goal", HALL)


@dataclass(frozen=True)
class Hall(TabularWorld):
    """Each trip's ending is drawn when it begins."""

    faults: bool = True
    broken: tuple = ("the shield is off.",)
    step_seconds = STEP_SECONDS

    def journeys(self):
        return {start: Journey(HALL.exits[start].name, 3.0, DEADLINE) for start in HALL.starts}

    def fault_proof(self):
        return FaultProof(("nothing is fast.",), self.broken)

    def simulator(self, size):
        return HallSimulator(self.faults, size)


class HallSimulator:
    def __init__(self, faults, size):
        self.faults, (self.fate, self.left) = faults, np.zeros((2, size), np.int64)

    def reset(self, slots, seeds):
        draws = np.random.default_rng(seeds[0]).random((2, len(slots)))
        starts = np.where(draws[0] < 0.5, TO_A, TO_B)
        edges = np.cumsum([RISKS[start] for start in starts], axis=1)
        self.fate[slots] = (draws[1][:, None] > edges).sum(axis=1).clip(0 if self.faults else 1)
        self.left[slots] = STEPS[self.fate[slots]]
        return starts

    def observe(self, targets):
        return {"cell": np.zeros((len(targets), 1), np.float32)}

    def step(self, actions, targets):
        step = Step.quiet(len(targets))
        self.left -= 1
        fate = np.where((targets != NONE) & (self.left == 0), self.fate, NONE)
        step.hit[:], step.timeout[:] = (fate == 0) | (fate == 1), fate == 2
        step.failed[:], step.broken[:] = step.hit | step.timeout, (fate == 0) * AT_FAULT
        step.exit[fate == 3] = targets[fate == 3]
        return step

    def close(self):
        pass


def certify(seed=0, episodes=200, confidence=0.99, **changes):
    world, goal = replace(Hall(HALL, np.zeros(5), np.zeros((1, 5, 1, 8))), **changes), compile_goal("F goal", HALL)
    rows = [(start, goal.after(goal.initial, start), 0, place, 0) for start, place in ((TO_A, A), (TO_B, B))]
    plan = Plan(HALL, goal, tuple(ONE.members), DecisionTable(*np.array(rows).T))
    settings = SynthesisSettings(certificate={"episodes": episodes})
    return RolloutMethod().certify(Attempt(world, ONE, plan, settings, seed, ErrorBudget(confidence)))[:2]


def test_all_bounds_hold_together_and_each_within_its_share():
    at_fault, struck, late = chances = np.mean(list(RISKS.values()), axis=0)
    seconds = np.append(chances, 1 - chances.sum()) @ STEPS * STEP_SECONDS
    trials, confidence = 200, 0.02
    misses = np.array(
        [
            (
                bounds.probability > 1 - chances.sum(),
                bounds.collision < at_fault + struck,
                bounds.at_fault < at_fault,
                bounds.struck < struck,
                bounds.late < late,
                bounds.worst_trip > 1 - sum(RISKS[TO_B]),
                bounds.mean_seconds > seconds,
                bounds.strikes_per_hour < 3600 * struck / seconds,
                bounds.faults_per_hour < 3600 * at_fault / seconds,
            )
            for bounds, _ in (certify(seed, confidence=confidence) for seed in range(trials))
        ]
    )
    delta = ErrorBudget(confidence).delta
    assert misses.any(axis=1).sum() <= binom.ppf(0.999, trials, delta)
    assert (misses.sum(axis=0) <= binom.ppf(0.999, trials, delta / 7)).all()
    assert misses[:, :6].any(axis=0).all(), "a bound that never misses at this confidence is too loose"


def test_the_figures_are_those_of_the_world():
    bounds, measured = certify(episodes=4000)
    driving = measured.driving
    for trip, risks in zip(driving.trips, RISKS.values(), strict=True):
        assert np.array([trip.at_fault, trip.struck, trip.late]) / trip.episodes == pytest.approx(risks, abs=0.03)
        assert trip.arrived + trip.at_fault + trip.struck + trip.late == trip.episodes
        assert trip.median_seconds == trip.longest_seconds == 1.5
    assert driving.worst_first[0].name == "to b"
    assert driving.seconds_per_metre == pytest.approx(0.5)
    assert bounds.strikes_per_hour == pytest.approx(3600 * bounds.struck / bounds.mean_seconds)
    # Each of the seven bounds leaves its share of the attempt's error in the binomial tail.
    assert binom.cdf(driving.overall.struck, 4000, bounds.struck) == pytest.approx(0.005 / 7)


def test_at_fault_is_zero_only_by_a_proof_that_stands():
    proved, _ = certify(faults=False, broken=())
    assert (proved.at_fault, proved.at_fault_proved, proved.faults_per_hour) == (0, True, 0)
    assert "nothing is fast" in proved.assumptions[-1]

    unshielded, _ = certify(faults=False)
    assert not unshielded.at_fault_proved
    assert unshielded.at_fault == pytest.approx(1 - (0.005 / 7) ** (1 / 200))
    assert "statistical" in unshielded.assumptions[-1]
    assert "the shield is off" in unshielded.assumptions[-1]

    refuted, measured = certify(broken=())
    assert not refuted.at_fault_proved
    assert refuted.at_fault > measured.driving.overall.at_fault / 200 > 0
    assert "assumptions fails" in refuted.assumptions[-1]
