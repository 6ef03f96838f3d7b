"""The error budget: how δ = 1 - confidence is split among attempts, cases and bounds, by the union bound."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rooms.protocol import Physical, Ruled, World
from synthesis.results import Measured


class BoundedEvent(NamedTuple):
    """An event of an episode whose probability a certificate bounds."""

    field: str
    """The field of `Certificate` that holds the bound."""
    wanted: bool
    """A wanted event gets a lower bound, and any other an upper bound."""
    count: Callable[[Measured], int]
    """In how many of the episodes it happened."""
    store_share: float = 0.0
    """Its share of δ in a store of room kinds. A store serves many maps and rules, so the shares are fixed."""


SUCCESS = BoundedEvent("probability", True, lambda measured: measured.successes, 0.8)
COLLISION = BoundedEvent("collision", False, lambda measured: measured.collisions + measured.cut_unharmed, 0.12)
COMPLIANCE = BoundedEvent("compliant", True, lambda measured: measured.compliant or 0, 0.08)


def _trips_ending(outcome: str) -> BoundedEvent:
    """A trip that was cut short might have gone on to end in any way, so it counts toward each."""

    def count(measured: Measured) -> int:
        assert measured.driving is not None
        return getattr(measured.driving.overall, outcome) + measured.driving.overall.cut

    return BoundedEvent(outcome, False, count)


DRIVING = tuple(map(_trips_ending, ("at_fault", "struck", "late")))
OTHER_DRIVING_BOUNDS = 2
"""Those on the worst trip and on the mean trip time, which are not counts of one event."""


def bounded_events(world: World) -> tuple[BoundedEvent, ...]:
    """What a certificate bounds in this world. An event added here gets its share of δ, and its bound by rollouts."""
    return (SUCCESS, COLLISION, *[COMPLIANCE] * isinstance(world, Ruled), *DRIVING * isinstance(world, Physical))


def attempt_delta(confidence: float, attempt: int) -> float:
    """Attempt k gets (1 - confidence) / (k (k + 1)), so that all attempts together spend at most 1 - confidence."""
    if attempt < 1:
        raise ValueError("attempts count from 1")
    return (1 - confidence) / (attempt * (attempt + 1))


@dataclass(frozen=True)
class ErrorBudget:
    """What one certificate may spend."""

    confidence: float
    attempt: int = 1
    """Counted from 1 over the whole run."""
    cases: int = 1
    """How many certificates share the attempt, and so hold together."""

    @property
    def delta(self) -> float:
        """The most probability that any bound of this certificate is false."""
        return attempt_delta(self.confidence, self.attempt) / self.cases

    def per_bound(self, world: World) -> float:
        """`delta`, split equally among all that is bounded in this world."""
        return self.delta / (len(bounded_events(world)) + OTHER_DRIVING_BOUNDS * isinstance(world, Physical))
