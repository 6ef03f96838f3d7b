"""What a certificate method is given, and what it must provide."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from latent.policies import Policies
from rooms.protocol import World
from rooms.seeds import Purpose, episode_seeds
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.compositional.store import KindStore
from synthesis.logic.goals import Goal
from synthesis.plan import Plan
from synthesis.results import Certificate, Measured, Predicted
from synthesis.settings import CertificateSettings, SynthesisSettings
from synthesis.simulation.measuring import measure_prefixes
from synthesis.simulation.rollouts import Watch

if TYPE_CHECKING:
    from synthesis.verification.chains import LegModels


@dataclass(frozen=True)
class Attempt:
    """One attempt to certify a frozen controller. The caller records its number first, and never uses one twice."""

    world: World
    policies: Policies
    plan: Plan
    settings: SynthesisSettings
    seed: int
    budget: ErrorBudget
    store: KindStore | None = None
    """Samples kept from earlier attempts."""
    recalled: bool = False
    """Whether the plan came from `recall`, so that nothing should be simulated without need."""
    executor: Executor | None = None
    watcher: Callable[[str], Watch | None] = lambda name: None
    """Gives the progress callback for a named stage."""

    def measure(self, episodes: int, stage: str = "certify") -> Measured:
        """Run the controller for that many fresh episodes."""
        return next(self.look([episodes], stage))

    def look(self, sizes: Sequence[int], stage: str = "certify") -> Iterator[Measured]:
        """What the first n fresh episodes did, for each n of the rising `sizes`."""
        controller = self.world, self.policies, self.plan
        seeds = fresh_seeds(*controller, seed=self.seed, attempt=self.budget.attempt)
        watch = self.watcher(stage)
        return measure_prefixes(*controller, seeds, sizes, self.settings, executor=self.executor, watch=watch)

    def certificate(self, method: str, assumptions: tuple[str, ...], delta: float, **figures: Any) -> Certificate:
        """The certificate with these bounds and `steps`, tied to this controller and world."""
        return Certificate(
            confidence=self.budget.confidence,
            method=method,
            attempt=self.budget.attempt,
            delta=delta,
            controller=fingerprint(self.plan, self.policies),
            world=self.world.fingerprint(),
            assumptions=assumptions,
            **figures,
        )


class Certification(NamedTuple):
    """What an attempt gives."""

    certificate: Certificate
    measured: Measured | None
    """None if no whole episode was run."""
    store: KindStore | None
    """The samples to keep for later attempts."""


class Recalled(NamedTuple):
    """A plan made from stored samples."""

    plan: Plan
    predicted: Predicted
    leg_models: "LegModels"


class CertificateMethod(Protocol):
    """Subclass this, write `certify`, and name the class in `registry.METHODS`."""

    explanation: str
    """A sentence for the report that names the method and says how it gets its bounds."""
    runs_episodes: bool
    """Whether the bounds rest on fresh whole episodes. Only such a method serves trips and sweeps."""

    def certify(self, attempt: Attempt) -> Certification:
        """Bounds that all hold, except with probability `attempt.budget.delta`."""

    def why_unsound(self, world: World) -> str | None:
        """Why the method would be unsound in this world, or None if it is sound."""
        return None

    def episodes(self, world: World, settings: CertificateSettings, budget: ErrorBudget) -> int:
        """The most whole episodes that an attempt runs. It raises `InputError` if the target needs too many."""
        return settings.episodes

    def expected_bound(self, success: float, world: World, settings: CertificateSettings, budget: ErrorBudget) -> float:
        """About the bound that an attempt would give to a controller with this probability of success."""
        return success

    def recall(
        self,
        world: World,
        policies: Policies,
        goal: Goal,
        store: KindStore,
        settings: SynthesisSettings,
        say: Callable[[str], None],
    ) -> Recalled | None:
        """A plan made from the store with no simulation, if the method can make one."""
        return None


def fresh_seeds(
    world: World, policies: Policies, plan: Plan, *, seed: int, attempt: int
) -> Callable[[int, int], np.ndarray]:
    """An attempt's seeds, as a function of the first episode's number and a count.

    Another controller or world gets other episodes, even in a new run with the same seed. Otherwise policies refined
    after a failed attempt could be certified on the episodes that led to them.
    """
    key = f"{attempt}:{fingerprint(plan, policies)}:{world.fingerprint()}"
    stream = int(hashlib.sha256(key.encode()).hexdigest(), 16)
    return lambda first, count: episode_seeds(seed, Purpose.CERTIFY, count, stream=stream, first=first)


def fingerprint(plan: Plan, policies: Policies) -> str:
    """The hash by which a certificate names its controller."""
    return hashlib.sha256(f"{plan.fingerprint()}:{policies.fingerprint()}".encode()).hexdigest()
