"""The settings of learning: the tables [training], [rainbow] and [latent] of a config."""

from typing import Literal

from pydantic import Field

from rooms.config import Settings
from rooms.protocol import Sharing


class TrainingSettings(Settings):
    steps: int = Field(4_000_000, ge=1, le=10**10)
    """Simulator steps over all policies."""
    seconds: float | None = Field(None, gt=0)
    """A cap on training time. A run that it cuts short does not repeat from its seed."""
    sharing: Sharing | None = None
    """Which exits share a policy; by default as many as the world allows."""
    slots: int = Field(1024, ge=1, le=65_536)
    """Episodes that run side by side."""
    batch: int = Field(1024, ge=2, le=65_536)
    reuse: float = Field(2.0, gt=0, le=1024)
    """Samples learned from per simulator step."""
    buffer: int = Field(500_000, ge=100, le=10**8)
    """Steps kept for replay."""
    discount: float = Field(0.97, gt=0, lt=1)
    exit_reward: float = Field(0.3, ge=0, le=1)
    """Paid for reaching the target, and charged for passing another exit. A lost life costs 1."""
    through_doors: bool = True
    """Whether a crossing's value includes the next one's, so that a policy minds the state in which it leaves."""
    crossings: int = Field(10, ge=1)
    """A training episode is cut after this many crossings."""
    truncate: bool = False
    """Whether running out of steps on the last life bootstraps, at no cost. It suits observations with no clock.

    The simulator must show a failed slot's last observation.
    """
    practice: bool = True
    """Also train in the worlds that the world offers for practice."""
    route: float = Field(0.0, ge=0, le=0.9)
    """The share of the slots that only head for the goal of the given world, by the fewest rooms."""
    patience: float = Field(0.3, ge=0, le=0.9)
    """The share of the steps for teaching a copy of each policy to wait, where the world says that this can pay.

    The planner chooses between the two for each crossing. A share of under 500,000 steps goes to the first policy.
    """
    advice: float = Field(1.0, ge=0)
    """The weight of the loss for imitating the world's teacher, where it has one. With 0 it is never asked."""
    follow: float = Field(0.2, ge=0, le=1)
    """The share of training over which the chance of following that teacher falls from 1 to 0."""
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")


class RainbowSettings(Settings):
    name: str = "rainbow"
    """The learner: "rainbow" or `file.py:factory`."""
    width: int = Field(128, ge=4, le=4096)
    layers: int = Field(2, ge=1, le=16)
    rate: float = Field(5e-3, gt=0, le=1)
    """Adam's first learning rate. It falls linearly to nearly 0."""
    target_rate: float = Field(0.1, gt=0, le=1)
    """How far the target network moves toward the learned one at each update."""
    epsilon: float = Field(0.002, ge=0, le=1)
    """The chance of a random action once the first tenth of training is over."""
    temperature: float = Field(0.035, ge=0)
    """Slots explore by a softmax over values, at temperatures from 0 up to this. It tries detours, and not deaths."""
    gap: float = Field(0.7, ge=0, lt=1)
    """Advantage learning: an action's target is lowered by this share of its distance from the best action's value."""
    double: bool = False
    dueling: bool = True
    n_step: int = Field(1, ge=1, le=32)
    prioritised: bool = True
    distributional: bool = True
    atoms: int = Field(16, ge=2, le=256)
    values: tuple[float, float] = (-1.3, 1.4)
    """The lowest and highest return that the distribution covers."""
    noisy: bool = False
    trust: float = Field(0.1, ge=0)
    """Where the world has a teacher, the value that an action gains per unit of log-odds that the teacher takes it."""


class LatentSettings(Settings):
    name: str = "wae"
    """The latent model: "wae" or `file.py:factory`."""
    bits: int = Field(14, ge=5, le=18)
    """The size of a latent state, its three labels included."""
    policy: Literal["taught", "distilled", "direct"] = "taught"
    """How the bits come to decide the action.

    "taught": the first bits hold the full-precision head's choice. "distilled": all bits are learned, and a head on
    them imitates it. "direct": there is no full-precision head, and Rainbow learns on the bits.
    """
    width: int = Field(64, ge=4, le=1024)
    rate: float = Field(3e-3, gt=0, le=1)
    batch: int = Field(256, ge=2, le=65_536)
    every: int = Field(8, ge=1)
    """Updates of the learner for each update of the latent model."""
    reconstruction: float = Field(1.0, ge=0)
    """The weight of the losses for reconstructing observation, reward and value."""
    wasserstein: float = Field(0.1, ge=0)
    """The weight of the two Wasserstein regularisers."""


class LearningSettings(Settings):
    training: TrainingSettings = TrainingSettings()
    rainbow: RainbowSettings = RainbowSettings()
    latent: LatentSettings = LatentSettings()
