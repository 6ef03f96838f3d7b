"""How the user's own labels change within a crossing, learned by counting.

A *label state* is the labels that hold, with those that have held in this crossing `MAX_LABELS` bits above them. The
labels are part of the latent state as they are, so two states that differ in one are never merged.
"""

from typing import NamedTuple

import numpy as np

from latent.crossings.forecast import End
from rooms.protocol import MAX_LABELS, Labelled, World
from synthesis.simulation.records import Rollouts, distinct, offsets, spread

ENTERING = -1
"""The `clock` of the rows that count the label states in which crossings begin."""


def label_names(world: World) -> tuple[str, ...]:
    return tuple(world.label_names) if isinstance(world, Labelled) else ()


class CodeCounts(NamedTuple):
    """One row for each policy, latent state, labels of the step before, and whether the step cost a life."""

    policy: np.ndarray
    code: np.ndarray
    labels: np.ndarray
    before: np.ndarray
    """`ENTERING` on the first step of a crossing."""
    hit: np.ndarray
    timeout: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, sample: Rollouts) -> "CodeCounts":
        """From a sample with traces."""
        traces = sample.traces
        assert traces is not None
        (crossing, clock), labels = spread(sample.crossings.traced), traces.labels.astype(np.int64)
        before = np.where(clock == 0, ENTERING, np.roll(labels, 1))
        lost = traces.hit.astype(np.int64), (traces.timeout & ~traces.hit).astype(np.int64)
        columns = sample.crossings.policy[crossing], traces.code, labels, before, *lost
        rows, group = distinct(*columns)
        return cls._make([*(column[rows] for column in columns), np.bincount(group)])


class LabelCounts(NamedTuple):
    """One row for each leg, step of the crossing, label state and what followed."""

    leg: np.ndarray
    clock: np.ndarray
    state: np.ndarray
    to: np.ndarray
    """A label state, or -1 - `End`."""
    times: np.ndarray

    @classmethod
    def of(cls, sample: Rollouts, leg: np.ndarray, end: np.ndarray) -> "LabelCounts":
        """From a sample with traces, whose crossings took `leg` [crossing] and had the `End` `end` [crossing]."""
        assert sample.traces is not None
        crossing, clock = spread(sample.crossings.traced)
        first, state = offsets(sample.crossings.traced), sample.traces.labels.astype(np.int64)
        for bit in range(MAX_LABELS):
            held = offsets(state >> bit & 1)
            state |= (held[1:] > held[first[crossing]]).astype(np.int64) << MAX_LABELS + bit
        to = np.roll(state, -1)
        to[first[1:] - 1] = -1 - end
        entering = leg, np.full(len(leg), ENTERING), np.zeros_like(leg), state[first[:-1]]
        columns = [np.append(*parts) for parts in zip((leg[crossing], clock, state, to), entering, strict=True)]
        rows, group = distinct(*columns)
        return cls._make([*(column[rows] for column in columns), np.bincount(group)])

    def only(self, labels: int) -> "LabelCounts":
        """The counts of the labels in this bit mask alone."""
        mask = labels | labels << MAX_LABELS
        return self._replace(state=self.state & mask, to=np.where(self.to < 0, self.to, self.to & mask))

    def chances(self, leg: int, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A leg's S label states, the chance of beginning in each, and [steps, S, S + End]: of what follows a step.

        A step that was seldom seen leans on the leg's other steps. A leg that was never sampled takes all legs' counts.
        """
        rows = self.leg == leg if (self.leg == leg).any() else np.ones(len(self.leg), np.bool_)
        clock, state, to, times = (column[rows] for column in self[1:])
        states = np.unique(to[to >= 0])
        size, stepping = len(states), clock != ENTERING
        column = np.where(to < 0, size - 1 - to, np.searchsorted(states, to))
        entry = np.bincount(column[~stepping], times[~stepping], size)
        counts = np.zeros((steps + 1, size, size + len(End)))
        cells = clock[stepping].clip(max=steps), np.searchsorted(states, state[stepping]), column[stepping]
        np.add.at(counts, cells, times[stepping])
        usual = counts.sum(0) + 1e-6 * (np.eye(size, size + len(End)) + (np.arange(size + len(End)) >= size))
        counts = counts[:steps] + usual / usual.sum(1, keepdims=True)
        return states, entry / entry.sum(), counts / counts.sum(2, keepdims=True)
