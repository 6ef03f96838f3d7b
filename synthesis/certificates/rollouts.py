"""The `rollouts` method: exact binomial bounds from fresh whole episodes. It is sound in any world."""

from typing import Any

from rooms.protocol import Physical, World
from synthesis.certificates.budget import ErrorBudget, bounded_events
from synthesis.certificates.driving import driving_bounds, fault_statements
from synthesis.certificates.looks import look_sizes
from synthesis.certificates.protocol import Attempt, CertificateMethod, Certification
from synthesis.intervals import lower_bound, upper_bound
from synthesis.settings import CertificateSettings

ASSUMPTIONS = (
    "The controller runs in the world that was simulated: the same map, rules, starts and randomness.",
    "Episodes with different seeds are independent.",
    "The plan, the policies and the numbers of episodes at which to look were fixed before these episodes ran.",
    "Every earlier attempt to certify this run is counted in the attempt's number.",
)
_HOPELESS = 0.05
"""An attempt gives up once it would fail its last look, were the rest to succeed at the upper bound of this level."""


class RolloutMethod(CertificateMethod):
    explanation = (
        "By rollouts: an exact binomial bound over whole episodes that played no part in training or planning."
    )
    runs_episodes = True

    def certify(self, attempt: Attempt) -> Certification:
        world, budget, settings = attempt.world, attempt.budget, attempt.settings.certificate
        sizes, events = look_sizes(settings, budget.per_bound(world)), bounded_events(world)
        share = budget.per_bound(world) / len(sizes)
        for measured in attempt.look(sizes):
            episodes = measured.episodes
            bounds: dict[str, Any] = {}
            for event in events:
                bound = lower_bound if event.wanted else upper_bound
                bounds[event.field] = float(bound(event.count(measured), episodes, share))
            wins, target = measured.wins, settings.target or 0
            to_come = float(upper_bound(wins, episodes, _HOPELESS)) * (sizes[-1] - episodes)
            at_best = self.expected_bound((wins + to_come) / sizes[-1], world, settings, budget)
            if lower_bound(wins, episodes, share) >= target or (episodes >= settings.episodes and at_best < target):
                break
        assumptions: tuple[str, ...] = ASSUMPTIONS
        if isinstance(world, Physical) and measured.driving:
            proof = world.fault_proof()
            bounds |= driving_bounds(measured.driving, proof, bounds, share)
            assumptions += fault_statements(measured.driving, proof)
        figures = bounds | {"steps": measured.steps, "looks": sizes}
        return Certification(
            attempt.certificate("rollouts", assumptions, budget.delta, **figures), measured, attempt.store
        )

    def episodes(self, world: World, settings: CertificateSettings, budget: ErrorBudget) -> int:
        return look_sizes(settings, budget.per_bound(world))[-1]

    def expected_bound(self, success: float, world: World, settings: CertificateSettings, budget: ErrorBudget) -> float:
        sizes = look_sizes(settings, budget.per_bound(world))
        return float(lower_bound(round(success * sizes[-1]), sizes[-1], budget.per_bound(world) / len(sizes)))
