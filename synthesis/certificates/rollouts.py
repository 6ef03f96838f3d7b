"""The `rollouts` method: exact binomial bounds from fresh whole episodes. It is sound in any world."""

import math
from typing import Any

from rooms.errors import InputError
from rooms.protocol import Physical, World
from synthesis.certificates.budget import ErrorBudget, bounded_events
from synthesis.certificates.driving import driving_bounds, fault_statements
from synthesis.certificates.protocol import Attempt, CertificateMethod, Certification
from synthesis.intervals import lower_bound, upper_bound
from synthesis.settings import MAX_EPISODES, CertificateSettings

ASSUMPTIONS = (
    "The controller runs in the world that was simulated: the same map, rules, starts and randomness.",
    "Episodes with different seeds are independent.",
    "The plan, the policies and the number of episodes were fixed before these episodes ran.",
    "Every earlier attempt to certify this run is counted in the attempt's number.",
)
ALLOWANCE = 0.25
"""A target gets enough episodes to be certified by a controller with this share of the failures that it allows."""


class RolloutMethod(CertificateMethod):
    explanation = (
        "By rollouts: an exact binomial bound over whole episodes that played no part in training or planning."
    )
    runs_episodes = True

    def certify(self, attempt: Attempt) -> Certification:
        world, budget = attempt.world, attempt.budget
        episodes = self.episodes(world, attempt.settings.certificate, budget)
        measured = attempt.measure(episodes)
        bounds: dict[str, Any] = {}
        for event in bounded_events(world):
            bound = lower_bound if event.wanted else upper_bound
            bounds[event.field] = float(bound(event.count(measured), episodes, budget.per_bound(world)))
        assumptions: tuple[str, ...] = ASSUMPTIONS
        if isinstance(world, Physical) and measured.driving:
            proof = world.fault_proof()
            bounds |= driving_bounds(measured.driving, proof, bounds, budget.per_bound(world))
            assumptions += fault_statements(measured.driving, proof)
        certificate = attempt.certificate("rollouts", assumptions, budget.delta, steps=measured.steps, **bounds)
        return Certification(certificate, measured, attempt.store)

    def episodes(self, world: World, settings: CertificateSettings, budget: ErrorBudget) -> int:
        return episodes_needed(settings, budget.per_bound(world))

    def expected_bound(self, success: float, world: World, settings: CertificateSettings, budget: ErrorBudget) -> float:
        episodes = self.episodes(world, settings, budget)
        return float(lower_bound(round(success * episodes), episodes, budget.per_bound(world)))


def episodes_needed(settings: CertificateSettings, delta: float) -> int:
    """The settings' number, raised where that could hardly show their target with the error `delta`."""
    episodes, target = settings.episodes, settings.target
    while target is not None:
        failures = math.floor(ALLOWANCE * (1 - target) * episodes)
        if lower_bound(episodes - failures, episodes, delta) >= target:
            break
        episodes = math.ceil(episodes * 1.1)
        if episodes > MAX_EPISODES:
            raise InputError(f"a target of {target} needs more than the limit of {MAX_EPISODES:,} episodes")
    return episodes
