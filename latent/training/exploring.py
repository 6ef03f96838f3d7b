"""Finding a rare exit with no shaping: random actions that are held, and optimism about observations seldom seen."""

import numpy as np
from gymnasium import spaces

from latent.dqn.replay import ReplaySample
from latent.inputs import flatten, to_inputs
from latent.protocol import Label
from latent.settings import TrainingSettings
from rooms.protocol import ALLOWED, NONE

_COMMON, _ENOUGH = 0.3, 500
"""The search for the exit is over once this share of the recent crossings succeeds, or this many have in all."""
_RECENT = 100
"""The crossings over which that share is averaged."""
_SEARCHING = np.array([0.1, 0.3, 0.6, 1.0])
_REFINING = np.array([0.0, 0.02, 0.05, 0.2])
"""The shares of their steps in which the slots act at random, during the search and after it."""
_SURVIVAL = 0.3
"""What staying alive is worth during the search, as a share of what an exit is."""

CELL = "novelty cell"
"""The key under which replay keeps each observation's cell."""
_PROJECTIONS, _CELL_WIDTH, _CELLS = 4, 0.7, 2**16
_WARM_UP = 4000
"""The observations from which the scale of the cells is taken."""


class ExitSeeker:
    """Temporally extended ε-greedy (Dabney et al., 2021) and optimistic returns, which fade as the exit is found.

    The slots differ in ε and in how long they hold an action.
    """

    def __init__(
        self, space: spaces.Dict, actions: int, slots: int, settings: TrainingSettings, random: np.random.Generator
    ) -> None:
        self.actions, self.settings, self.random = actions, settings, random
        self.novelty = Novelty(space, random) if settings.novelty else None
        self.success, self.successes = 0.0, 0
        self.steps, self.hint_sum, self.hint_scale = 0, 0.0, 0.0
        self.level = (np.arange(slots) + 1) % len(_SEARCHING)
        self.longest = max(settings.hold, 1) ** (1 - np.arange(slots) // len(_SEARCHING) % 4 / 3)
        # Durations are log-uniform from 1 to `longest`, rounded up.
        self.mean_duration = np.ceil(self.longest[:, None] ** np.linspace(0.01, 0.99, 50)).mean(1)
        self.held, self.left = np.zeros((2, slots), np.int64)

    @property
    def searching(self) -> float:
        """1 while no crossing succeeds, falling to 0 as successes come."""
        return max(1 - max(self.success / _COMMON, self.successes / _ENOUGH), 0.0)

    def see(self, packed: dict[str, np.ndarray]) -> None:
        """Count a batch of observations from `latent.inputs.pack`, and add their cells to it."""
        if self.novelty:
            over = self.successes >= _ENOUGH
            packed[CELL] = np.zeros(len(self.left), np.int64) if over else self.novelty.visit(packed)

    def overrule(self, packed: dict[str, np.ndarray], actions: np.ndarray) -> np.ndarray:
        """`actions` [slots], with the held ones in their place wherever the observations allow them."""
        if not self.settings.hold:
            return actions
        share = (self.searching * _SEARCHING + (1 - self.searching) * _REFINING)[self.level]
        chance, exponent, action = self.random.random((3, len(actions)))
        begins = (self.left <= 0) & (chance < share / (share + (1 - share) * self.mean_duration))
        self.left[begins] = np.ceil(self.longest**exponent)[begins]
        self.held[begins] = (action * self.actions)[begins]
        holding = self.left > 0
        self.left -= holding
        if ALLOWED in packed:
            holding &= packed[ALLOWED][np.arange(len(actions)), self.held]
        return np.where(holding, self.held, actions)

    def record(self, labels: np.ndarray) -> None:
        """Take note of the `Label` in which each slot's step ended, or `NONE`."""
        ended, succeeded = labels != NONE, labels == Label.GOAL
        if count := int(ended.sum()):
            self.left[ended] = 0
            self.successes += int(succeeded.sum())
            self.success += (1 - (1 - 1 / _RECENT) ** count) * (succeeded.sum() / count - self.success)

    def guide(self, records: np.ndarray) -> None:
        """Add the hints of a step's `RECORD`s [slots] to their rewards, if the search has long been in vain.

        They are scaled so that their discounted sum is about an exit's worth, and fade as the search does.
        """
        settings, hints = self.settings, records["hint"]
        if settings.hint_after and not (self.successes or self.hint_scale):
            self.steps += len(hints)
            self.hint_sum += float(np.abs(hints).sum())
            if self.steps >= settings.hint_after and self.hint_sum:
                self.hint_scale = settings.exit_reward * (1 - settings.discount) * self.steps / self.hint_sum
        if self.hint_scale:
            records["reward"] += self.hint_scale * self.searching * hints

    def brighten(self, sample: ReplaySample, observations: dict[str, np.ndarray], progress: float) -> None:
        """Add optimism to a replayed `sample`, in place. `observations` are those of its buffer.

        Where a life costs nothing, discounting toward 0 would trade a risk of 1 - γ for each step saved. It goes toward
        half the recent success instead, which halves that risk and is too little to make standing still pay.
        """
        exit_reward, searching = self.settings.exit_reward, self.searching * (1 - progress)
        if self.settings.life_cost == 0:
            baseline = exit_reward * max(_SURVIVAL * searching * (not self.hint_scale), self.success / 2)
            sample.returns[:] += baseline * (sample.discounts > 0) * (1 - sample.discounts)
        if self.novelty and searching:
            # As if a step into a rare cell had a chance of reaching the exit, which keeps values within their range.
            rarity = self.novelty.rarity(observations[CELL][sample.later])
            chance = self.settings.novelty * searching * rarity * sample.discounts
            sample.returns[:] += exit_reward * chance
            sample.discounts[:] -= chance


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
