"""A map, its rules and its vehicles as flat arrays for the kernels.

Rows and columns here are the map's plus `PAD`, because the arrays have a border of wall.
"""

import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import ndimage

from rooms import chance
from rooms.graph import OUTSIDE
from rooms.grid import boards, features, hazards, layout, pursuit, scene, tracker
from rooms.grid.features import MARGIN
from rooms.grid.layout import Layout
from rooms.grid.rules import SHAPING, GridRules, Traffic, Vehicle, check_fields
from rooms.grid.scene import COLUMN_STEP, FAR, ROW_STEP
from rooms.grid.segmentation import Segmentation
from rooms.grid.tracker import body

PAD = 17
"""Enough for the bitmap view and for a patch's margin."""
DETOUR = 64
"""The steps that a distance field will spend to avoid a cell of a place other than the target."""


def _record(ints: str, **others: type) -> np.dtype:
    return np.dtype([(name, np.int32) for name in ints.split()] + list(others.items()), align=True)


CELL = _record("room door first_passage", ground=np.uint8, free=np.uint8)
"""`free` has bit d set if an adversary may move in direction d."""
PASSAGE = _record("exit row column landing_row landing_column next")
"""`next` is the next passage on the same cell, or -1."""
EXIT = _record("room to door row column first_passage passages", field=np.int64)
ROOM = _record(
    "top left height width first_floor floors first_home homes first_cherry cherries", patch=np.int64, reward=np.float32
)
"""The homes and cherries are all those that are in play when an episode begins in the room."""
ADVERSARY = np.dtype(
    [("row", np.int16), ("column", np.int16), ("kind", np.int8), ("heading", np.int8), ("former", np.int8)], align=True
)
SPOT = _record("row column")
VEHICLE = _record("first_pose poses", speed=np.float64)
POSE = _record("first_cell cells top bottom left right")
_ONBOARD = scene, boards, pursuit, hazards, features
"""The modules that compute an observation, which an export ships."""
# numba's cache notices changes to a kernel's own file and to its argument types, but not to code that it inlines.
# A field named after that code makes such a change a change of type.
_INLINED_FILES = (
    chance.__file__,
    *(module.__file__ for module in _ONBOARD),
    *(Path(__file__).with_name(f"{name}.py") for name in ("sensing", "state")),
)
_INLINED = f"code_{zlib.crc32(b''.join(Path(str(file)).read_bytes() for file in _INLINED_FILES)):x}"
RULES = _record(
    "lives room_steps open_doors independent cherry_power sensor_range scatter detours "
    f"stops crowd touch span {_INLINED}",
    **dict.fromkeys(("reach", "cherry_chance", "adversary_speed", "slip", "miss_chance", *SHAPING), np.float64),
)
"""An adversary's body covers the cells at a squared distance of up to `touch`, which lie within `span` steps."""


class Tables(NamedTuple):
    rules: np.ndarray
    cells: np.ndarray
    passages: np.ndarray
    exits: np.ndarray
    rooms: np.ndarray
    starts: np.ndarray
    floors: np.ndarray
    homes: np.ndarray
    cherries: np.ndarray
    chase: np.ndarray
    """The chance that a chaser chases, by distance."""
    patches: np.ndarray
    free: np.ndarray
    fields: np.ndarray
    vehicles: np.ndarray
    poses: np.ndarray
    footprints: np.ndarray
    body: np.ndarray
    """The offsets from an adversary at which the agent touches it."""
    crowd: np.ndarray
    """The cells over which the crowd is drawn."""


