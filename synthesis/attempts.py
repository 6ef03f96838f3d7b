"""Latent traces cut into attempts, each of which runs until a label: the target, a lost life or another exit."""

from typing import NamedTuple

import numpy as np

from latent.protocol import Label
from rooms.protocol import NONE
from synthesis.crossings import Sample, distinct, grouped, offsets, spread
from synthesis.legs import Legs


class Steps(NamedTuple):
    """One entry for each step of a sample, in the order of its traces."""

    crossing: np.ndarray
    code: np.ndarray
    action: np.ndarray
    label: np.ndarray
    """The `Label` that the step ended in, or `NONE` where the next entry follows from it."""
    outcome: np.ndarray
    """The label that its attempt ends in."""
    left: np.ndarray
    """The steps until then, this one included."""
    stuck: np.ndarray
    """Whether its attempt ends by the step limit."""

    @classmethod
    def of(cls, sample: Sample) -> "Steps":
        crossings, traces = sample.crossings, sample.traces
        assert traces is not None
        label = np.full(len(traces.code), NONE, np.int8)
        label[offsets(crossings.traced)[1:] - 1] = np.where(crossings.exit == crossings.target, Label.GOAL, Label.RESET)
        label[traces.hit | traces.timeout] = Label.BAD
        ends = np.flatnonzero(label != NONE)
        end = np.repeat(ends, np.diff(ends, prepend=-1))
        left = end - np.arange(len(end)) + 1
        return cls(
            spread(crossings.traced)[0], traces.code, traces.action, label, label[end], left, traces.timeout[end]
        )

    def values(self, discount: float) -> np.ndarray:
        """What each step's attempt came to from there on."""
        return np.where(self.outcome == Label.GOAL, discount**self.left, 0)


class Traced(NamedTuple):
    """A sample with traces, ready for models to be fitted to it or judged on it."""

    sample: Sample
    steps: Steps
    leg: np.ndarray
    """For each crossing, as is `first`."""
    first: np.ndarray
    """Where its steps begin."""

    @classmethod
    def of(cls, legs: Legs, sample: Sample) -> "Traced":
        return cls(sample, Steps.of(sample), legs.taken(sample.crossings), offsets(sample.crossings.traced)[:-1])

    def independent(self, groups: np.ndarray) -> np.ndarray:
        """Each episode's first crossing in each group. Later ones depend on it."""
        episode = self.sample.crossings.episode
        return np.unique(distinct(episode, groups)[1], return_index=True)[1]

    def steps_by_policy(self, legs: Legs) -> list[np.ndarray]:
        return grouped(self.sample.crossings.policy[self.steps.crossing], len(legs.policies))


def commonest_loop(codes: np.ndarray, following: np.ndarray) -> tuple[int, ...]:
    """The cycle that the likeliest transitions lead into from the commonest code, given steps from code to code."""
    path: list[int] = []
    successors = codes
    while len(successors):
        values, counts = np.unique(successors, return_counts=True)
        code = int(values[counts.argmax()])
        if code in path:
            return tuple(path[path.index(code) :])
        path.append(code)
        successors = following[codes == code]
    return ()
