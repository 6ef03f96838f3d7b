"""What the map and the rules say of a leg with no simulation: its length, its clutter, and what moves near it."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from rooms.grid import scene
from rooms.grid.scene import CHASER, COLUMN_STEP, FAR, PATROLLER, ROW_STEP, WANDERER
from rooms.grid.tables import Tables
from rooms.protocol import LegDescriptions

LANE_WIDTH = 3
"""In cells. It is less than a U-turn through a door costs, so rounding to a lane never makes one look like a gain."""
MAX_LANES = 32
_KINDS = {"patrollers": PATROLLER, "chasers": CHASER, "wanderers": WANDERER}
_NEAR, _AT_HAND, _WITHIN_CHASE = 3, 7, 15
"""In rows and columns."""
_FARTHEST_ROOM = 30
_DENSE = 30
"""Cells for each adversary in a crowded room."""


def lanes(tables: Tables) -> np.ndarray:
    """[exit]: how many lanes each has."""
    return np.minimum(-(-tables.exits["passages"].astype(np.int64) // LANE_WIDTH), MAX_LANES)


def describe_legs(tables: Tables, entrances: np.ndarray, targets: np.ndarray, lane: np.ndarray) -> LegDescriptions:
    """See `Described`. Things are counted where they are when an episode begins."""
    walks = _Walks(tables, entrances, targets, lane)
    features = _of_the_ground(tables, walks) | _of_what_moves(tables, walks) | _of_the_rules(tables, walks)
    columns = [np.broadcast_to(column, len(entrances)) for column in features.values()]
    return LegDescriptions(np.stack(columns, 1, dtype=np.float32), walks.steps, walks.lane)


class _Walks:
    """A shortest walk for each leg, all taken side by side down the targets' distance fields."""

    def __init__(self, tables: Tables, entrances: np.ndarray, targets: np.ndarray, lane: np.ndarray) -> None:
        self.entrances, self.targets = tables.exits[entrances], tables.exits[targets]
        self.room = self.targets["room"]
        counts, box = lanes(tables), tables.rooms[self.room]
        middle = (2 * lane + 1) * self.entrances["passages"] // (2 * counts[entrances])
        first = tables.passages[self.entrances["first_passage"] + middle]
        row, column = first["landing_row"].astype(np.int64), first["landing_column"].astype(np.int64)
        self.first = row.copy(), column.copy()
        width = box["width"].astype(np.int64)
        origin = self.targets["field"] - box["top"] * width - box["left"]
        going, steps = np.arange(len(row)), np.zeros(len(row), np.int64)
        visits = [(going, *self.first)]
        ways = np.array([ROW_STEP, COLUMN_STEP])
        while len(going):
            left = tables.fields[origin[going] + row[going] * width[going] + column[going]]
            going = going[(left > 0) & (left < FAR)]
            # Ties go to each axis in turn, so that a walk crosses open floor and does not follow the walls.
            ways = np.roll(ways, 1, axis=1)
            rows, columns = row[going, None] + ways[0], column[going, None] + ways[1]
            best = (
                np.arange(len(going)),
                tables.fields[origin[going, None] + rows * width[going, None] + columns].argmin(1),
            )
            row[going], column[going] = rows[best], columns[best]
            steps[going] += 1
            visits.append((going, rows[best], columns[best]))
        self.leg, self.rows, self.columns = map(np.concatenate, zip(*visits, strict=True))
        self.last, self.steps = (row, column), np.maximum(steps, 1)
        self.lane = _passage_numbers(tables, targets, row, column) * counts[targets] // self.targets["passages"]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[leg]: the sum over its walk of `values` [row, column]."""
        return np.bincount(self.leg, values[self.rows, self.columns], len(self.steps))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / (self.steps + 1)


