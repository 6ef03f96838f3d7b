"""The learner for few states: it counts transitions, and solves the counted MDP by value iteration.

This is certainty equivalence (Azar et al., 2013) over the finite horizon that the time-outs reveal. A network can only
approach such a table, and where moves slip the best action often leads the next by less than a network's error.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from latent.inputs import flatten
from latent.networks import mask
from latent.protocol import Batch, Inputs, Task
from rooms.protocol import CLOCK

_MAX_HORIZON = 1000
"""With more steps left than this, the policy acts as if it had this many."""
_MAX_ROWS, _MAX_VALUES = 256, 2**20
"""The table has a row of Q-values for each time left, or for each span of times where it would be larger than this."""
_FEATURES = 32
_DISCOUNT = 1 - 1e-5
"""Of two equally safe ways, the quicker wins."""
_HOPE = 1e-4
"""The weight of the values with ample time, which keep a policy on its way when too little is left."""
_PESSIMISM = 0.02
"""A pseudo-count of failures, so that the deployed policy prefers the actions that it knows well."""
_EXPLORING_DISCOUNT, _SWEEPS, _SWEEP_EVERY = 0.99, 8, 4
_GROWTH = 1.05
"""The MDP is solved again whenever the counts have grown by this factor."""


class QTable(nn.Module):
    """Maps inputs to features, which are a fixed embedding of the state, and to Q-values for the time that is left."""

    places: Tensor
    embedding: Tensor
    values: Tensor
    """[row, state, action]: row 0 is for the least time left."""
    horizon: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.space, self.states = task.space, math.prod(task.choices)
        radices = np.cumprod([1, *task.choices[:-1]])
        places = np.concatenate([radix * np.arange(size) for radix, size in zip(radices, task.choices, strict=True)])
        self.register_buffer("places", torch.from_numpy(places).float(), persistent=False)
        self.register_buffer("embedding", torch.randn(len(places), _FEATURES))
        rows = max(min(_MAX_VALUES // (self.states * task.actions), _MAX_ROWS), 1)
        self.register_buffer("values", torch.zeros(rows, self.states, task.actions))
        self.register_buffer("horizon", torch.tensor(10**9))

    def state(self, bits: Tensor) -> Tensor:
        """The states' numbers [n], from their one-hot `bits` [n, size]."""
        return (bits @ self.places).long().clamp(max=self.states - 1)

    def row(self, clock: Tensor) -> Tensor:
        """The rows [n] for `clock` [n] steps taken. Past the horizon, as under a longer limit, the clock wraps."""
        span = self.horizon.clamp(max=_MAX_HORIZON)
        left = torch.minimum(self.horizon - clock.long() % self.horizon, span)
        return (left * len(self.values) - 1) // span

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        bits = flatten(inputs, self.space)
        scores = self.values.flatten(0, 1)[self.row(inputs[CLOCK]) * self.states + self.state(bits)]
        return bits @ self.embedding, mask(scores, inputs)


