"""The paper's PAC bounds on the gap between latent and true values. docs/guarantees.md proves them."""

from typing import NamedTuple

import numpy as np

from synthesis.intervals import lower_bound, mean_upper_bound
from synthesis.results import Pac
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Ending, Rollouts, spread
from synthesis.verification.chains import Chains


class Stationary(NamedTuple):
    """Independent steps from the stationary distribution of a process that starts again after each segment."""

    group: np.ndarray
    loss: np.ndarray
    opening: np.ndarray
    """Whether the step is the first of its segment."""


class RoomBounds(NamedTuple):
    """One entry for each group. Its three bounds hold together."""

    samples: np.ndarray
    loss: np.ndarray
    average_gap: np.ndarray
    start_gap: np.ndarray


def stationary_steps(
    group: np.ndarray,
    first: np.ndarray,
    length: np.ndarray,
    losses: np.ndarray,
    horizons: np.ndarray,
    random: np.random.Generator,
) -> Stationary:
    """From independent segments, whose steps' losses are `losses[first : first + length]`.

    Consecutive steps are not independent, and one step from every segment would under-sample long ones. So each segment
    draws a time below its group's horizon, and gives its step at that time if it lasted so long. A segment that
    outlasts the horizon counts as lost there, against every model: that step's loss is 1.
    """
    horizon = horizons[group]
    time = random.integers(horizon)
    lasted = time < length
    cut = (time == horizon - 1) & (length > horizon)
    return Stationary(group[lasted], np.where(cut[lasted], 1, losses[(first + time)[lasted]]), time[lasted] == 0)


def room_bounds(steps: Stationary, groups: int, discount: float, delta: float) -> RoomBounds:
    """For each of `groups` groups, bounds on the transition loss and value gaps that fail with probability `delta`."""
    samples = np.bincount(steps.group, minlength=groups)
    loss = mean_upper_bound(np.bincount(steps.group, steps.loss, groups) / np.maximum(samples, 1), samples, delta / 2)
    reset = lower_bound(np.bincount(steps.group, steps.opening, groups), samples, delta / 2)
    # The paper has loss / (reset * (1 - discount)) from the start, which is never less.
    start_gap = discount * loss / np.maximum(reset, 1e-9)
    return RoomBounds(samples, loss, discount * loss / (1 - discount), start_gap)


def lifted_bound(legs: Legs, chains: Chains, held_out: Rollouts, discount: float, confidence: float) -> Pac:
    """From episodes of the deployed controller that the chains were not fitted to."""
    crossings, episodes = held_out.crossings, len(held_out.episodes.start)
    assert held_out.traces is not None
    entering, stepping = (1 - chance for chance in chains.likelihoods(legs, crossings, held_out.traces))
    crossing, step = spread(crossings.traced)
    weighted = stepping * discount ** (crossings.began[crossing] + step + 1)
    totals = np.bincount(crossing, weighted, len(entering)) + entering * discount**crossings.began
    summed = np.bincount(crossings.episode, totals, episodes)
    # An episode that was cut short, or not traced in full, might have lost more.
    capped = np.where(held_out.episodes.ending == Ending.CUT, 1, np.minimum(summed, 1))
    capped[crossings.episode[held_out.shortened]] = 1
    gap = float(mean_upper_bound(capped.mean(), episodes, 1 - confidence))
    return Pac(
        transition_loss=float(stepping.sum() / max(len(stepping), 1)),
        entrance_loss=float(entering.sum() / max(len(entering), 1)),
        summed_loss=float(summed.mean()),
        value_gap=gap,
        vacuous=gap >= 1,
        episodes=episodes,
        confidence=confidence,
    )
