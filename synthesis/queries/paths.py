"""Sampled episodes as a chain of separate paths, so that Storm decides a property on each as it does on the model."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from synthesis.mdp.models import LabelledModel
from synthesis.queries.unrolling import OF_END, Verdict, labelled
from synthesis.simulation.records import Ending, Rollouts, offsets, spread
from synthesis.verification.forecasts import ends_of

_VERDICTS = {
    Ending.SUCCESS: Verdict.GOAL,
    Ending.HIT: Verdict.BAD,
    **dict.fromkeys((Ending.TIMEOUT, Ending.LATE, Ending.CUT), Verdict.TIMEOUT),
}
_OF_ENDING = np.array([_VERDICTS.get(ending, Verdict.OTHER) for ending in Ending])


def episode_paths(sample: Rollouts, names: Sequence[str]) -> tuple[LabelledModel, np.ndarray]:
    """The chain, and each episode's first state [episode]. The user's labels come from the traces, if there are any."""
    episodes, crossings = sample.episodes, sample.crossings
    first = offsets(episodes.elapsed)
    masks = np.zeros(first[-1], np.int64)
    if sample.traces is not None:
        crossing, step = spread(crossings.traced)
        masks[(first[crossings.episode] + crossings.began)[crossing] + step] = sample.traces.labels
    return _paths(episodes.elapsed, _OF_ENDING[episodes.ending], masks, names)


def crossing_paths(sample: Rollouts, chosen: np.ndarray, names: Sequence[str]) -> tuple[LabelledModel, np.ndarray]:
    """As `episode_paths`, for the crossings with the sorted numbers `chosen`."""
    crossings = sample.crossings
    masks = np.zeros(crossings.steps[chosen].sum(), np.int64)
    if sample.traces is not None:
        masks[:] = sample.traces.labels[np.isin(spread(crossings.traced)[0], chosen)]
    return _paths(crossings.steps[chosen], OF_END[ends_of(sample)[chosen]], masks, names)


def _paths(
    lengths: np.ndarray, verdicts: np.ndarray, masks: np.ndarray, names: Sequence[str]
) -> tuple[LabelledModel, np.ndarray]:
    (path, step), size = spread(lengths), len(Verdict) + len(masks)
    states = np.arange(len(Verdict), size)
    to = np.where(step + 1 < lengths[path], states + 1, verdicts[path])
    first = np.where(lengths > 0, offsets(lengths)[:-1] + len(Verdict), verdicts)
    matrix = sparse.csr_array((np.ones(len(states)), (states, to)), shape=(size, size))
    initial = np.bincount(first, minlength=size) / len(first)
    return labelled(matrix, initial, np.pad(masks, (len(Verdict), 0)), names), first
