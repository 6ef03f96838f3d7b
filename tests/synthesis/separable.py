"""Tabular worlds that declare their rooms independent, and short ways to plan and certify in them."""

from dataclasses import dataclass

from rooms.protocol import Kind
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.compositional.method import bound_plan
from synthesis.certificates.protocol import Attempt
from synthesis.certificates.registry import choose_method
from synthesis.certificates.rollouts import RolloutMethod
from synthesis.logic.goals import compile_goal
from synthesis.planning.solving import best_plan
from synthesis.settings import CompositionalSettings, SynthesisSettings
from tests.synthesis.tabular import TabularWorld, exact_estimates


@dataclass(frozen=True)
class SeparableWorld(TabularWorld):
    """Every room is a kind of its own."""

    def dependence(self):
        return None

    def kind(self, room):
        exits = list(enumerate(self.graph.exits))
        entrances = {index: exit.name for index, exit in exits if exit.to == room}
        return Kind(f"room {room}", entrances, {index: exit.name for index, exit in exits if exit.room == room})


def separable(world):
    return SeparableWorld(world.graph, world.entry, world.chances, world.lives)


def ideal_plan(world, policies, spec="F goal", deadline=None):
    goal = compile_goal(spec, world.graph, deadline)
    return best_plan(*exact_estimates(world, policies), goal, SynthesisSettings().planner)


def certified(world, policies, plan, store=None, *, seed=0, attempt=1, frugal=False, certificate=None, **budget):
    settings = SynthesisSettings(certificate=certificate or {})
    settings = settings.model_copy(update={"compositional": CompositionalSettings(**{"stock": 0, **budget})})
    error = ErrorBudget(settings.certificate.confidence, attempt)
    choose_method("compositional", world)
    return bound_plan(Attempt(world, policies, plan, settings, seed, error, store, recalled=frugal))


def certify(world, policies, plan, settings, *, seed, attempt, trips=1):
    """The certificate by rollouts, and its episodes."""
    error = ErrorBudget(settings.certificate.confidence, attempt, trips)
    return RolloutMethod().certify(Attempt(world, policies, plan, settings, seed, error))[:2]
