"""Finding a rare exit with no shaping: random actions that are held, and optimism about observations seldom seen."""

import numpy as np
from gymnasium import spaces

from latent.inputs import flatten, to_inputs
from latent.settings import TrainingSettings

_COMMON = 0.3
"""Once this share of the training crossings succeeds, the exit needs no more searching for."""
_MEMORY = 100
"""The crossings over which that share is averaged."""
_SEARCHING = np.array([0.1, 0.3, 0.6, 1.0])
_REFINING = np.array([0.0, 0.02, 0.05, 0.2])
"""The shares of their steps in which the slots act at random, before and after the exit is found."""

_PROJECTIONS, _CELL_WIDTH, _CELLS = 4, 0.7, 2**16
_WARM_UP = 4000
"""The observations from which the scale of the cells is taken."""


class Explorer:
    """Temporally extended ε-greedy (Dabney et al., 2021). The slots differ in ε and in how long they hold an action."""

    def __init__(self, slots: int, actions: int, settings: TrainingSettings, random: np.random.Generator) -> None:
        self.actions, self.random, self.success = actions, random, 0.0
        self.level = (np.arange(slots) + 1) % len(_SEARCHING)
        self.longest = settings.hold ** (1 - np.arange(slots) // len(_SEARCHING) % 4 / 3)
        # Durations are log-uniform from 1 to `longest`, rounded up.
        self.mean_duration = np.ceil(self.longest[:, None] ** np.linspace(0.01, 0.99, 50)).mean(1)
        self.held, self.left = np.zeros((2, slots), np.int64)

    @property
    def searching(self) -> float:
        """1 while no crossing succeeds, falling to 0 as success becomes common."""
        return max(1 - self.success / _COMMON, 0.0)

    def overrule(self, scores: np.ndarray) -> np.ndarray:
        """`scores` [slots, actions], with each slot's held action, if any, raised above the other allowed ones."""
        share = (self.searching * _SEARCHING + (1 - self.searching) * _REFINING)[self.level]
        chance, exponent, action = self.random.random((3, len(scores)))
        begins = (self.left <= 0) & (chance < share / (share + (1 - share) * self.mean_duration))
        self.left[begins] = np.ceil(self.longest**exponent)[begins]
        self.held[begins] = (action * self.actions)[begins]
        holding = np.flatnonzero(self.left > 0)
        self.left[holding] -= 1
        scores[holding, self.held[holding]] += 1e6
        return scores

    def record(self, ended: np.ndarray, succeeded: np.ndarray) -> None:
        """Take note of a step, in which crossings `ended` and some of those `succeeded`. Both are bool [slots]."""
        if count := int(ended.sum()):
            self.left[ended] = 0
            self.success += (1 - (1 - 1 / _MEMORY) ** count) * (succeeded.sum() / count - self.success)


class Novelty:
    """Counts visits to cells of observations, which are a grid over a few random projections (Tang et al., 2017)."""

    def __init__(self, space: spaces.Dict, random: np.random.Generator) -> None:
        self.space, self.random = space, random
        self.counts = np.zeros(_CELLS, np.float32)
        self.first: list[np.ndarray] = []
        self.projection: np.ndarray | None = None
        self.multipliers = random.integers(2**31, size=_PROJECTIONS)

    def visit(self, packed: dict[str, np.ndarray]) -> np.ndarray:
        """Count a batch of n observations from `latent.inputs.pack`, and return their cells [n]."""
        flat = flatten(to_inputs(packed), self.space).numpy()
        if self.projection is not None:
            cells = np.floor(flat @ self.projection).astype(np.int64) @ self.multipliers % _CELLS
        else:
            cells = np.zeros(len(flat), np.int64)
            self.first.append(flat)
            if len(self.first) * len(flat) >= _WARM_UP:
                self._fit(np.concatenate(self.first))
        np.add.at(self.counts, cells, 1)
        return cells

    def _fit(self, flat: np.ndarray) -> None:
        # A value that has not varied yet, such as a flag for holding a key, leads to new cells when it does.
        spread = np.where(flat.std(0) > 1e-6, flat.std(0), 0.1)
        projection = self.random.standard_normal((flat.shape[1], _PROJECTIONS)) / spread[:, None]
        width = _CELL_WIDTH * np.maximum((flat @ projection).std(0), 1.0)
        self.projection, self.first = (projection / width).astype(np.float32), []

    def rarity(self, cells: np.ndarray) -> np.ndarray:
        """One over the root of the visits to each of `cells` [n]."""
        return self.counts[cells] ** np.float32(-0.5)
