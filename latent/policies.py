"""Sets of room policies and the exits that each serves, scripted policies, and what training reports."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latent.protocol import Decision, RoomPolicy
from rooms.graph import Exit
from rooms.protocol import Observation, Script, Sharing

if TYPE_CHECKING:
    from latent.crossings.model import CrossingModel

_MATCHING = "matching:"


def group_of(exit: Exit, sharing: Sharing) -> str:
    """The name of the group of exits that share a policy with this one."""
    return {"all": "all", "direction": f"direction:{exit.direction}", "exit": f"exit:{exit.name}"}[sharing]


def matching(patterns: Sequence[str]) -> str:
    """The name of the group of exits whose name or direction fits one of `patterns`, in which `*` is any text."""
    return _MATCHING + json.dumps([pattern.replace("[", "[[]").replace("?", "[?]") for pattern in patterns])


@dataclass(frozen=True)
class Policies:
    members: Mapping[str, RoomPolicy]
    groups: Mapping[str, str]
    """For each member, the group of exits that it serves. Where several serve an exit, the planner chooses."""
    model: "CrossingModel | None" = None
    """The latent model of their crossings, if one was fitted. It informs a plan, and is no part of a controller."""

    @property
    def classes(self) -> int:
        """How many risk classes their codes tell apart."""
        return self.model.classes if self.model else 1

    @classmethod
    def single(cls, policy: RoomPolicy) -> "Policies":
        return cls({"all": policy}, {"all": "all"})

    @cached_property
    def _by_group(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, group in self.groups.items():
            names.setdefault(group, []).append(name)
        return names

    @cached_property
    def _patterns(self) -> dict[str, list[str]]:
        groups = (group for group in self._by_group if group.startswith(_MATCHING))
        return {group: json.loads(group.removeprefix(_MATCHING)) for group in groups}

    def serving(self, exit: Exit) -> list[str]:
        """The names of the members that can aim for `exit`."""
        groups = [group_of(exit, "all"), group_of(exit, "direction"), group_of(exit, "exit")]
        for group, patterns in self._patterns.items():
            if any(fnmatchcase(text, pattern) for pattern in patterns for text in (exit.name, exit.direction)):
                groups.append(group)
        return [name for group in groups for name in self._by_group.get(group, ())]

    def fingerprint(self) -> str:
        parts = sorted((name, self.groups[name], member.fingerprint()) for name, member in self.members.items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class ScriptedPolicy:
    """A policy given as a function, whose latent state is its action. Copies share `random`, so reseed each."""

    name: str
    script: Script
    bits: int
    random: np.random.Generator = field(default_factory=np.random.default_rng)
    on_bits = False

    def reseed(self, seed: int) -> None:
        self.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def decide(self, observation: Observation) -> Decision:
        actions = np.asarray(self.script(observation, self.random), np.int64)
        return Decision(actions, actions)

    def predict(self, codes: np.ndarray) -> None:
        return None

    def fingerprint(self) -> str:
        return hashlib.sha256(f"scripted:{self.name}".encode()).hexdigest()


def _first_action(observation: Observation, random: np.random.Generator) -> np.ndarray:
    return np.zeros(len(next(iter(observation.values()))), np.int64)


NO_POLICIES = Policies.single(ScriptedPolicy("none", _first_action, 1))
"""What stands in for policies in a `Driven` world."""

Point = dict[str, float | str]
"""One point of a learning curve: "policy", "steps", "seconds", "success", "error", and the latent model's losses.

With early stopping there is also "trial", the success of the last frozen copy that was tried. After an early stop the
last point says why as "stopped", and gives the steps that it was allowed as "budget". If nothing succeeded,
its "failure" is the commoner one: "timeout" or "bad".
"""


def spent_at(point: Point) -> int:
    """The steps of a policy's budget that are used up at this point of its curve."""
    return int(point.get("budget", point["steps"]))


class Progress(NamedTuple):
    steps: int
    total: int
    seconds: float
    success: float
    """The share of recent training crossings that reached their target with no life lost."""


@dataclass(frozen=True)
class Trained:
    """Policies, with the simulator steps and wall-clock seconds that they took, and their learning curves."""

    policies: Policies
    steps: int
    seconds: float
    curves: tuple[Point, ...] = ()
    inherited: int = 0
    """The steps that they had been trained for before, where training began from other policies."""

    @property
    def all_steps(self) -> int:
        return self.inherited + self.steps

    @property
    def spent_by_policy(self) -> dict[str, int]:
        return {str(point["policy"]): spent_at(point) for point in self.curves}

    @property
    def spent(self) -> int:
        """The steps of the budget that are used up: those taken, and those that stopping early gave up."""
        return max(self.steps, sum(self.spent_by_policy.values()))
