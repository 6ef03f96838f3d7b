"""The `compositional` certificate of a frozen plan."""

import copy
from concurrent.futures import Executor

from latent.policies import Policies
from rooms.errors import InputError
from rooms.protocol import Ruled, World
from synthesis.certificate import fingerprint
from synthesis.compositional.bounds import Claim, Question, bounds_of
from synthesis.compositional.catalogue import Catalogue
from synthesis.compositional.chain import chain_of
from synthesis.compositional.robust import worst_case
from synthesis.compositional.sampling import Sampler
from synthesis.compositional.settings import CompositionalSettings
from synthesis.compositional.store import KindStore
from synthesis.intervals import attempt_delta, upper_bound
from synthesis.plan import Plan
from synthesis.results import Certificate, Measured
from synthesis.rollouts import Watch
from synthesis.settings import SynthesisSettings

ASSUMPTIONS = (
    "The controller runs in the world that was simulated: the same rooms, rules and randomness.",
    "As the world declares, a crossing depends only on its room's kind, its entrance, its target and its policy.",
    "Crossings with different seeds are independent, and the policies were fixed before any of them ran.",
    "Every earlier attempt to certify this run is counted in the attempt's number.",
)
_REFUTED = 1e-9
"""Whole episodes refute a bound if they would be this unlikely under it."""


def certify(
    world: World,
    policies: Policies,
    plan: Plan,
    store: KindStore | None,
    settings: SynthesisSettings,
    budget: CompositionalSettings,
    *,
    seed: int,
    attempt: int,
    frugal: bool = False,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Certificate, KindStore]:
    """The certificate, and `store` with all that was sampled for it. The plan may have been chosen from that store.

    A store of other policies is left aside. If `frugal`, it samples only where the store cannot show the target.
    """
    about, target = policies.fingerprint(), settings.certificate.target
    store = copy.deepcopy(store) if store and store.policies == about else KindStore(about, attempt)
    catalogue = Catalogue.of(world, policies)
    store.admit(zip(catalogue.choices, catalogue.exit_names, strict=True))
    tallies = list(map(store.tallies.__getitem__, catalogue.choices))
    # The store may have been picked as the best of several attempts, so it keeps the budget that it began with.
    delta = attempt_delta(settings.certificate.confidence, max(attempt, store.attempt))
    question = Question(Claim.SUCCESS, delta, plan.goal.deadline is not None)

    def bound(claim: Claim) -> float:
        chain = chain_of(plan, catalogue, tallies)
        bounds = bounds_of([tallies[choice] for choice in chain.used], question._replace(claim=claim))
        return worst_case(chain, bounds, plan.goal.deadline)

    stream = f"{about} {store.attempt}"
    sampler = Sampler(world, policies, catalogue, tallies, settings.sampling, budget, seed, stream, executor, watch)
    if not frugal or (target is not None and bound(Claim.SUCCESS) < target):
        sampler.serve(plan, question, target)
    certificate = Certificate(
        probability=bound(Claim.SUCCESS),
        collision=1 - bound(Claim.UNHARMED),
        confidence=settings.certificate.confidence,
        method="compositional",
        attempt=attempt,
        delta=delta,
        controller=fingerprint(plan, policies),
        world=world.fingerprint(),
        assumptions=ASSUMPTIONS,
        compliant=bound(Claim.COMPLIANT) if isinstance(world, Ruled) else None,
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
