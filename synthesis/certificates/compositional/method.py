"""The `compositional` method: intervals for each kind of room, joined along a frozen plan in the worst case."""

import copy
from collections.abc import Callable
from dataclasses import replace

from latent.policies import Policies
from latent.protocol import Recurrent
from rooms.errors import InputError
from rooms.protocol import Separable, World
from synthesis.certificates.budget import COMPLIANCE, bounded_events
from synthesis.certificates.compositional.bounds import BoundQuery, Claim, bounds_of
from synthesis.certificates.compositional.model import Catalogue, chain_of
from synthesis.certificates.compositional.robust import worst_case
from synthesis.certificates.compositional.sampling import Sampler
from synthesis.certificates.compositional.store import KindStore
from synthesis.certificates.protocol import Attempt, CertificateMethod, Certification, Recalled
from synthesis.intervals import upper_bound
from synthesis.logic.goals import Goal
from synthesis.results import Certificate, Measured
from synthesis.settings import SynthesisSettings

ASSUMPTIONS = (
    "The controller runs in the world that was simulated: the same rooms, rules and randomness.",
    "As the world declares, a crossing depends only on its room's kind, its entrance, its target and its policy.",
    "Crossings with different seeds are independent, and the policies were fixed before any of them ran.",
    "Every earlier attempt to certify this run is counted in the attempt's number.",
)
_REFUTED = 1e-9
"""Whole episodes refute a bound if they would be this unlikely under it."""


class CompositionalMethod(CertificateMethod):
    explanation = (
        "By the compositional method: exact intervals for each kind of room, joined along the frozen plan in the "
        "worst case."
    )
    runs_episodes = False

    def certify(self, attempt: Attempt) -> Certification:
        """Unless the plan was recalled, whole episodes are measured too, which tests the claim of independence."""
        certificate, store = bound_plan(attempt)
        if attempt.recalled:
            return Certification(certificate, None, store)
        measured = attempt.measure(attempt.settings.certificate.episodes, "measure")
        require_agreement(certificate, measured)
        return Certification(certificate, measured, store)

    def why_unsound(self, world: World) -> str | None:
        if isinstance(world, Separable):
            return world.dependence()
        return (
            "it does not declare that a crossing depends only on the room's kind and on one of finitely many entrances"
        )

    def recall(
        self,
        world: World,
        policies: Policies,
        goal: Goal,
        store: KindStore,
        settings: SynthesisSettings,
        say: Callable[[str], None],
    ) -> Recalled | None:
        from synthesis.certificates.compositional.planning import plan_from_store  # it imports Storm

        recalled = plan_from_store(world, policies, goal, store, settings)
        if recalled is None:
            say("The stored room kinds do not cover this map, so its rooms are simulated.")
        return recalled


def bound_plan(attempt: Attempt) -> tuple[Certificate, KindStore]:
    """The certificate, and a copy of the attempt's store with all that was sampled for it.

    The plan may have been chosen from that store. A store of other policies is ignored. For a recalled plan, it
    samples only if the store cannot show the target.
    """
    for name, policy in attempt.policies.members.items():
        if isinstance(policy, Recurrent) and not policy.forgets:
            raise InputError(
                f"the policy {name!r} keeps its memory through doors, so its crossings are not independent; "
                "set forget = true in its table, or use --method rollouts"
            )
    plan, store, budget = attempt.plan, attempt.store, attempt.budget
    about, target = attempt.policies.fingerprint(), attempt.settings.certificate.target
    store = copy.deepcopy(store) if store and store.policies == about else KindStore(about, budget.attempt)
    catalogue = Catalogue.of(attempt.world, attempt.policies)
    store.admit(zip(catalogue.choices, catalogue.exit_names, strict=True))
    tallies = list(map(store.tallies.__getitem__, catalogue.choices))
    # The store may have been picked as the best of several attempts, so it keeps the budget that it began with.
    delta = replace(budget, attempt=max(budget.attempt, store.attempt)).delta
    query = BoundQuery(Claim.SUCCESS, delta, plan.goal.deadline is not None)

    def bound(claim: Claim) -> float:
        chain = chain_of(plan, catalogue, tallies)
        bounds = bounds_of([tallies[choice] for choice in chain.used], query._replace(claim=claim))
        return worst_case(chain, bounds, plan.goal.deadline)

    sampler = Sampler(attempt, catalogue, tallies, stream=f"{about} {store.attempt}")
    if not attempt.recalled or (target is not None and bound(Claim.SUCCESS) < target):
        sampler.sample_for(plan, query, target)
    certificate = attempt.certificate(
        "compositional",
        ASSUMPTIONS,
        delta,
        probability=bound(Claim.SUCCESS),
        collision=1 - bound(Claim.UNHARMED),
        compliant=bound(Claim.COMPLIANT) if COMPLIANCE in bounded_events(attempt.world) else None,
        steps=sampler.steps,
    )
    return certificate, store


def require_agreement(certificate: Certificate, measured: Measured) -> None:
    """Refuse a bound that whole episodes refute. It means that the world's rooms are not independent as it declares."""
    if upper_bound(measured.successes, measured.episodes, _REFUTED) < certificate.probability:
        figures = f"{certificate.probability:.4f}, but whole episodes measure {measured.probability:.4f}"
        raise InputError(
            f"the world declares its rooms independent, and they are not: one by one they would certify {figures}. "
            "Use --method rollouts"
        )
