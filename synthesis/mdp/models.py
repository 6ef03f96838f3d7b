"""Markov chains and MDPs with a reachability objective, as sparse matrices. To win is to reach the target."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

ROUNDING = 1e-9
"""How far above 1 a row may sum."""


@dataclass(frozen=True, eq=False)
class MarkovModel:
    """A substochastic model: `win` [choice] enters the target, and what a row then lacks of 1 enters a sink."""

    matrix: sparse.csr_array
    """[choice, state]"""
    win: np.ndarray
    first: np.ndarray | None = None
    """The choices of state s are `first[s]` to `first[s + 1] - 1`. None in a chain, where a state has one."""

    @classmethod
    def of(
        cls, choices: np.ndarray, states: np.ndarray, chances: np.ndarray, size: int, first: np.ndarray | None = None
    ) -> "MarkovModel":
        """From a list of transitions among `size` states, in which state -1 wins. Repeats add up."""
        rows, on = size if first is None else int(first[-1]), states >= 0
        matrix = sparse.csr_array((chances[on], (choices[on], states[on])), shape=(rows, size))
        return cls(matrix, np.bincount(choices[~on], chances[~on], rows).astype(np.float64), first)

    @property
    def size(self) -> int:
        return self.matrix.shape[1]

    def discounted(self, discount: float) -> "MarkovModel":
        return MarkovModel(self.matrix * discount, self.win * discount, self.first)

    def q_values(self, values: np.ndarray) -> np.ndarray:
        """[choice]: the probability of winning after each choice, given the states' `values` [state]."""
        return self.matrix @ values + self.win

    def best(self, q_values: np.ndarray, tie: float = 0.0) -> np.ndarray:
        """[state]: the greedy choice, which is the first whose Q-value is within the share `tie` of the greatest."""
        assert self.first is not None
        firsts = self.first[:-1]
        good = q_values >= np.repeat(np.maximum.reduceat(q_values, firsts) * (1 - tie), np.diff(self.first))
        return np.minimum.reduceat(np.where(good, np.arange(len(q_values)), len(q_values)), firsts)

    def check(self) -> None:
        """Storm takes rows that are no distributions in silence, and a bad index crashes the process."""
        self.matrix.check_format(full_check=True)
        first = np.arange(self.size + 1) if self.first is None else self.first
        if len(first) != self.size + 1 or first[0] or not first[-1] == self.matrix.shape[0] == len(self.win):
            raise ValueError("the model's choices do not match its states")
        if (np.diff(first) < 1).any():
            raise ValueError("a state has no choice")
        if not ((self.matrix.data >= 0).all() and (self.win >= 0).all()):
            raise ValueError("a probability is negative or not a number")
        if (self.matrix.sum(axis=1) + self.win > 1 + ROUNDING).any():
            raise ValueError("a choice's probabilities add up to more than 1")

    def closed(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The stochastic matrix with two more states, the lost one and then the won one, and its `first`."""
        self.check()
        size, rest = self.size, 1 - self.matrix.sum(axis=1) - self.win
        # Rounding must not open a way out of a cycle that has none.
        ends = sparse.csr_array(np.column_stack([np.where(rest > 1e-14, rest, 0), self.win]))
        matrix = sparse.vstack(
            [sparse.hstack([self.matrix, ends]), sparse.eye_array(2, size + 2, k=size)], format="csr"
        )
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        first = np.arange(size + 1) if self.first is None else self.first
        return matrix, np.append(first, first[-1] + [1, 2])


@dataclass(frozen=True, eq=False)
class LabelledModel:
    """A stochastic model with labels on its states, as a model checker takes it."""

    matrix: sparse.csr_array
    """[choice, state]"""
    first: np.ndarray | None
    """As in `MarkovModel`."""
    initial: np.ndarray
    """[state]: the chance of beginning there."""
    labels: Mapping[str, np.ndarray]
    """bool [state], by name."""
    steps: np.ndarray | None = None
    """bool [state]: whether leaving it takes a step of the simulator. This is the reward "steps"."""

    @classmethod
    def of(cls, model: MarkovModel) -> "LabelledModel":
        """`model.closed()` from state 0, in which the won state is "goal" and the lost one "fail"."""
        (matrix, first), states = model.closed(), np.arange(model.size + 2)
        labels = {"goal": states == model.size + 1, "fail": states == model.size}
        return cls(matrix, None if model.first is None else first, (states == 0) * 1.0, labels)

    def check(self) -> None:
        MarkovModel(self.matrix, np.zeros(self.matrix.shape[0]), self.first).check()

    def rooted(self) -> "LabelledModel":
        """The chain from one new initial state, 0, whose step is the mean of the initial states' steps.

        It has the labels that they all have. The other states are sorted by their labels, to keep those short to write.
        """
        assert self.first is None and self.steps is not None
        order, begins = np.lexsort(list(self.labels.values())), self.initial > 0
        rows = sparse.vstack([sparse.csr_array(self.initial[None]) @ self.matrix, self.matrix[order]], format="csr")
        matrix = sparse.hstack([sparse.csr_array((len(order) + 1, 1)), rows[:, order]], format="csr")
        labels = {name: np.append(held[begins].all(), held[order]) for name, held in self.labels.items()}
        steps = np.append(self.steps[begins].any(), self.steps[order])
        return LabelledModel(matrix, None, np.eye(1, len(steps))[0], labels, steps)
