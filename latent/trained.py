"""What training reports and returns."""

from dataclasses import dataclass
from typing import NamedTuple

from latent.policies import Policies

Point = dict[str, float | str]
"""One point of a learning curve: "policy", "steps", "seconds", "success", "error", and the latent model's losses."""


class Progress(NamedTuple):
    steps: int
    total: int
    seconds: float
    success: float
    """The share of recent training crossings that reached their target with no life lost."""


@dataclass(frozen=True)
class Trained:
    policies: Policies
    steps: int
    seconds: float
    curves: tuple[Point, ...] = ()
