"""The plain data that the pipeline makes, a run folder stores, and the renderers show."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from synthesis.results import Certificate, Driving, Gap, Measured, Pac, Predicted, Verification

if TYPE_CHECKING:
    from latent.policies import Trained
    from synthesis.certificates.compositional.store import KindStore
    from synthesis.plan import Plan
    from synthesis.verification.chains import LegModels


@dataclass(frozen=True)
class Training:
    steps: int = 0
    seconds: float = 0.0
    inherited_steps: int = 0
    """What the policies had been trained for, where they came from another run."""

    @classmethod
    def of(cls, trained: "Trained") -> "Training":
        return cls(trained.steps, trained.seconds, trained.inherited)


@dataclass(frozen=True)
class GoalSummary:
    """What was asked for."""

    spec: str
    deadline: int | None
    target: float | None
    reading: str | None = None
    """The formula with brackets that show how it was read; None where that is as it was written."""


@dataclass(frozen=True)
class Candidate:
    """A frozen plan with its policies, before it is certified. What nothing was simulated for is None."""

    trained: "Trained"
    plan: "Plan"
    predicted: Predicted
    pac: Pac | None = None
    verification: Verification | None = None
    leg_models: "LegModels | None" = None
    kinds: "KindStore | None" = None
    recalled: bool = False
    """Whether the plan was made from `kinds` alone, with no simulation."""


@dataclass(frozen=True)
class ResultData:
    """The content of result.json."""

    predicted: Predicted
    measured: Measured | None
    certified: Certificate
    pac: Pac | None
    training: Training
    goal: GoalSummary
    waypoints: list[dict[str, Any]] | None
    """The route in the map's own coordinates, where the world has such."""
    conditions: dict[str, str] = field(default_factory=dict, kw_only=True)
    """The rules of the world that was certified, in words and units. Empty in a result stored without them."""
    gap: Gap | None = field(default=None, kw_only=True)
    """How far `predicted` is from the truth. None where nothing was measured, and in a result of 0.1.0."""
    horizon: str = field(default="", kw_only=True)
    """How long an episode may last, in words."""
    inherited: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """The settings, by dotted key, that came from the run whose policies were used."""

    @property
    def met(self) -> bool:
        """Whether the target, if there is one, is certified."""
        return self.certified.meets(self.goal.target)

    @property
    def bound(self) -> float:
        """What a target is held against: under rules of conduct, success counts only with no rule broken."""
        return self.certified.bound

    @property
    def driving(self) -> Driving | None:
        """What was measured of the trips, in a world in metres and seconds."""
        return self.measured.driving if self.measured else None

    @property
    def weakest(self) -> str | None:
        """The room where most episodes failed or, if none were run, most are predicted to. None if none fail."""
        if self.measured is None:
            return self.predicted.weakest
        worst = max(self.measured.failures, key=lambda failures: failures.total, default=None)
        return worst.room if worst else None

    def to_dict(self) -> dict[str, Any]:
        return TypeAdapter(ResultData).dump_python(self, mode="json") | {"weakest": self.weakest}
