"""A leg or a whole plan as a labelled Markov chain in which one transition is one step of the simulator."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from scipy import sparse

from latent.crossings.forecast import End
from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import NONE
from synthesis.logic.goals import ACCEPTED, VIOLATED
from synthesis.mdp.models import LabelledModel
from synthesis.plan import Plan
from synthesis.queries.crossings import CrossingChain, StepModel
from synthesis.simulation.estimates import class_of
from synthesis.simulation.records import select

MAX_STATES = 5_000_000
TICKS = 64
"""Under a deadline, the most values of the clock that the plan reads. Steps themselves are never rounded."""


class Verdict(IntEnum):
    """The absorbing states, which are the first of every chain here."""

    GOAL = 0
    BAD = 1
    TIMEOUT = 2
    OTHER = 3
    """A leg left by another exit; or a plan's goal was violated, or it had no way on."""


VERDICT_LABELS = {
    "goal": [Verdict.GOAL],
    "bad": [Verdict.BAD],
    "timeout": [Verdict.TIMEOUT],
    "fail": [Verdict.BAD, Verdict.TIMEOUT, Verdict.OTHER],
    "done": list(Verdict),
}
OF_END = np.array([Verdict.GOAL, Verdict.OTHER, Verdict.BAD, Verdict.TIMEOUT])
"""[End]: the verdict on a leg."""


def labelled(matrix: sparse.csr_array, initial: np.ndarray, masks: np.ndarray, names: Sequence[str]) -> LabelledModel:
    """The chain whose first rows, still empty, are the verdicts. Bit i of `masks` [state] is the label `names[i]`."""
    ended = np.arange(len(masks)) < len(Verdict)
    labels = {name: np.isin(np.arange(len(masks)), states) for name, states in VERDICT_LABELS.items()}
    labels |= {name: masks >> bit & 1 > 0 for bit, name in enumerate(names)}
    return LabelledModel(sparse.csr_array(matrix + sparse.diags_array(ended * 1.0)), None, initial, labels, ~ended)


def leg_chain(
    model: StepModel, leg: int, contexts: np.ndarray, weights: np.ndarray, names: Sequence[str]
) -> LabelledModel:
    """A crossing of `leg` that begins in each of `contexts` [n] with the chance `weights` [n]. "goal" is its target."""
    chains = [model.chain(leg, outcomes) for outcomes in model.outcomes(np.full(len(contexts), leg), contexts)]
    ends = sparse.vstack(
        [chain.ends @ sparse.csr_array(np.eye(len(Verdict))[OF_END[chain.outcomes.end]]) for chain in chains]
    )
    inner, nothing = sparse.block_diag([chain.inner for chain in chains]), np.zeros(len(Verdict), np.int64)
    matrix = sparse.block_array([[sparse.csr_array((len(Verdict),) * 2), None], [ends, inner]], format="csr")
    initial = np.concatenate([nothing, *(weight * chain.entry for weight, chain in zip(weights, chains, strict=True))])
    return labelled(matrix, initial, np.concatenate([nothing, *(chain.labels for chain in chains)]), names)


