"""The three layouts, as graphs, and the measures of a room.

Room (i, j) is the square [10i, 10i + 8] x [10j, 10j + 8] of points (u, v), and its place cij is the inside of the
square of side 2 at its centre. A doorway belongs to both of its rooms, and is passed on coming out at the other end.
"""

from functools import cache
from itertools import product

import numpy as np

from rooms.graph import OUTSIDE, Exit, Position, Room, RoomGraph
from rooms.protocol import MOVES, Observation

PITCH = 10.0
"""From one room's centre to the next."""
HALF_ROOM = 4.0
FAR_END = PITCH - HALF_ROOM
"""From a room's centre to where its doorways open into the next rooms."""
HALF_DOOR = 1.0
"""Half the width of a door, and half the side of a place."""

SIDES = {"down": (1, 0), "right": (0, 1), "up": (-1, 0), "left": (0, -1)}
"""As steps in (u, v), each a quarter turn on from the last."""
PLACE = len(SIDES)
"""Where a room's exits are listed by side, its place comes after them."""
AXES = np.array([*SIDES.values(), SIDES["down"]], np.float64)

MOVES_PER_SIDE = 2
_ANGLES = np.arange(MOVES_PER_SIDE * len(SIDES)) * np.pi / 2 / MOVES_PER_SIDE
STRIDES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).round(15)
"""[action]: a unit move in (u, v). Each is a * (cos(b pi/2), sin(b pi/2)) with a = 1 or -1 and b in [-1, 1]."""
ACTIONS = ("down", "down-right", "right", "up-right", "up", "up-left", "left", "down-left")

LAYOUTS = {
    "9": """\
00-01-02
|
10-11-12
|     |
20-21-22""",
    "16": """\
00-01-02-03
|  |  |  |
10-11-12-13
|  |  |  |
20-21-22-23
|  |  |  |
30-31-32-33""",
    "16-blocked": """\
00-01-02-03
|        |
10-11-12-13
|  |  |  |
20-21-22-23
|  |     |
30-31-32-33""",
}

_TILES = (24, 12, 4)
"""Tiles across the room and its doorways, in each of the tilings that code the point."""
SIZE = sum(2 * tiles**2 for tiles in _TILES)
_MOVES = (np.arange(len(ACTIONS)) + MOVES_PER_SIDE * np.arange(PLACE + 1)[:, None]) % len(ACTIONS)
_FORWARD, _LEFT, _BACK, _RIGHT = range(0, len(ACTIONS), MOVES_PER_SIDE)


def rooms_per_side(layout: str) -> int:
    return LAYOUTS[layout].splitlines()[0].count("-") + 1


def position(u: float, v: float) -> Position:
    """Where a point is on the backdrop, which has a wall one pixel thick all round."""
    return u + 0.5, v + 0.5


def _joined(layout: str, first: tuple[int, int], second: tuple[int, int]) -> bool:
    (row, column), (next_row, _) = sorted((first, second))
    lines = LAYOUTS[layout].splitlines()
    if next_row > row:
        return lines[2 * row + 1][3 * column : 3 * column + 1] == "|"
    return lines[2 * row][3 * column + 2] == "-"


@cache
def room_graph(layout: str) -> RoomGraph:
    """The far corner's place is also called "goal", for a run that gives no formula."""
    cells = [(i, j) for i, j in product(range(rooms_per_side(layout)), repeat=2)]
    rooms, exits = [], []
    for room, (i, j) in enumerate(cells):
        u, v = PITCH * i + HALF_ROOM, PITCH * j + HALF_ROOM
        rooms.append(Room(f"{i}{j}", position(u, v)))
        labels = frozenset({f"c{i}{j}", "goal"} if room == len(cells) - 1 else {f"c{i}{j}"})
        exits.append(Exit(f"c{i}{j}", room, room, labels, "place", position=position(u, v)))
        for side, (down, right) in SIDES.items():
            beyond = (i + down, j + right)
            if beyond in cells and _joined(layout, (i, j), beyond):
                door = "-".join(f"{row}{column}" for row, column in sorted([(i, j), beyond]))
                middle = position(u + down * PITCH / 2, v + right * PITCH / 2)
                exits.append(Exit(f"{door} {side}", room, cells.index(beyond), frozenset(), side, door, middle))
    exits.append(Exit("start", OUTSIDE, 0, frozenset({"c00"}), position=rooms[0].position, chance=1.0))
    return RoomGraph(tuple(rooms), tuple(exits))


def observe(points: np.ndarray, sides: np.ndarray) -> Observation:
    """Tile-coded `points` [n, 2], offsets from a room's centre, rotated so the target's `sides` [n] lie ahead."""
    (u, v), (along_u, along_v) = points.T, AXES[sides].T
    share = (np.stack([u * along_u + v * along_v, v * along_u - u * along_v]) + FAR_END) / (2 * FAR_END)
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
    ahead, across = (np.array(tile) + 0.5) / tiles * 2 * FAR_END - FAR_END
    inwards, outwards = np.where(across > 0, _RIGHT, _LEFT), np.where(across > 0, _LEFT, _RIGHT)
    in_line = abs(across) < HALF_DOOR
    to_centre = np.where(in_line, np.where(ahead > 0, _BACK, _FORWARD), inwards)
    behind_place = in_line & (ahead > -HALF_ROOM) & (ahead < -HALF_DOOR)
    wide_of_door = (abs(across) > HALF_ROOM) | (~in_line & (ahead > HALF_DOOR))
    return np.select([to_place == 1, behind_place, wide_of_door], [to_centre, outwards, inwards], _FORWARD)