def _passage_numbers(tables: Tables, exits: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[n]: which of the passages of each of `exits` lies on the given cell; 0 if none does."""
    passage, numbers = tables.cells["first_passage"][rows, columns], np.zeros(len(exits), np.int64)
    while (listed := passage >= 0).any():
        found = listed & (tables.passages["exit"][passage] == exits)
        numbers[found] = (passage - tables.exits["first_passage"][exits])[found]
        passage = np.where(listed, tables.passages["next"][passage], -1)
    return numbers


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """[row, column]: the mean of `values` over the square that reaches so many cells each way."""
    return ndimage.uniform_filter(values, 2 * reach + 1, np.float64, "constant").round(9)


def _of_the_ground(tables: Tables, walks: _Walks) -> dict[str, np.ndarray]:
    ground, area = tables.cells["ground"], tables.rooms["floors"][walks.room]
    open_floor = _around(ground != scene.WALL, 2)
    return {
        "length": walks.steps / 20,
        "log length": np.log(walks.steps) / 3,
        "log area": np.log(area) / 5,
        "clutter beside the way": 1 - walks.mean(_around(ground != scene.WALL, 1)),
        "clutter near the way": 1 - walks.mean(open_floor),
        "clutter at the entrance": 1 - open_floor[walks.first],
        "clutter at the target": 1 - open_floor[walks.last],
        "lava": np.log1p(9 * walks.total(_around(ground == scene.LAVA, 1))) / 2,
        "from a start": walks.entrances["room"] < 0,
        "from a place": walks.entrances["room"] == walks.room,
        "to a place": walks.targets["door"] < 0,
        "turns back": (walks.targets["door"] >= 0) & (walks.targets["door"] == walks.entrances["door"]),
        "log width of the target": np.log(walks.targets["passages"]) / 2,
    }


def _of_what_moves(tables: Tables, walks: _Walks) -> dict[str, np.ndarray]:
    rules, exits, room_of = tables.rules[0], tables.exits, tables.cells["room"]
    count, areas, room = len(tables.rooms), tables.rooms["floors"], walks.room
    doors = exits[(exits["room"] >= 0) & (exits["to"] >= 0) & (exits["room"] != exits["to"])]
    adjacent = sparse.csr_array((np.ones(len(doors)), (doors["room"], doors["to"])), shape=(count, count)).sign()
    # What stays in its room is no threat to the next one.
    roaming = rules["adversary_speed"] * (1 - rules["independent"])
    # Things have left their homes by the time that the agent has come far.
    hops = dijkstra(adjacent, indices=exits["to"][tables.starts], unweighted=True, min_only=True)
    found = {"rooms from a start": roaming * np.log1p(hops[room].clip(max=_FARTHEST_ROOM)) / 2}
    for name, kind in _KINDS.items():
        homes = _counts(room_of.shape, tables.homes[tables.homes["kind"] == kind])
        if kind == WANDERER:
            homes[tables.crowd["row"], tables.crowd["column"]] += rules["crowd"] / max(len(tables.crowd), 1)
        # The last entry is for `OUTSIDE`.
        inside = np.bincount(room_of[room_of >= 0], homes[room_of >= 0], count + 1)
        density = _DENSE * inside / np.append(areas, 1)
        near, nearby = _DENSE * _around(homes, _NEAR), adjacent @ inside[:-1]
        found |= {
            f"{name} in the room": np.log1p(inside[room]),
            f"{name}, density": np.log1p(density[room]),
            f"{name} on the way": np.log1p(walks.total(homes)),
            f"{name} near the way": roaming * np.log1p(walks.mean(near)),
            f"{name} near the target": roaming * np.log1p(near[walks.last]),
            f"{name} behind": roaming * np.log1p(density[walks.entrances["room"]]),
            f"{name} ahead": roaming * np.log1p(density[walks.targets["to"]]),
            f"{name} next door": roaming * np.log1p(nearby[room]) / 2,
            f"{name} in the district": roaming * np.log1p(_DENSE * walks.mean(_around(homes, _WITHIN_CHASE))),
        }
        if kind == CHASER:
            at_hand = roaming * np.log1p((2 * _AT_HAND + 1) ** 2 * _around(homes, _AT_HAND))
            found |= {"chasers at the entrance": at_hand[walks.first], "chasers at the target": at_hand[walks.last]}
    cherries = np.bincount(room_of[tables.cherries["row"], tables.cherries["column"]], minlength=count)
    poses = np.repeat(1 / tables.vehicles["poses"], tables.vehicles["poses"])
    covered = _counts(room_of.shape, tables.footprints, np.repeat(poses, tables.poses["cells"]))
    return found | {
        "cherries in the room": np.log1p(cherries[room]),
        "vehicles on the way": np.log1p(10 * walks.total(covered)),
        "vehicles near the way": np.log1p(_DENSE * walks.mean(_around(covered, _NEAR))),
    }


def _counts(shape: tuple[int, ...], spots: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """[row, column]: the sum of the `weights` of the `spots` on each cell, less those that are off the arrays."""
    counts = np.zeros(np.add(shape, 1), np.float32)
    np.add.at(counts, (spots["row"].clip(-1, shape[0]), spots["column"].clip(-1, shape[1])), weights)
    return counts[:-1, :-1]


def _of_the_rules(tables: Tables, walks: _Walks) -> dict[str, np.ndarray]:
    rules = tables.rules[0]
    return {
        "share of the step limit": np.minimum(walks.steps / rules["room_steps"], 2),
        "log step limit": np.log(rules["room_steps"] / 200),
        "log lives": np.log(rules["lives"]),
        "power gained a step": np.minimum(rules["cherry_chance"] * rules["cherry_power"], 2),
        "log reach": np.log1p(rules["reach"]),
        **{
            name: rules[name]
            for name in ("adversary_speed", "slip", "miss_chance", "independent", "open_doors", "stops")
        },
    }
