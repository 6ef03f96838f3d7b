"""The settings of learning: the tables [training], [rainbow] and [latent] of a config."""

from typing import Literal

from pydantic import Field

from rooms.protocol import Sharing
from rooms.settings import Settings


class TrainingSettings(Settings):
    steps: int = Field(4_000_000, ge=1, le=10**10)
    """Simulator steps over all policies."""
    seconds: float | None = Field(None, gt=0)
    """A cap on training time. A run that it cuts short does not repeat from its seed."""
    sharing: Sharing | None = None
    """Which exits share a policy; by default as many as the world allows."""
    slots: int = Field(512, ge=1, le=65_536)
    """Episodes that run side by side."""
    batch: int = Field(1024, ge=2, le=65_536)
    reuse: float = Field(2.0, gt=0, le=1024)
    """Samples learned from per simulator step."""
    buffer: int = Field(500_000, ge=100, le=10**8)
    discount: float = Field(0.97, gt=0, lt=1)
    exit_reward: float = Field(0.1, ge=0, le=1)
    practice: bool = True
    """Also train in the worlds that the world offers for practice."""
    advice: float = Field(1.0, ge=0)
    """The weight of the loss for imitating the world's teacher, where it has one."""
    device: str = "cpu"


class RainbowSettings(Settings):
    name: str = "rainbow"
    """The learner: "rainbow" or `file.py:factory`."""
    width: int = Field(128, ge=4, le=4096)
    rate: float = Field(1e-3, gt=0, le=1)
    double: bool = True
    dueling: bool = True
    n_step: int = Field(3, ge=1, le=32)
    prioritised: bool = True
    distributional: bool = True
    noisy: bool = True


class LatentSettings(Settings):
    name: str = "wae"
    """The latent model: "wae" or `file.py:factory`."""
    bits: int = Field(14, ge=5, le=18)
    """The size of a latent state, its three labels included."""
    policy: Literal["taught", "distilled", "direct"] = "taught"


class LearningSettings(Settings):
    training: TrainingSettings = TrainingSettings()
    rainbow: RainbowSettings = RainbowSettings()
    latent: LatentSettings = LatentSettings()
