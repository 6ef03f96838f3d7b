"""What a deployment needs of a grid world: the arrays that `Tracker` reads, and its code."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from rooms.grid import features, pursuit, scene, tracker
from rooms.grid.tables import PAD, Tables


def distance_field(tables: Tables, exit: int) -> tuple[np.ndarray, int, int]:
    """The steps to an exit over its room's patch, with the map's row and column of the patch's corner."""
    room = tables.rooms[tables.exits["room"][exit]]
    field = tables.fields[tables.exits["field"][exit] :][: room["height"] * room["width"]]
    return field.reshape(room["height"], room["width"]), int(room["top"]) - PAD, int(room["left"]) - PAD


def pack_kit(tables: Tables, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
    """Of the distance fields it keeps those of `targets`."""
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
        "fields": np.concatenate([tables.fields[:0], *fields]),
    }
    return arrays, [Path(str(module.__file__)) for module in (scene, pursuit, features, tracker)]
