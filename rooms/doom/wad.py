"""A text map as a WAD file, which ViZDoom loads with no node builder or script compiler."""

import struct
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import numpy as np

CELL = 96
"""The side of a cell, in Doom's map units. The agent is 32 wide, and the widest monster 60."""


class Surface(NamedTuple):
    """How one kind of cell looks. Each is one sector of the level, in as many pieces as need be."""

    floor: str
    ceiling: str
    wall: str
    height: int
    damage: int = 0
    """Health lost for every 32 tics spent on it."""


SURFACES = {
    ".": Surface("FLOOR0_7", "CEIL5_1", "AQF067", 128),
    "X": Surface("AQF035", "AQF035", "AQF035", 96),
    "G": Surface("AQF037", "AQF037", "AQF037", 96),
    "L": Surface("AQF041", "CEIL5_1", "AQF067", 128, damage=20),
}
_WALL = -1
_ITEMS = {"8": 2012}
"""Doom's numbers for what lies on the floor: a cherry is a medikit."""


def build_wad(cells: np.ndarray) -> bytes:
    """The level for a map's ASCII symbols. Cell (r, c) has its centre at x = c * CELL, y = -r * CELL."""
    actors = f"const int CELL = {CELL};\n".encode() + files(__package__).joinpath("actors.txt").read_bytes()
    level = {"MAP01": b"", "TEXTMAP": _text_map(cells).encode(), "ENDMAP": b""}
    return _pack({"DECORATE": actors, "MAPINFO": b'gameinfo { playerclasses = "Agent" }', **level})


def _pack(lumps: dict[str, bytes]) -> bytes:
    directory, offset = b"", 12
    for name, data in lumps.items():
        directory += struct.pack("<ii8s", offset, len(data), name.encode())
        offset += len(data)
    return struct.pack("<4sii", b"PWAD", len(lumps), offset) + b"".join(lumps.values()) + directory


def _block(kind: str, **fields: object) -> str:
    """One record of the Universal Doom Map Format."""
    values = (f'"{value}"' if isinstance(value, str) else str(value).lower() for value in fields.values())
    return f"{kind} {{ {' '.join(f'{key} = {value};' for key, value in zip(fields, values, strict=True))} }}"


def _text_map(cells: np.ndarray) -> str:
    sectors = np.where(cells == ord("#"), _WALL, 0)
    for sector, symbol in enumerate(SURFACES):
        sectors[cells == ord(symbol)] = sector
    blocks = ['namespace = "zdoom";', *_things(cells), *_lines(sectors)]
    for surface in SURFACES.values():
        looks = {"texturefloor": surface.floor, "textureceiling": surface.ceiling, "lightlevel": 224}
        blocks.append(_block("sector", heightceiling=surface.height, damageamount=surface.damage, **looks))
    return "\n".join(blocks)


def _things(cells: np.ndarray) -> Iterator[str]:
    anywhere = np.argwhere(cells != ord("#"))[0]
    things = [(1, anywhere)]
    things += [(kind, cell) for symbol, kind in _ITEMS.items() for cell in np.argwhere(cells == ord(symbol))]
    skills = {f"skill{skill}": True for skill in range(1, 6)}
    for kind, (row, column) in things:
        yield _block("thing", x=float(column * CELL), y=float(-row * CELL), type=kind, single=True, **skills)


class _Border(NamedTuple):
    """A straight line between two sectors, from one cell corner to another, with `front` on its right."""

    start: tuple[int, int]
    end: tuple[int, int]
    front: int
    back: int


def _borders(sectors: np.ndarray) -> Iterator[_Border]:
    padded = np.pad(sectors, 1, constant_values=_WALL)
    for grid, flip in ((padded, False), (padded.T, True)):
        for line in range(len(grid) - 1):
            along = 0
            for (before, after), run in groupby(zip(grid[line, 1:].tolist(), grid[line + 1, 1:].tolist(), strict=True)):
                first, along = along, along + len(list(run))
                if before == after:
                    continue
                # Heading east, the row after the line is on the right; heading north, the column after it.
                start, end = ((along, line), (first, line)) if flip else ((line, first), (line, along))
                yield _Border(start, end, after, before) if after > before else _Border(end, start, before, after)


def _lines(sectors: np.ndarray) -> Iterator[str]:
    surfaces = list(SURFACES.values())
    corners: dict[tuple[int, int], int] = {}
    sides = 0
    for start, end, front, back in _borders(sectors):
        ends = {"v1": corners.setdefault(start, len(corners)), "v2": corners.setdefault(end, len(corners))}
        wall = surfaces[front].wall
        if back == _WALL:
            yield _block("linedef", **ends, sidefront=sides, blocking=True)
            yield _block("sidedef", sector=front, texturemiddle=wall)
            sides += 1
        else:
            yield _block("linedef", **ends, sidefront=sides, sideback=sides + 1, twosided=True)
            yield from (_block("sidedef", sector=sector, texturetop=wall) for sector in (front, back))
            sides += 2
    for row, column in corners:
        yield _block("vertex", x=(column - 0.5) * CELL, y=(0.5 - row) * CELL)
