"""The tables [scenarios] and [ppo] of a config."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from rooms.config import Settings

Mode = Literal["auto", "fixed", "shield", "watch"]


class ScenarioSettings(Settings):
    file: str | None = None
    """A Python file of rules, or the name of shipped rules."""
    mode: Mode = "auto"
    """What a blocked action meets: a tuned (Lagrangian) penalty, a fixed one, a shield, or only a count."""
    rate: float = Field(0.001, ge=0, lt=1)
    """The constraint: the share of steps that may break a rule."""
    gain: float | None = Field(None, gt=0, le=1)
    """Step size of the tuned penalty, in units of mean |reward|. Unset: 0.001, or in `scenarios train` 200 / steps up
    to 0.002. In rooms the unit is the cost of a life, and unset is 0.0001."""
    max_penalty: float | None = Field(None, gt=0)
    """A ceiling on the tuned penalty. Unset: none, or 0.5 in rooms."""
    alpha: float = Field(1.0, ge=-1, le=1)
    """With a fixed penalty, a violation turns the reward r into alpha * r - delta."""
    delta: float = Field(1.0, ge=0)
    """The fixed penalty. It is multiplied by the sum of the broken rules' `penalty` weights."""
    capped: bool = True
    """Keep the fixed-penalty reward at or below r, so that a violation never pays better."""
    observe: bool = True
    """Show the agent the blocked and requested actions and the scenarios' state. "watch" never does."""

    @property
    def visible(self) -> bool:
        return self.observe and self.mode != "watch"


class PpoSettings(Settings):
    steps: int = Field(200_000, ge=1, le=10**10)
    """Environment steps of training, rounded up to whole updates."""
    environments: int = Field(16, ge=1, le=4096)
    """Parallel environments."""
    rollout: int = Field(128, ge=2, le=65_536)
    """Steps of each environment between updates."""
    batch: int = Field(256, ge=2, le=2**20)
    """Minibatch size."""
    epochs: int = Field(4, ge=1, le=100)
    """Passes over each rollout."""
    learning_rate: float = Field(2e-3, gt=0, le=1)
    """The initial learning rate. It decays linearly to 0."""
    discount: float = Field(0.99, gt=0, lt=1)
    """The discount factor, gamma."""
    layers: tuple[PositiveInt, ...] = Field((64, 64), max_length=16)
    """Widths of the hidden layers, in the policy and the value network alike."""
    log_deviation: float = Field(0.0, ge=-5, le=5)
    """The logarithm of a continuous policy's initial standard deviation."""
    centring: float = Field(0.0, ge=0, lt=1)
    """Reward centring: step size of the running mean subtracted from rewards. Only for tasks that never end early."""
    episodes: int = Field(100, ge=2, le=100_000)
    """Held-out episodes in each evaluation, cut at 20,000 steps."""
    curve_points: int = Field(10, ge=1, le=1000)
    """Evaluations during training, for the learning curve."""


class TaskConfig(Settings):
    """The config of `roomwise scenarios train`."""

    seed: int = Field(0, ge=0, lt=2**63)
    """The seed of training. The held-out episodes do not depend on it."""
    env: str = ""
    """A Gymnasium id, `aurora` or `water-tank`."""
    arguments: dict[str, Any] = {}
    """Keyword arguments for the environment."""
    scenarios: ScenarioSettings = ScenarioSettings()
    ppo: PpoSettings = PpoSettings()
