"""One crossing as a Markov chain over steps, from the model that the plan was made in.

A state is the steps taken so far, with a label state where the user's labels are asked about. The chances of the
outcomes are the planner's, so a question about success gets the predicted figure. The crossing model spreads them over
time.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import softmax

from latent.crossings.forecast import End
from latent.crossings.model import CrossingModel
from latent.threads import one_thread
from rooms.protocol import MAX_LABELS, NONE, World
from synthesis.simulation.estimates import CLASS_BITS, Estimates, class_of
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import distinct, select
from synthesis.verification.forecasts import ways_of
from synthesis.verification.labels import LabelCounts

_MOST_TILT = 50.0
_SCALINGS, _SCALED = 200, 1e-9


class Outcomes(NamedTuple):
    """The ways in which a crossing can end, of which there are n."""

    end: np.ndarray
    exit: np.ndarray
    after: np.ndarray
    """The context of the next crossing."""
    chances: np.ndarray
    """[n, steps]: entry i is the chance of ending so after i + 1 steps. They add up to 1."""


class CrossingChain(NamedTuple):
    """Its states are numbered from 0. All arrays but `outcomes` are over them."""

    outcomes: Outcomes
    entry: np.ndarray
    clock: np.ndarray
    labels: np.ndarray
    """The bit mask of the user's labels that hold."""
    inner: sparse.coo_array
    ends: sparse.coo_array
    """[state, outcome]"""


@dataclass(frozen=True, eq=False)
class StepModel:
    """`estimates` are the planner's, and `model` is of this map. `world` is needed if the model reads descriptions."""

    legs: Legs
    estimates: Estimates
    model: CrossingModel
    world: World | None
    discount: float
    timed: bool
    """Whether the estimates have a row for each duration, as they do under a deadline."""
    labels: LabelCounts | None = None

    def outcomes(self, leg: np.ndarray, context: np.ndarray) -> list[Outcomes]:
        """Of each leg [n] in its context [n]."""
        ways = ways_of(self.world, self.legs, leg, context >> CLASS_BITS)
        with one_thread():
            forecast, lasting = self.model.predict(ways), [self.model.lasting(ways, end) for end in End]
        estimates = select(self.estimates, np.isin(self.estimates.leg, leg))
        found = []
        for case, (number, before) in enumerate(zip(leg, context, strict=True)):
            rows = select(estimates, estimates.leg == number)
            # Where the planner reads no class, its context stands for all of them.
            read = class_of(rows.before).any()
            classes = np.eye(self.model.classes)[class_of(before)] if read else forecast.first[case]
            weights = classes[:, None] * forecast.endings[case] + 1e-300
            durations = [
                np.append(np.zeros(one.least[case, 0] - 1), weights[:, end] @ one.at(case).chances())
                for end, one in zip(End, lasting, strict=True)
            ]
            found.append(self._timed(select(rows, rows.before == before), self.legs.target[number], durations))
        return found

    def _timed(self, rows: Estimates, target: int, durations: list[np.ndarray]) -> Outcomes:
        """`durations` has for each `End` the model's chance of ending so after each number of steps."""
        kept, outcome = distinct(rows.exit, rows.after)
        chances = np.zeros((len(kept) + 2, max(*map(len, durations), rows.steps.max(initial=0))))
        np.add.at(chances, (outcome, rows.steps - 1), rows.chance)
        if not self.timed and (arrives := rows.exit == target).any() and (total := rows.chance[arrives].sum()):
            spread = _tilted(durations[End.TARGET], self.discount, rows.value[arrives].sum() / total)
            arriving = np.flatnonzero(rows.exit[kept] == target)
            chances[arriving] = np.outer(chances[arriving].sum(1), np.pad(spread, (0, chances.shape[1] - len(spread))))
        lost = max(1 - chances.sum(), 0) / (durations[End.HIT].sum() + durations[End.TIMEOUT].sum())
        for row, end in ((-2, End.HIT), (-1, End.TIMEOUT)):
            chances[row, : len(durations[end])] = lost * durations[end]
        ends = np.append(np.where(rows.exit[kept] == target, End.TARGET, End.ASTRAY), [End.HIT, End.TIMEOUT])
        chances = chances[:, : np.flatnonzero(chances.any(0))[-1] + 1] / chances.sum()
        return Outcomes(ends, np.append(rows.exit[kept], [NONE] * 2), np.append(rows.after[kept], [0, 0]), chances)

    def chain(self, leg: int, outcomes: Outcomes) -> CrossingChain:
        steps = outcomes.chances.shape[1]
        by_end = np.eye(len(End))[outcomes.end].T @ outcomes.chances
        left = np.cumsum(by_end.sum(0)[::-1])[::-1]
        # [step, going on and then each End], given that the crossing has lasted until that step
        hazards = np.vstack([np.append(left[1:], 0), by_end]).T / left[:, None]
        states, entry, chances = np.zeros(1, np.int64), np.ones(1), hazards[:, None]
        if self.labels is not None:
            states, entry, chances = self.labels.chances(leg, steps)
            chances = _with_hazards(entry, chances, hazards)
        size, clock = len(states), np.repeat(np.arange(steps), len(states))
        step, source, to = np.nonzero(chances[:, :, :size])
        cells = step * size + source, (step + 1) * size + to
        inner = sparse.coo_array((chances[step, source, to], cells), shape=(len(clock), len(clock)))
        shares = outcomes.chances / by_end[outcomes.end].clip(1e-300)
        ends = sparse.coo_array((chances[:, :, size + outcomes.end] * shares.T[:, None]).reshape(len(clock), -1))
        labels = np.tile(states % 2**MAX_LABELS, steps)
        return CrossingChain(outcomes, np.pad(entry, (0, len(clock) - size)), clock, labels, inner, ends)


def _tilted(chances: np.ndarray, discount: float, value: float) -> np.ndarray:
    """The distribution proportional to `chances` times a power of the steps, whose mean discount is `value`.

    The planner's value has been refined by samples, which the network has not seen.
    """
    steps, possible = np.arange(1, len(chances) + 1), np.cumsum(chances) > 0
    logs = np.where(possible, np.log((chances / chances.sum()).clip(1e-12)), -np.inf)

    def tilted(power: float) -> np.ndarray:
        return softmax(logs + power * np.log(steps))

    def excess(power: float) -> float:
        return float(tilted(power) @ discount**steps - value)

    if excess(-_MOST_TILT) <= 0 or excess(_MOST_TILT) >= 0:
        return tilted(min((-_MOST_TILT, _MOST_TILT), key=lambda power: abs(excess(power))))
    return tilted(brentq(excess, -_MOST_TILT, _MOST_TILT))


def _with_hazards(entry: np.ndarray, chances: np.ndarray, hazards: np.ndarray) -> np.ndarray:
    """`chances` [step, S, S + End], scaled as little as can be (Sinkhorn) so that crossings end by `hazards`."""
    size, here, scaled = len(entry), entry, np.empty_like(chances)
    kind = np.append(np.zeros(size, np.int64), 1 + np.arange(len(End)))
    for step, (rows, wanted) in enumerate(zip(chances, hazards, strict=True)):
        for _ in range(_SCALINGS):
            rows = rows * (wanted / np.bincount(kind, here @ rows).clip(1e-300))[kind]
            rows /= rows.sum(1, keepdims=True)
            if np.abs(np.bincount(kind, here @ rows) - wanted).max() < _SCALED:
                break
        scaled[step], here = rows, here @ rows[:, :size]
        here = here / max(here.sum(), 1e-300)
    return scaled