def build_tables(
    source_map: Layout,
    segments: Segmentation,
    rules: GridRules,
    vehicles: Sequence[Vehicle],
    traffic: Traffic,
    scatter: bool,
    submaps: Sequence[int],
) -> Tables:
    symbols = np.pad(source_map.cells, PAD, constant_values=layout.WALL)
    cells = _cells(symbols, segments, rules.independent)
    exits, passages = _exits(segments, cells)
    rooms = np.zeros(len(segments.graph.rooms), ROOM)
    floors = _by_room(cells["room"] >= 0, cells, rooms, "first_floor", "floors")
    cherries = _by_room(symbols == layout.CHERRY, cells, rooms, "first_cherry", "cherries")
    spots = _by_room((symbols >= layout.PATROLLER) & (symbols <= layout.WANDERER), cells, rooms, "first_home", "homes")
    homes = np.zeros(len(spots), ADVERSARY)
    homes["row"], homes["column"], homes["former"] = spots["row"], spots["column"], 3
    homes["kind"] = symbols[spots["row"], spots["column"]] - layout.PATROLLER
    if not rules.independent:
        tops = floors["row"][rooms["first_floor"]] - PAD
        _share_stock(rooms, np.searchsorted(submaps, tops, "right"))
    names = {room.name: index for index, room in enumerate(segments.graph.rooms)}
    for name, reward in rules.room_rewards.items():
        rooms["reward"][names[name]] = reward

    patch_cells, field_cells = _place_patches(cells, rooms, exits, passages)
    check_fields(field_cells, source_map.source)
    patches, fields = np.empty(patch_cells, np.uint8), np.full(field_cells, FAR, np.int32)
    _fill_patches(cells, rooms, exits, passages, rules.independent, patches)
    free = _free_moves(rooms, patches)
    _fill_fields(cells, rooms, exits, passages, rules.open_doors, fields)

    numbers = {_INLINED: 0, "scatter": scatter, "detours": rules.view == "features", **rules.model_dump()}
    offsets = body(0, 0, traffic.reach)
    numbers |= {"reach": traffic.reach, "touch": (offsets**2).sum(1).max(), "span": np.abs(offsets).sum(1).max()}
    numbers |= {"stops": traffic.stops, "crowd": traffic.crowd}
    region = traffic.region
    crowd = floors[:0] if region is None else floors[region[floors["row"] - PAD, floors["column"] - PAD]]
    packed = np.array([tuple(numbers[name] for name in RULES.names or ())], RULES)
    chase = np.exp(-rules.chase_decay * np.arange(sum(symbols.shape)))
    starts = np.array(segments.graph.starts, np.int32)
    static = cells, passages, exits, rooms, starts, floors, homes, cherries, chase, patches, free, fields
    return Tables(packed, *static, *_fleet(vehicles), np.array(list(map(tuple, offsets.tolist())), SPOT), crowd)


def _cells(symbols: np.ndarray, segments: Segmentation, independent: bool) -> np.ndarray:
    cells = np.zeros(symbols.shape, CELL)
    cells["room"] = np.pad(segments.room_of, PAD, constant_values=-1)
    cells["door"] = np.pad(segments.door_of, PAD, constant_values=-1)
    cells["first_passage"] = -1
    for symbol, kind in ((layout.WALL, scene.WALL), (layout.DOOR, scene.DOOR), (layout.LAVA, scene.LAVA)):
        cells["ground"][symbols == symbol] = kind
    passable = cells["room"] >= 0 if independent else symbols != layout.WALL
    for way in range(4):
        cells["free"] |= np.roll(passable, (-ROW_STEP[way], -COLUMN_STEP[way]), (0, 1)).astype(np.uint8) << way
    return cells


