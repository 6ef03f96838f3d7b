"""The settings of proof and planning: the tables [goal], [sampling], [verify], [planner] and [certificate]."""

from typing import Literal

from pydantic import Field

from rooms.config import Settings

MAX_EPISODES = 10**8


class GoalSettings(Settings):
    spec: str = "F goal"
    """A co-safe LTL formula over the labels of the exits passed."""
    deadline: int | None = Field(default=None, ge=1, le=10**9)
    """Steps allowed for the whole task, forced steps through doors included."""


class SamplingSettings(Settings):
    slots: int = Field(default=1024, ge=1, le=65_536)
    """Parallel environments: the episodes that run side by side in one simulator."""
    chunk: int = Field(default=1000, ge=1, le=10**6)
    """Episodes in a worker's task; more in a large certificate. Results depend on it, and not on the workers."""


class VerifySettings(Settings):
    per_leg: int = Field(default=400, ge=2, le=10**6)
    """Crossings wanted for each entrance, target and policy. Half of them are held out."""
    crossings: int = Field(default=40_000, ge=2, le=10**7)
    """The most crossings to aim for over the whole map."""
    codes: int = Field(default=512, ge=1, le=4096)
    """How many of a policy's commonest latent states (codes) the Markov chain of its learned network has."""


class PlannerSettings(Settings):
    objective: Literal["probability", "value"] = "probability"
    """What the plan maximises: the `probability` of success, or its discounted `value`."""
    discount: float = Field(default=0.99, gt=0, lt=1)
    """The discount factor γ of every reported value, per step."""
    haste: float = Field(default=1e-5, ge=1e-8, le=0.01)
    """A step penalty: the share of its probability that a plan gives up to arrive one step sooner."""
    collision_cost: float = Field(default=0.0, ge=0, le=1000)
    """How many further failures a collision counts as. With 0 the plan does not care how an episode is lost."""
    refit: bool = True
    """Whether episodes of draft plans correct the crossing model. Otherwise its networks alone plan and predict."""
    sample: bool = True
    """Whether to simulate the map before planning. Otherwise the policies' latent model alone plans and predicts."""
    classes: bool = True
    """Whether the plan may read the latent class on the first step of a crossing, and change its target or policy."""
    rounds: int = Field(default=10, ge=0, le=1000)
    """The most rounds of Thompson sampling, each of which runs episodes and plans again. Over 100 rooms it grows."""
    episodes: int = Field(default=2000, ge=1, le=10**6)
    """Episodes in a round."""
    predict_episodes: int = Field(default=500, ge=1, le=10**6)
    """Held-out episodes of the frozen controller, for the lifted PAC bound. They never change the prediction."""
    steps: int = Field(default=2_000_000, ge=1, le=10**9)
    """About the most steps for a round or a prediction. Long routes get fewer episodes."""
    ticks: int = Field(default=256, ge=1, le=10**5)
    """The time discretisation under a deadline: the most values that the planner's clock takes."""


class CertificateSettings(Settings):
    confidence: float = Field(default=0.99, gt=0, lt=1)
    """The confidence level 1 - δ, with which all of a run's certificates hold together."""
    episodes: int = Field(default=10_000, ge=1, le=MAX_EPISODES)
    """The sample size: whole episodes to measure. With a `target`, from a tenth of this to as many as it needs."""
    target: float | None = Field(default=None, gt=0, lt=1)
    """The probability to certify. Training and measuring stop as soon as it is."""
    looks: int = Field(default=8, ge=1, le=100)
    """At how many sample sizes an attempt with a `target` may stop. With 1 it runs at least `episodes`."""


class CompositionalSettings(Settings):
    tolerance: float = Field(0.01, ge=0, le=1)
    """Sampling stops once the bound is this close to what the sampled frequencies say of the plan."""
    steps: int = Field(10_000_000, ge=0, le=10**10)
    """About the most simulator steps for one certificate."""
    stock: int = Field(1024, ge=0, le=2**22)
    """Crossings to sample of every choice in the map's kinds, planned or not, as far as half of `steps` allows.
    They serve other maps and goals."""


class SynthesisSettings(Settings):
    goal: GoalSettings = GoalSettings()
    sampling: SamplingSettings = SamplingSettings()
    verify: VerifySettings = VerifySettings()
    planner: PlannerSettings = PlannerSettings()
    certificate: CertificateSettings = CertificateSettings()
    compositional: CompositionalSettings = CompositionalSettings()
