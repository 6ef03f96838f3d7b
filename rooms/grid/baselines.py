"""Two scripted policies, on the same features as the learned ones."""

import numpy as np

from rooms.grid import features
from rooms.grid.simulator import VIEW
from rooms.protocol import Observation


def _moves(observation: Observation) -> np.ndarray:
    """[slot, move, bit]."""
    return observation[VIEW][:, features.MOVE_BITS : features.GROUND_BITS].reshape(-1, 4, features.PER_MOVE)


def _merit(moves: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Closer beats staying, which beats farther; ties fall at random."""
    progress = moves[..., features.CLOSER].astype(np.float32) - moves[..., features.FARTHER]
    return progress - 100.0 * moves[..., features.DEADLY] + 0.5 * random.random(progress.shape, np.float32)


def shortest(observation: Observation, random: np.random.Generator) -> np.ndarray:
    """Follow a shortest path."""
    return _merit(_moves(observation), random).argmax(1)


def dodger(observation: Observation, random: np.random.Generator) -> np.ndarray:
    """Follow a shortest path, but without power never end on or beside an adversary if another move avoids it."""
    moves = _moves(observation)
    exposed = moves[..., features.THREAT :].reshape(*moves.shape[:2], -1, 3)[..., :2].any((2, 3))
    return (_merit(moves, random) - 10.0 * exposed).argmax(1)