class ValueIteration:
    """A `Counting` learner. A *pair* is a state and an action, numbered as state * actions + action."""

    def __init__(self, task: Task) -> None:
        self.actor = QTable(task).to(task.settings.training.device)
        self.actions, self.life_cost = task.actions, task.settings.training.life_cost
        self.visits, self.rewards = np.zeros((2, self.actor.states * task.actions))
        self.edges: dict[tuple[int, int], int] = {}
        """The number of each pair and successor seen, which indexes `pairs`, `successors` and `counts`."""
        self.pairs, self.successors, self.counts = np.zeros((3, 0), np.int64)
        self.optimistic = np.ones((self.actor.states, task.actions))
        self.horizon, self.rounds, self.solved_at = 0, 0, 0.0

    def explore(self, inputs: Inputs, progress: float) -> Tensor:
        """Q-values [n, actions] with noise that shrinks as an action is tried. Every other slot is optimistic."""
        actor, slots = self.actor, np.arange(len(inputs[CLOCK]))
        state = actor.state(flatten(inputs, actor.space))
        planned, states = actor.values[actor.row(inputs[CLOCK]), state].cpu().numpy(), state.cpu().numpy()
        exploiting = (slots % 2 == 1) & (planned.max(1) > 1e-2 - self.life_cost)
        scores = np.where(exploiting[:, None], planned, self.optimistic[states])
        scale = np.abs(scores.max(1) + self.life_cost) * (slots // 2 % 4 + 1) / 4
        noise = torch.randn(scores.shape).numpy() / np.sqrt(1 + self.visits.reshape(-1, self.actions)[states])
        return torch.from_numpy(scores + scale[:, None] * noise).to(state.device)

    def count(self, batch: Batch, timeouts: Tensor) -> None:
        clock = batch.inputs[CLOCK].cpu().numpy()
        self.horizon = max(self.horizon, int((clock + 1)[timeouts.cpu().numpy()].max(initial=0)))
        # A time-out hides where the step led. Counting the other outcomes of last steps would overrate those.
        known = ~timeouts.cpu().numpy() & (clock + 1 != self.horizon)
        states, later = (self.actor.state(flatten(each, self.actor.space)) for each in (batch.inputs, batch.later))
        pairs = (states * self.actions + batch.actions).cpu().numpy()
        np.add.at(self.visits, pairs[known], 1)
        np.add.at(self.rewards, pairs[known], batch.returns.cpu().numpy()[known])
        goes_on = known & (batch.discounts.cpu().numpy() > 0)
        self._add_edges(pairs[goes_on], later.cpu().numpy()[goes_on])

        self.rounds += 1
        if self.rounds % _SWEEP_EVERY == 0:
            self._sweep_optimistic()
            if self.visits.sum() > _GROWTH * self.solved_at:
                self.solve()

    def _add_edges(self, pairs: np.ndarray, successors: np.ndarray) -> None:
        edges = zip(pairs.tolist(), successors.tolist(), strict=True)
        numbers = np.array([self.edges.setdefault(edge, len(self.edges)) for edge in edges], np.int64)
        if new := len(self.edges) - len(self.counts):
            parts = self.pairs, self.successors, self.counts
            self.pairs, self.successors, self.counts = (np.append(part, np.zeros(new, np.int64)) for part in parts)
            self.pairs[numbers], self.successors[numbers] = pairs, successors
        np.add.at(self.counts, numbers, 1)

    def _backup(self, values: np.ndarray, prior: np.ndarray | float, prior_value: float) -> np.ndarray:
        """Q [state, action] from the successors' `values` [state], with `prior` pseudo-counts worth `prior_value`."""
        onward = np.bincount(self.pairs, self.counts * values[self.successors], len(self.visits))
        return ((self.rewards + onward + prior * prior_value) / (self.visits + prior)).reshape(-1, self.actions)

    def _sweep_optimistic(self) -> None:
        """A few sweeps toward the values under which an action that was seldom tried may lead straight to the exit."""
        prior = 1 / (1 + self.visits)
        for _ in range(_SWEEPS):
            self.optimistic = self._backup(_EXPLORING_DISCOUNT * self.optimistic.max(1), prior, 1.0)

    def solve(self) -> None:
        """Fill the table by backward induction from the time-out."""
        self.solved_at = self.visits.sum()
        if self.horizon:
            self.actor.horizon.fill_(self.horizon)
        span, table = min(int(self.actor.horizon), _MAX_HORIZON), np.zeros(self.actor.values.shape, np.float32)
        values = np.full(self.actor.states, -self.life_cost)
        for left in range(1, span + 1):
            scores = self._backup(_DISCOUNT * values, _PESSIMISM, -self.life_cost)
            table[(left * len(table) - 1) // span], values = scores, scores.max(1)
        self.actor.values.copy_(torch.from_numpy(table + _HOPE * table[-1]))
