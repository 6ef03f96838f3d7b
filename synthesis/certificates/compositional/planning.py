"""Planning from a store of room kinds, with no simulation."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latent.policies import Policies
from rooms.protocol import World
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.compositional.bounds import BoundQuery, Claim, bounds_of
from synthesis.certificates.compositional.model import Catalogue
from synthesis.certificates.compositional.store import MAX_STEPS, KindStore, Tally
from synthesis.certificates.protocol import Recalled
from synthesis.logic.goals import Goal
from synthesis.planning.prediction import evaluate
from synthesis.planning.solving import best_plan
from synthesis.settings import SynthesisSettings
from synthesis.simulation.estimates import Estimates
from synthesis.simulation.records import distinct, select, spread
from synthesis.verification.chains import LegModels
from synthesis.verification.forecasts import stored_model

_MAX_ROWS = 500_000
"""Under a deadline, the planner gets durations in bins wide enough to make about this many outcomes or fewer."""


def plan_from_store(
    world: World, policies: Policies, goal: Goal, store: KindStore, settings: SynthesisSettings
) -> Recalled | None:
    """The plan for the store's lower bounds, so one that prefers well-sampled choices.

    None if the store is about other policies, or the map has a choice that it knows nothing of.
    """
    catalogue, known = Catalogue.of(world, policies), store.tallies
    tallies = [known[choice] for choice in catalogue.choices if choice in known and known[choice].crossings]
    if store.policies != policies.fingerprint() or not tallies or len(tallies) < len(catalogue.choices):
        return None
    estimates = _frequencies(catalogue, tallies, goal.deadline is not None, settings.planner.discount)
    delta = ErrorBudget(settings.certificate.confidence, store.attempt).delta
    sure, seen = (bounds_of(tallies, BoundQuery(Claim.SUCCESS, error, False)).any_exit for error in (delta, None))
    caution = (sure / np.where(seen > 0, seen, 1))[catalogue.choice]
    plan = best_plan(catalogue.legs, estimates.scaled(caution), goal, settings.planner)
    crossings = np.array([tally.crossings for tally in tallies])[catalogue.choice]
    predicted = evaluate(plan, catalogue.legs, estimates, settings.planner, crossings)
    model = stored_model(world, catalogue.legs, policies)
    return Recalled(plan, predicted, replace(LegModels.unsampled(catalogue.legs, estimates), model=model))


def _frequencies(catalogue: Catalogue, tallies: Sequence[Tally], timed: bool, discount: float) -> Estimates:
    legs = catalogue.legs
    rows = [
        (index, tally.exits.index(outcome.exit), outcome.steps, count)
        for index, tally in enumerate(tallies)
        for outcome, count in tally.counts.items()
        if outcome.exit is not None
    ]
    choice, column, steps, count = np.array(rows, np.int64).reshape(-1, 4).T
    steps = steps - legs.delays[catalogue.exits[legs.entrance[catalogue.example[choice]], column]]
    chance = count / np.array([tally.crossings for tally in tallies])[choice]
    outcomes = np.bincount(choice, minlength=len(tallies))[catalogue.choice].sum()
    kept, group = distinct(choice, column, steps // (math.ceil((outcomes + 1) / _MAX_ROWS) if timed else MAX_STEPS))
    chances, weighted, values = (np.bincount(group, chance * factor) for factor in (1, steps, discount**steps))
    # Until they are spread over the legs, rows have a choice for a leg and a column for an exit.
    by_choice = Estimates.plain(
        choice[kept], column[kept], np.rint(weighted / chances).astype(np.int64), chances, values
    )
    first = np.searchsorted(by_choice.leg, np.arange(len(tallies) + 1))
    leg, place = spread(np.diff(first)[catalogue.choice])
    by_leg = select(by_choice, first[catalogue.choice[leg]] + place)
    return by_leg._replace(leg=leg, exit=catalogue.exits[legs.entrance[leg], by_leg.exit])
