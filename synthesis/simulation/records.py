"""Records of simulated episodes as tables of columns, and the array functions that work on such tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

Columns = TypeVar("Columns", bound=NamedTuple)

MAX_TRACE = 1024
"""After this many steps of a crossing, its trace keeps only those that cost a life or end it, to bound the memory."""


class Ending(IntEnum):
    SUCCESS = 0
    HIT = 1
    TIMEOUT = 2
    """A room's step limit took the last life."""
    LATE = 3
    VIOLATED = 4
    """The goal can no longer be met."""
    OFF_PLAN = 5
    CUT = 6
    """The episode used up the crossings that it was allowed."""


class Episodes(NamedTuple):
    """One entry for each seed, in order."""

    start: np.ndarray
    ending: np.ndarray
    elapsed: np.ndarray
    """Steps, forced ones included."""
    hits: np.ndarray
    broken: np.ndarray


class Crossings(NamedTuple):
    """One entry for each crossing, in order of episode and time."""

    episode: np.ndarray
    entrance: np.ndarray
    target: np.ndarray
    policy: np.ndarray
    """An index into the policies' sorted names."""
    exit: np.ndarray
    """The exit passed, or `NONE` where the last life was lost, or any life on a place that violates the goal."""
    began: np.ndarray
    """The steps of the episode that came before it, forced ones included."""
    steps: np.ndarray
    """The agent's own steps."""
    hits: np.ndarray
    timeouts: np.ndarray
    broken: np.ndarray
    traced: np.ndarray
    """Its entries in the traces, if any were kept: as many as its steps, unless those are over `MAX_TRACE`."""
    first_code: np.ndarray
    """The latent code of its first step."""
    first_policy: np.ndarray
    """The policy that gave that code. It differs from `policy` where the plan reacted to it."""


class Traces(NamedTuple):
    """One entry for each traced step, crossing after crossing."""

    code: np.ndarray
    action: np.ndarray
    hit: np.ndarray
    timeout: np.ndarray
    labels: np.ndarray
    """The bit mask of the world's own labels that held before the step."""


@dataclass(frozen=True)
class Rollouts:
    episodes: Episodes
    crossings: Crossings
    traces: Traces | None = None

    @property
    def steps(self) -> int:
        """The simulator steps that it took."""
        return int(self.crossings.steps.sum())

    @property
    def shortened(self) -> np.ndarray:
        """For each crossing, whether its trace leaves steps out."""
        return self.crossings.traced < self.crossings.steps


def select(table: Columns, rows: np.ndarray) -> Columns:
    """The rows of a table of columns that `rows` picks, by index or by mask."""
    return table._make(column[rows] for column in table)


def stack(tables: Sequence[Columns]) -> Columns:
    """The rows of several tables of one type, one after another."""
    return tables[0]._make(np.concatenate(columns) for columns in zip(*tables, strict=True))


def join(samples: Sequence[Rollouts]) -> Rollouts:
    """One sample whose episodes are those of `samples`, numbered on."""
    firsts = offsets(np.array([len(sample.episodes.start) for sample in samples]))
    crossings = [
        sample.crossings._replace(episode=sample.crossings.episode + first)
        for sample, first in zip(samples, firsts, strict=False)
    ]
    traces = [sample.traces for sample in samples if sample.traces is not None]
    return Rollouts(stack([sample.episodes for sample in samples]), stack(crossings), stack(traces) if traces else None)


def offsets(sizes: np.ndarray) -> np.ndarray:
    """[len(sizes) + 1]: where consecutive runs of these sizes begin, then their end. (2, 1) gives (0, 2, 3)."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def spread(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's run, and its index in that run. Sizes (2, 1) give (0, 0, 1) and (0, 1, 0)."""
    runs = np.repeat(np.arange(len(sizes)), sizes)
    return runs, np.arange(len(runs)) - offsets(sizes)[runs]


def locate(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each of `wanted` in the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    index = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[index] == wanted, index, -1)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group by integer columns [n]: one row index of each group, in sorted order, and each row's group [n]."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        low = column.min(initial=0)
        width = int(column.max(initial=0)) - int(low) + 1
        if (int(key.max(initial=0)) + 1) * width >= 2**63:
            key = np.unique(key, return_inverse=True)[1]
        key = key * width + (column - low)
    values, group = np.unique(key, return_inverse=True)
    rows = np.empty(len(values), np.int64)
    rows[group] = np.arange(len(key))
    return rows, group


def grouped(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each group, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=count)))[:count]


def means(groups: np.ndarray, count: int, *columns: np.ndarray) -> np.ndarray:
    """The mean of each column [n] by `groups` [n], as [column, count], with NaN for an empty group."""
    sizes = np.bincount(groups, minlength=count)
    return np.array([np.bincount(groups, column, count) / np.where(sizes > 0, sizes, np.nan) for column in columns])
