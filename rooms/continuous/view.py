"""What a policy sees in the continuous rooms: the point within its room, and whether the target is a door.

The view and the moves are turned so that a target door lies ahead, which lets all doors share what is learned.
"""

import numpy as np

from rooms.continuous.layouts import ACTIONS, HALF_DOOR, HALF_ROOM, MOVES_PER_SIDE, PITCH, PLACE, SIDES
from rooms.protocol import MOVES, Observation

_REACH = PITCH - HALF_ROOM
_TILES = (24, 12, 4)
"""Tiles across the room and its doorways, in each of the tilings that code the point."""
SIZE = sum(2 * tiles**2 for tiles in _TILES)

_AXES = np.array([*SIDES.values(), SIDES["down"]])
_MOVES = (np.arange(len(ACTIONS)) + MOVES_PER_SIDE * np.arange(PLACE + 1)[:, None]) % len(ACTIONS)
_FORWARD, _LEFT, _BACK, _RIGHT = range(0, len(ACTIONS), MOVES_PER_SIDE)


def observe(points: np.ndarray, sides: np.ndarray) -> Observation:
    """The view from each offset (u, v) from a room's centre, with the target on a side or at `PLACE`."""
    (u, v), (along_u, along_v) = points.T, _AXES[sides].T
    share = (np.stack([u * along_u + v * along_v, v * along_u - u * along_v]) + _REACH) / (2 * _REACH)
    seen = np.zeros((len(points), SIZE), np.uint8)
    offset = 0
    for tiles in _TILES:
        ahead, across = np.minimum(share * tiles, tiles - 1).astype(np.int64)
        seen[np.arange(len(points)), offset + ((sides == PLACE) * tiles + ahead) * tiles + across] = 1
        offset += 2 * tiles**2
    return {"point": seen, MOVES: _MOVES[sides]}


def square_route(observation: Observation, _: np.random.Generator) -> np.ndarray:
    """A scripted policy that moves only along the axes, and goes round the place on its way to a door."""
    tiles = _TILES[0]
    to_place, *tile = np.unravel_index(observation["point"].argmax(axis=1), (2, tiles, tiles))
    ahead, across = (np.array(tile) + 0.5) / tiles * 2 * _REACH - _REACH
    inwards, outwards = np.where(across > 0, _RIGHT, _LEFT), np.where(across > 0, _LEFT, _RIGHT)
    in_line = abs(across) < HALF_DOOR
    to_centre = np.where(in_line, np.where(ahead > 0, _BACK, _FORWARD), inwards)
    behind_place = in_line & (ahead > -HALF_ROOM) & (ahead < -HALF_DOOR)
    wide_of_door = (abs(across) > HALF_ROOM) | (~in_line & (ahead > HALF_DOOR))
    return np.select([to_place == 1, behind_place, wide_of_door], [to_centre, outwards, inwards], _FORWARD)
