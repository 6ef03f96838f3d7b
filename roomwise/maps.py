"""The verb `map`: the rooms and doors that were read from a map, as text, a picture or a file to edit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rooms.errors import InputError
from rooms.graph import OUTSIDE
from rooms.protocol import Mapped, Physical, World, Zoned
from roomwise.formatting import printable, table
from roomwise.preparing import prepare
from roomwise.storage.outputs import write_output

_MOST_COLUMNS, _MOST_ROWS, _MOST_ROOMS = 200, 200, 100
_DARK = 110
"""A backdrop's mean colour below which it shows a wall."""


@dataclass(frozen=True, repr=False)
class MapSummary:
    world: World
    facts: dict[str, Any]
    """The counts of rooms and doors, the places, and what the type of world adds, such as its size."""
    inputs: tuple[Path, ...] = ()
    """The files that were read, which no output may replace."""

    def to_dict(self) -> dict[str, Any]:
        graph = self.world.graph
        names = {OUTSIDE: None} | {index: room.name for index, room in enumerate(graph.rooms)}
        exits = [
            {
                "name": way.name,
                "room": names[way.room],
                "to": names[way.to],
                "labels": sorted(way.labels),
                "position": way.position,
            }
            for way in graph.exits
        ]
        return self.facts | {"exits": exits}

    def picture(self, path: str | Path | None = None, *, force: bool = False) -> Any:
        """The map as a PIL image, also written to `path` as a PNG. `force` replaces a file that is there."""
        from roomwise.report.drawing import encode
        from roomwise.report.picture import map_picture

        if path is not None and Path(path).suffix.lower() != ".png":
            raise InputError("the picture is a PNG, so its name must end in .png", path)
        picture = map_picture(self.world)
        if path is not None:
            write_output(Path(path), encode(picture, compress_level=3), force=force, inputs=self.inputs)
        return picture

    def save_cut(self, path: str | Path, *, force: bool = False) -> None:
        """Write the cut of an imported map as a file to edit and load again. `force` replaces a file that is there."""
        if not hasattr(self.world, "cut_text"):
            cause = (
                "a ROS map needs --world floorplan"
                if isinstance(self.world, Physical)
                else "this map names its own rooms"
            )
            raise InputError(f"--save-cut is for imported floor plans and uncut environments; {cause}")
        if Path(path).suffix.lower() != (ending := getattr(self.world, "cut_suffix", ".cut")):
            raise InputError(f"a cut is loaded by its ending, so its name must end in {ending}", path)
        write_output(Path(path), self.world.cut_text().encode(), force=force, inputs=self.inputs)

    def __repr__(self) -> str:
        facts = {name: value for name, value in self.facts.items() if value is not None and name != "notes"}
        lines = [f"{name.replace('_', ' ')}: {_text(value)}" for name, value in facts.items()]
        lines += [f"note: {note}" for note in self.facts.get("notes", ())]
        picture = _text_map(self.world) or _room_table(self.world)
        return "\n".join(printable(line) for line in lines) + (f"\n\n{picture}" if picture else "")

    def _repr_html_(self) -> str:
        from roomwise.report.page import map_html

        return map_html(self.world)


def map(map: str | Path | None = None, *, config: str | Path | None = None, **options: Any) -> MapSummary:
    """The rooms and doors of a map. It needs no goal."""
    job = prepare(map, config, options)
    graph = job.built.graph
    counts = {"world": job.config.world["name"], "rooms": len(graph.rooms), "doors": graph.doors}
    sizes = dict.fromkeys(("width", "height", "free_cells"))
    facts = counts | sizes | {"places": sorted(graph.labels)} | dict(job.type.describe(job.built))
    return MapSummary(job.built, facts, tuple(file.absolute() for file in job.inputs))


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({_text(part)})" if isinstance(part, dict) else f"{key} {part}" for key, part in value.items()
        )
    return (", ".join(str(part) for part in value) or "none") if isinstance(value, list) else str(value)


def _text_map(world: World) -> str | None:
    """The map in characters, with each room's name in it, if it fits a terminal."""
    if not (isinstance(world, Zoned) and isinstance(world, Mapped)):
        return None
    zones, graph = world.zones(), world.graph  # type: ignore[attr-defined]
    if zones.shape[0] > _MOST_ROWS or zones.shape[1] > _MOST_COLUMNS:
        return None
    cells = np.where(zones >= 0, " ", np.where(world.backdrop().mean(2) < _DARK, "#", "+"))
    for way in graph.exits:
        if way.position and not way.door and (way.labels or way.room == OUTSIDE):
            mark = "I" if way.room == OUTSIDE else "G" if "goal" in way.labels else printable(min(way.labels))[0]
            cells[round(way.position[0]), round(way.position[1])] = mark
    for index, room in enumerate(graph.rooms):
        name = printable(room.name)
        row, column = (round(part) for part in room.position or (0, 0))
        spot = np.s_[row, max(column - len(name) // 2, 0) : column - len(name) // 2 + len(name)]
        if ((zones[spot] == index) & (cells[spot] == " ")).sum() == len(name):
            cells[spot] = list(name)
    return "\n".join("".join(row).rstrip() for row in cells)


def _room_table(world: World) -> str | None:
    graph = world.graph
    if len(graph.rooms) > _MOST_ROOMS:
        return None
    shown = [way for way in graph.exits if way.targetable or way.to != way.room]
    exits = [[way.name for way in shown if way.room == index] for index in range(len(graph.rooms))]
    return table(
        [{"room": room.name, "exits": ", ".join(names)} for room, names in zip(graph.rooms, exits, strict=True)]
    )
