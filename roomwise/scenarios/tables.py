"""Compiled rules: a row for each state of each scenario, and a column for each event."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roomwise.scenarios.actions import Actions
from roomwise.scenarios.program import Program

UNKNOWN = 0
"""The row after a transition that was not explored. Only scenarios that run as they are lead there."""

NOT_REQUESTED = 2**40


class Points(NamedTuple):
    """Synchronisation points, each array [row, event] but the last."""

    after: np.ndarray
    blocks: np.ndarray
    order: np.ndarray
    """Requests rank by scenario and then by their place in its list. Other events have `NOT_REQUESTED`."""
    priority: np.ndarray

    @classmethod
    def blank(cls, rows: int, events: int, first: int = 0) -> "Points":
        """Rows, numbered from `first`, in which nothing happens."""
        after = np.arange(first, first + rows).repeat(events).reshape(rows, events)
        return cls(after, np.zeros((rows, events), np.bool_), np.full((rows, events), NOT_REQUESTED), np.zeros(rows))

    @classmethod
    def join(cls, *parts: "Points") -> "Points":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class CompiledRules:
    """A program compiled for one set of actions. `events` lists the actions', the world's and the scenarios' own."""

    program: Program
    actions: Actions
    events: tuple[str, ...]
    external: int
    """How many events come from the agent and the world. Super steps trigger only the rest."""
    points: Points
    starts: np.ndarray
    """Each scenario's first row."""
    doubts: Mapping[int, str]
    """The scenarios that run as they are, by index, with the reason. Their rows serve only the check."""
    errors: Mapping[int, str]
    """The rows in which a scenario has failed."""
    memory: np.ndarray
    """uint8 [row, bit]: the state of a compiled scenario as an agent sees it, in bits of that scenario's own."""
    fingerprint: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(scenario.name for scenario in self.program.scenarios)

    @cached_property
    def width(self) -> int:
        """How many events stand for actions."""
        return len(self.actions.events)

    @cached_property
    def penalties(self) -> np.ndarray:
        return np.array([scenario.penalty for scenario in self.program.scenarios], np.float64)

    @cached_property
    def rewards(self) -> np.ndarray:
        return np.array([scenario.reward for scenario in self.program.scenarios], np.float64)

    @property
    def bits(self) -> int:
        """The size of what an agent sees of the rules."""
        return 2 * self.width + self.memory.shape[1]

    def candidates(self, points: Points, rows: np.ndarray) -> np.ndarray:
        """Which events a super step may trigger next [slot, event], given the rows [scenario, slot]."""
        order = points.order[rows]
        enabled = (order != NOT_REQUESTED) & ~points.blocks[rows].any(0)
        enabled[:, :, : self.external] = False
        if self.program.selection == "random":
            return enabled.any(0)
        if self.program.selection == "priority":
            priority = np.where(enabled, points.priority[rows][:, :, None], -np.inf)
            enabled &= priority == priority.max((0, 2))[:, None]
        rank = np.where(enabled, order, NOT_REQUESTED).min(0)
        return (rank == rank.min(1, keepdims=True)) & (rank != NOT_REQUESTED)