class _Unrolling:
    """A breadth-first search over *arrivals*: an exit just passed, the goal's state, the context and the time.

    An arrival is no state, but a distribution over states: its forced steps, and then its crossing or its verdict.
    """

    def __init__(self, model: StepModel, plan: Plan) -> None:
        self.model, self.plan, self.deadline = model, plan, plan.goal.deadline
        self.tick = math.ceil((self.deadline or 1) / TICKS)
        contexts = int(model.estimates.after.max(initial=0)) + 1
        self.shape = len(plan.graph.exits), len(plan.goal.states), contexts, (self.deadline or 0) + 2
        self.chains: dict[tuple[int, int], CrossingChain] = {}
        self.size, self.masks = len(Verdict), [np.zeros(len(Verdict), np.int64)]
        # Transitions as (from, to, chance): from state to state, from state to arrival, and from arrival to state.
        self.inner, self.leaving, self.entering = ([(*np.zeros((2, 0), np.int64), np.zeros(0))] for _ in range(3))

    def arrivals(
        self, state: np.ndarray | int, exit: np.ndarray, context: np.ndarray, elapsed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[2, n]: the keys of the arrivals at the ticks before and after each time, and their chances."""
        state, elapsed = self.plan.goal.after(state, exit), elapsed + self.model.legs.delays[exit]
        times, up = np.zeros((2, len(exit)), np.int64), np.zeros(len(exit))
        if self.deadline is not None:
            late, over = elapsed + (state != ACCEPTED) > self.deadline, state <= VIOLATED
            rounded = (elapsed // self.tick + np.arange(2)[:, None]) * self.tick
            times = np.where(late, self.deadline + 1, np.where(over, 0, rounded.clip(max=self.deadline)))
            up = np.where(late | over, 0, elapsed % self.tick / self.tick)
        return np.ravel_multi_index((exit, state, context, times), self.shape), np.array([1 - up, up])

    def expand(self, keys: np.ndarray) -> np.ndarray:
        """Add the states of these arrivals, and return the keys of those that they lead to."""
        legs, earlier = self.model.legs, len(self.leaving)
        exit, state, context, time = np.unravel_index(keys, self.shape)
        leg = legs.index(exit, *self.plan.choose(exit, state, time, class_of(context)))
        late = time > (self.deadline or 0)
        over = [state == VIOLATED, late, state == ACCEPTED, leg < 0]
        verdict = np.select(over, [Verdict.OTHER, Verdict.TIMEOUT, Verdict.GOAL, Verdict.OTHER], NONE)
        cases = list(zip(leg.tolist(), context.tolist(), strict=True))
        if new := sorted({case for case, one in zip(cases, verdict, strict=True) if one == NONE} - self.chains.keys()):
            for case, outcomes in zip(new, self.model.outcomes(*np.array(new).T), strict=True):
                self.chains[case] = self.model.chain(case[0], outcomes)
        for row, key in enumerate(keys):
            if verdict[row] == NONE:
                states, chances = self.cross(self.chains[cases[row]], state[row], time[row])
            else:
                states, chances = verdict[row : row + 1], np.ones(1)
            for _ in range(legs.delays[exit[row]]):
                waiting = self.add(np.zeros(1, np.int64))
                self.inner.append((np.full(len(states), waiting), states, chances))
                states, chances = np.array([waiting]), np.ones(1)
            self.entering.append((np.full(len(states), key), states, chances))
        return np.concatenate([keys[:0], *(to for _, to, _ in self.leaving[earlier:])])

    def cross(self, chain: CrossingChain, state: int, time: int) -> tuple[np.ndarray, np.ndarray]:
        """Add a crossing's states, and return those in which it begins, with their chances."""
        first, inner, ends, outcomes = self.add(chain.labels), chain.inner, chain.ends, chain.outcomes
        lost = outcomes.end[ends.col] >= End.HIT
        self.inner.append((inner.row + first, inner.col + first, inner.data))
        self.inner.append((ends.row[lost] + first, OF_END[outcomes.end[ends.col[lost]]], ends.data[lost]))
        row, column = ends.row[~lost], ends.col[~lost]
        keys, shares = self.arrivals(state, outcomes.exit[column], outcomes.after[column], time + chain.clock[row] + 1)
        used = shares > 0
        self.leaving.append((np.tile(row + first, (2, 1))[used], keys[used], (shares * ends.data[~lost])[used]))
        return np.flatnonzero(chain.entry) + first, chain.entry[chain.entry > 0]

    def add(self, masks: np.ndarray) -> int:
        """Make a state for each of `masks`, and return the first one's number."""
        self.masks.append(masks)
        self.size += len(masks)
        if self.size > MAX_STATES:
            cause = f"step by step, this plan's chain has over {MAX_STATES:,} states"
            raise InputError(f"{cause}; ask about one leg, with --entrance and --exit")
        return self.size - len(masks)


def plan_chain(model: StepModel, plan: Plan, names: Sequence[str]) -> LabelledModel:
    """An episode of the plan, forced steps included. "goal" is success, and missing the deadline is a "timeout"."""
    unrolling, exits = _Unrolling(model, plan), plan.graph.exits
    read = select(model.estimates, model.estimates.leg < 0)
    unread = np.setdiff1d(plan.graph.starts, read.exit)
    start, context = np.append(read.exit, unread), np.append(read.after, np.zeros_like(unread))
    drawn = np.array([exit.chance * (exit.room == OUTSIDE) for exit in exits])
    first, shares = unrolling.arrivals(plan.goal.initial, start, context, np.zeros_like(start))
    shares = shares * np.append(read.chance, np.ones(len(unread))) * drawn[start] / drawn.sum()
    keys = frontier = np.unique(first[shares > 0])
    while len(frontier := np.setdiff1d(unrolling.expand(frontier), keys)):
        keys = np.union1d(keys, frontier)

    size = unrolling.size
    inner, leaving, entering = (
        [np.concatenate(column) for column in zip(*parts, strict=True)]
        for parts in (unrolling.inner, unrolling.leaving, unrolling.entering)
    )
    enter = sparse.csr_array((entering[2], (np.searchsorted(keys, entering[0]), entering[1])), shape=(len(keys), size))
    leave = sparse.csr_array((leaving[2], (leaving[0], np.searchsorted(keys, leaving[1]))), shape=(size, len(keys)))
    matrix = sparse.csr_array((inner[2], (inner[0], inner[1])), shape=(size, size)) + leave @ enter
    initial = np.bincount(np.searchsorted(keys, first[shares > 0]), shares[shares > 0], len(keys)) @ enter
    return labelled(matrix, initial, np.concatenate(unrolling.masks), names)
