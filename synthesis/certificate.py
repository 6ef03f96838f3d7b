"""The `rollouts` certificate: exact binomial bounds from fresh whole episodes. It holds in any world."""

import hashlib
import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from latent.policies import Policies
from rooms.errors import InputError
from rooms.protocol import Ruled, World
from rooms.seeds import Purpose, episode_seeds
from synthesis.intervals import attempt_delta, lower_bound, upper_bound
from synthesis.measuring import measure
from synthesis.plan import Plan
from synthesis.results import Certificate, Measured
from synthesis.rollouts import Watch
from synthesis.settings import MAX_EPISODES, CertificateSettings, SynthesisSettings

ASSUMPTIONS = (
    "The controller runs in the world that was simulated: the same map, rules, starts and randomness.",
    "Episodes with different seeds are independent.",
    "The plan, the policies and the number of episodes were fixed before these episodes ran.",
    "Every earlier attempt to certify this run is counted in the attempt's number.",
)
ALLOWANCE = 0.25
"""A target gets enough episodes to be certified by a controller with this share of the failures that it allows."""


class Budget(NamedTuple):
    """What one certificate spends."""

    delta: float
    """Its part of the error budget."""
    each: float
    """The error allowed to each of its bounds."""
    episodes: int


def budget(world: World, settings: CertificateSettings, attempt: int, trips: int = 1) -> Budget:
    """Known before the attempt is made. A target that needs too many episodes is refused."""
    delta = attempt_delta(settings.confidence, attempt) / trips
    each = delta / (3 if isinstance(world, Ruled) else 2)
    return Budget(delta, each, episodes_needed(settings, each))


def certify(
    world: World,
    policies: Policies,
    plan: Plan,
    settings: SynthesisSettings,
    *,
    seed: int,
    attempt: int,
    trips: int = 1,
    executor: Executor | None = None,
    watch: Watch | None = None,
) -> tuple[Certificate, Measured]:
    """The caller records `attempt`, counted from 1, before calling, and never uses a number again.

    With `trips` above 1, that many certificates share the attempt's error budget and so hold together.
    """
    delta, each, episodes = budget(world, settings.certificate, attempt, trips)
    seeds = fresh_seeds(world, policies, plan, episodes, seed=seed, attempt=attempt)
    measured = measure(world, policies, plan, seeds, settings, executor=executor, watch=watch)
    certificate = Certificate(
        probability=float(lower_bound(measured.successes, episodes, each)),
        collision=float(upper_bound(measured.collisions, episodes, each)),
        confidence=settings.certificate.confidence,
        method="rollouts",
        attempt=attempt,
        delta=delta,
        controller=fingerprint(plan, policies),
        world=world.fingerprint(),
        assumptions=ASSUMPTIONS,
        compliant=None if measured.compliant is None else float(lower_bound(measured.compliant, episodes, each)),
        steps=measured.steps,
    )
    return certificate, measured


def fresh_seeds(world: World, policies: Policies, plan: Plan, count: int, *, seed: int, attempt: int) -> np.ndarray:
    """Another controller or world gets other episodes, even in a new run with the same seed.

    Otherwise policies refined after a failed attempt could be certified on the episodes that led to them.
    """
    question = f"{attempt}:{fingerprint(plan, policies)}:{world.fingerprint()}"
    return episode_seeds(seed, Purpose.CERTIFY, count, stream=int(hashlib.sha256(question.encode()).hexdigest(), 16))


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


def fingerprint(plan: Plan, policies: Policies) -> str:
    """The hash by which a certificate names its controller."""
    return hashlib.sha256(f"{plan.fingerprint()}:{policies.fingerprint()}".encode()).hexdigest()
