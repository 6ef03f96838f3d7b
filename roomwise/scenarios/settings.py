"""The tables [scenarios] and [ppo] of a config."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from rooms.config import Settings

Mode = Literal["auto", "fixed", "shield", "watch"]


class ScenarioSettings(Settings):
    file: str | None = None
    """A Python file of rules, or the name of shipped rules."""
    mode: Mode = "auto"
    """A tuned penalty, a fixed one, a shield, or only counting violations."""
    rate: float = Field(0.001, ge=0, lt=1)
    """The share of steps that may break a rule."""
    gain: float | None = Field(None, gt=0, le=1)
    """How much one violation raises the tuned penalty, in units of the mean size of a reward."""
    max_penalty: float | None = Field(None, gt=0)
    alpha: float = Field(1.0, ge=-1, le=1)
    delta: float = Field(1.0, ge=0)
    """With a fixed penalty, a violation turns the reward r into alpha * r - delta."""
    capped: bool = True
    """Keep that at or below r, so that a violation never pays better."""
    observe: bool = True
    """Show the agent the blocked and requested actions and the scenarios' state. "watch" never does."""

    @property
    def visible(self) -> bool:
        return self.observe and self.mode != "watch"


class PpoSettings(Settings):
    steps: int = Field(200_000, ge=1, le=10**10)
    environments: int = Field(16, ge=1, le=4096)
    rollout: int = Field(128, ge=2, le=65_536)
    """Steps of each environment between updates."""
    batch: int = Field(256, ge=2, le=2**20)
    epochs: int = Field(4, ge=1, le=100)
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """At the start; it falls evenly to 0."""
    discount: float = Field(0.99, gt=0, lt=1)
    layers: tuple[PositiveInt, ...] = Field((64, 64), max_length=16)
    log_deviation: float = Field(0.0, ge=-5, le=5)
    """The logarithm of a continuous policy's first standard deviation."""
    centring: float = Field(0.0, ge=0, lt=1)
    """The rate of a running mean that is taken off each episode's rewards. Only for tasks that never end early."""
    episodes: int = Field(100, ge=2, le=100_000)
    """Held-out episodes for the result."""
    curve_points: int = Field(10, ge=1, le=1000)


class TaskConfig(Settings):
    """The config of `roomwise scenarios train`."""

    seed: int = Field(0, ge=0, lt=2**63)
    env: str = ""
    arguments: dict[str, Any] = {}
    """Keywords for the environment."""
    scenarios: ScenarioSettings = ScenarioSettings()
    ppo: PpoSettings = PpoSettings()