def _exits(segments: Segmentation, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exits and their passages, which are also linked into `cells`."""
    exits: list[tuple] = []
    passages: list[tuple] = []
    first_passage, doors, ground = cells["first_passage"], cells["door"], cells["ground"]
    for index, (exit, ways) in enumerate(zip(segments.graph.exits, segments.passages, strict=True)):
        middle = tuple(PAD + axis for axis in ways[len(ways) // 2].cell)
        exits.append((exit.room, exit.to, doors[middle], *middle, len(passages), len(ways), 0))
        for way in ways:
            cell = (way.cell[0] + PAD, way.cell[1] + PAD)
            passages.append((index, *cell, way.landing[0] + PAD, way.landing[1] + PAD, first_passage[cell]))
            if exit.room != OUTSIDE:
                first_passage[cell] = len(passages) - 1
                ground[cell] = scene.DOOR if exit.door else scene.PLACE
    return np.array(exits, EXIT), np.array(passages, PASSAGE)


def _by_room(mask: np.ndarray, cells: np.ndarray, rooms: np.ndarray, first: str, count: str) -> np.ndarray:
    """The spots in `mask`, sorted by room, with each room's share noted in the two named fields of `rooms`."""
    rows, columns = np.nonzero(mask)
    owners = cells["room"][rows, columns]
    order = np.argsort(owners, kind="stable")
    rooms[count] = np.bincount(owners, minlength=len(rooms))
    rooms[first] = np.cumsum(rooms[count]) - rooms[count]
    spots = np.zeros(len(order), SPOT)
    spots["row"], spots["column"] = rows[order], columns[order]
    return spots


def _share_stock(rooms: np.ndarray, submap_of: np.ndarray) -> None:
    """Give each room the adversaries and cherries of its whole submap. Rooms are numbered from the top down."""
    first_room = np.searchsorted(submap_of, submap_of)
    for first, count in (("first_home", "homes"), ("first_cherry", "cherries")):
        rooms[first], rooms[count] = rooms[first][first_room], np.bincount(submap_of, rooms[count])[submap_of]


def _place_patches(cells: np.ndarray, rooms: np.ndarray, exits: np.ndarray, passages: np.ndarray) -> tuple[int, int]:
    """Size each room's patch to hold its floor and its doors, and return the cells of all patches and all fields."""

    def boxes(labels: np.ndarray) -> np.ndarray:
        found = ndimage.find_objects(labels + 1)
        return np.array([(r.start, c.start, r.stop, c.stop) for r, c in found], np.int64).reshape(-1, 4)

    box, doors = boxes(cells["room"]), boxes(cells["door"])
    inner = exits["room"] != OUTSIDE
    used = passages[inner[passages["exit"]]]
    spans = np.stack([used["row"], used["column"], used["row"] + 1, used["column"] + 1], 1).astype(np.int64)
    door, owner = exits["door"][used["exit"]], exits["room"][used["exit"]]
    spans[door >= 0] = doors[door[door >= 0]]
    np.minimum.at(box[:, :2], owner, spans[:, :2])
    np.maximum.at(box[:, 2:], owner, spans[:, 2:])
    rooms["top"], rooms["left"] = (box[:, :2] - MARGIN).T
    rooms["height"], rooms["width"] = (box[:, 2:] - box[:, :2] + 2 * MARGIN).T
    areas = rooms["height"].astype(np.int64) * rooms["width"]
    rooms["patch"] = np.cumsum(areas) - areas
    field_areas = np.where(inner, areas[exits["room"]], 0)
    exits["field"] = np.cumsum(field_areas) - field_areas
    return int(areas.sum()), int(field_areas.sum())


@njit(cache=True, inline="always")
def passes_exit(cells: np.ndarray, exits: np.ndarray, passages: np.ndarray, room: int, row: int, column: int) -> bool:
    """Whether standing on a cell passes an exit of `room`."""
    passage = cells[row, column].first_passage
    while passage >= 0 and exits[passages[passage].exit].room != room:
        passage = passages[passage].next
    return passage >= 0


@njit(cache=True)
def _fill_patches(
    cells: np.ndarray, rooms: np.ndarray, exits: np.ndarray, passages: np.ndarray, alone: bool, patches: np.ndarray
) -> None:
    for index, room in enumerate(rooms):
        at = room.patch
        for row in range(room.top, room.top + room.height):
            for column in range(room.left, room.left + room.width):
                cell = cells[row, column]
                seen = not alone or cell.room == index or passes_exit(cells, exits, passages, index, row, column)
                if not seen and cell.ground == scene.LAVA:
                    for way in range(4):
                        seen |= cells[row + ROW_STEP[way], column + COLUMN_STEP[way]].room == index
                patches[at] = cell.ground if seen else scene.WALL
                at += 1


@njit(cache=True)
def _free_moves(rooms: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """`Scene.free` for all patches. No move leads off a patch."""
    free = np.zeros_like(patches)
    for room in rooms:
        for row in range(room.height):
            for column in range(room.width):
                for way in range(4):
                    r, c = row + ROW_STEP[way], column + COLUMN_STEP[way]
                    if 0 <= r < room.height and 0 <= c < room.width:
                        is_open = patches[room.patch + r * room.width + c] != scene.WALL
                        free[room.patch + row * room.width + column] |= is_open << way
    return free


@njit(cache=True)
def _fill_fields(
    cells: np.ndarray, rooms: np.ndarray, exits: np.ndarray, passages: np.ndarray, open_doors: bool, fields: np.ndarray
) -> None:
    """Walking distances by a queue of cells to relax. Other exits that the agent can step on cost a `DETOUR`."""
    for exit in exits:
        if exit.room == OUTSIDE:
            continue
        room = rooms[exit.room]
        origin = exit.field - room.top * room.width - room.left
        queue = [(p.row + 0, p.column + 0) for p in passages[exit.first_passage : exit.first_passage + exit.passages]]
        for row, column in queue:
            fields[origin + row * room.width + column] = 0
        head = 0
        while head < len(queue):
            row, column = queue[head]
            head += 1
            for way in range(4):
                r, c = row + ROW_STEP[way], column + COLUMN_STEP[way]
                edge = min(r - room.top, c - room.left, room.top + room.height - 1 - r, room.left + room.width - 1 - c)
                if edge < MARGIN:
                    continue
                cell = cells[r, c]
                passes = passes_exit(cells, exits, passages, exit.room, r, c)
                is_open = cell.door == exit.door or open_doors
                usable = is_open if cell.door >= 0 else cell.room == exit.room or passes
                distance = fields[origin + row * room.width + column] + 1 + DETOUR * passes
                if usable and distance < fields[origin + r * room.width + c]:
                    fields[origin + r * room.width + c] = distance
                    queue.append((r, c))


def _fleet(vehicles: Sequence[Vehicle]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fleet: list[tuple] = []
    poses: list[tuple] = []
    spots: list[tuple] = []
    for vehicle in vehicles:
        fleet.append((len(poses), len(vehicle.poses), vehicle.speed))
        for pose in vehicle.poses:
            covered = np.asarray(pose, np.int32).reshape(-1, 2) + PAD
            low, high = covered.min(0, initial=2**30), covered.max(0, initial=0)
            poses.append((len(spots), len(covered), low[0], high[0], low[1], high[1]))
            spots += map(tuple, covered.tolist())
    return np.array(fleet, VEHICLE), np.array(poses, POSE), np.array(spots, SPOT)


def distance_field(tables: Tables, exit: int) -> tuple[np.ndarray, int, int]:
    """The steps to an exit over its room's patch, with the map's row and column of the patch's corner."""
    room = tables.rooms[tables.exits["room"][exit]]
    field = tables.fields[tables.exits["field"][exit] :][: room["height"] * room["width"]]
    return field.reshape(room["height"], room["width"]), int(room["top"]) - PAD, int(room["left"]) - PAD


def export_arrays(tables: Tables, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
    """The arrays and source files that an exported `Tracker` needs, with the distance fields of `targets` only."""
    exits = tables.exits.copy()
    fields = [distance_field(tables, target)[0].ravel() for target in targets]
    exits["field"][list(targets)] = np.cumsum([0, *map(len, fields)])[:-1]
    arrays = {
        "pad": np.array(PAD),
        "robot_radius": np.array(0.5),
        "rules": tables.rules,
        "room_of": tables.cells["room"],
        "rooms": tables.rooms,
        "exits": exits,
        "passages": tables.passages,
        "patches": tables.patches,
        "free": tables.free,
        "fields": np.concatenate([tables.fields[:0], *fields]),
    }
    return arrays, [Path(str(module.__file__)) for module in (*_ONBOARD, tracker)]
