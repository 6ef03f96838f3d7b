"""Latent traces cut into segments. A segment runs until a label holds: the target, a lost life or another exit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latent.policies import Policies
from latent.protocol import Label, class_shift
from rooms.protocol import NONE
from synthesis.results import PredictionErrors
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Rollouts, distinct, grouped, locate, offsets, spread

_SHRINKAGES = (1, 4, 16, 64, 256, 1024, 4096)
"""Pseudo-counts of the overall mean in a code's mean. The best is chosen within the training sample."""


class LatentSteps(NamedTuple):
    """One entry for each step of a sample, in the order of its traces."""

    crossing: np.ndarray
    code: np.ndarray
    action: np.ndarray
    label: np.ndarray
    """The `Label` that the step ended in, or `NONE` where the next entry follows from it."""
    outcome: np.ndarray
    """The label that its segment ends in."""
    left: np.ndarray
    """The steps until then, this one included."""
    stuck: np.ndarray
    """Whether its segment ends by the step limit."""

    @classmethod
    def of(cls, sample: Rollouts) -> "LatentSteps":
        crossings, traces = sample.crossings, sample.traces
        assert traces is not None
        label = np.full(len(traces.code), NONE, np.int8)
        label[offsets(crossings.traced)[1:] - 1] = np.where(crossings.exit == crossings.target, Label.GOAL, Label.RESET)
        label[traces.hit | traces.timeout] = Label.BAD
        ends = np.flatnonzero(label != NONE)
        end = np.repeat(ends, np.diff(ends, prepend=-1))
        left = end - np.arange(len(end)) + 1
        crossing = spread(crossings.traced)[0]
        return cls(crossing, traces.code, traces.action, label, label[end], left, traces.timeout[end])

    def values(self, discount: float) -> np.ndarray:
        """[step]: the discounted return from each step to the end of its segment, where only the target pays 1."""
        return np.where(self.outcome == Label.GOAL, discount**self.left, 0)


class TracedRollouts(NamedTuple):
    """A sample with traces, ready for models to be fitted to it or judged on it."""

    sample: Rollouts
    steps: LatentSteps
    leg: np.ndarray
    """For each crossing, as is `first`."""
    first: np.ndarray
    """Where its steps begin."""

    @classmethod
    def of(cls, legs: Legs, sample: Rollouts) -> "TracedRollouts":
        return cls(sample, LatentSteps.of(sample), legs.taken(sample.crossings), offsets(sample.crossings.traced)[:-1])

    def independent(self, groups: np.ndarray) -> np.ndarray:
        """Each episode's first crossing in each group. Later ones depend on it."""
        episode = self.sample.crossings.episode
        return np.unique(distinct(episode, groups)[1], return_index=True)[1]

    def steps_by_policy(self, legs: Legs) -> list[np.ndarray]:
        return grouped(self.sample.crossings.policy[self.steps.crossing], len(legs.policies))


def without_classes(policies: Policies, sample: Rollouts) -> Rollouts:
    """The sample with no risk class in its traces' codes, as a class means something only at an entrance."""
    assert sample.traces is not None
    masks = np.array([2 ** class_shift(policies.members[name]) - 1 for name in sorted(policies.members)])
    codes = sample.traces.code & masks[np.repeat(sample.crossings.policy, sample.crossings.traced)]
    return replace(sample, traces=sample.traces._replace(code=codes.astype(np.int32)))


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


def prediction_errors(
    fitting: LatentSteps, held_out: LatentSteps, discount: float, random: np.random.Generator
) -> PredictionErrors:
    """How well a table of means, by code or by action, predicts the discounted outcome of held-out steps.

    The random code has the real codes' frequencies, randomly permuted.
    """
    known, truth = fitting.values(discount), held_out.values(discount)
    return PredictionErrors(
        bits=_error(fitting.code, known, held_out.code, truth),
        action=_error(fitting.action, known, held_out.action, truth),
        random_code=_error(random.permutation(fitting.code), known, random.permutation(held_out.code), truth),
        constant=float(np.mean((truth - known.mean()) ** 2)),
    )


def _error(keys: np.ndarray, known: np.ndarray, asked: np.ndarray, truth: np.ndarray) -> float:
    names = np.unique(keys)
    rows, size = np.searchsorted(names, keys), len(names) + 1

    def tables(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[shrinkage, key], where the last key stands for those never seen."""
        shrinkage = np.array(_SHRINKAGES)[:, None]
        sums = np.bincount(rows, values, size) + shrinkage * values.mean()
        return sums / (np.bincount(rows, minlength=size) + shrinkage)

    half = (len(rows) + 1) // 2
    errors = [np.sum((table[rows[half:]] - known[half:]) ** 2) for table in tables(rows[:half], known[:half])]
    return float(np.mean((tables(rows, known)[np.argmin(errors)][locate(names, asked)] - truth) ** 2))
