"""Small ROS maps that the robot's benchmarks draw for themselves, and driving on them without a planner."""

from pathlib import Path

import networkx as nx
import numpy as np
from PIL import Image
from skimage.draw import line

PIXEL = 0.05

CORNERS = {
    "size": (14, 10),
    "boxes": [
        *[(4.0, 0, 4.1, 2.0), (4.0, 2.9, 4.1, 6.5), (4.0, 7.8, 4.1, 10), (0, 5.0, 1.5, 5.3), (2.5, 5.0, 4.0, 5.3)],
        *[(5.8, 1.6, 6.6, 4.4), (8.2, 1.6, 9.0, 4.4), (5.8, 6.0, 9.0, 6.05), (10.8, 0, 11.0, 3.0)],
        *[
            (6.5, 8.0, 7.0, 8.5),
            (8.7, 7.9, 9.0, 8.2),
            (2.0, 2.4, 2.15, 2.55),
            (12.4, 4.4, 14, 4.6),
            (12.0, 2.0, 12.5, 2.2),
        ],
    ],
    "lines": [(10.5, 6.0, 12.4, 8.4)],
}
"""Doors of 0.9 to 1.3 m, shelves, thin walls, pillars and a slanted wall. Boxes are left, bottom, right and top."""
CORNER_PLACES = {
    "a": (1.2, 1.2),
    "b": (2.8, 3.8),
    "c": (2.0, 7.2),
    "d": (5.0, 4.6),
    "e": (7.4, 0.8),
    "f": (7.4, 3.2),
    "g": (7.8, 7.0),
    "h": (9.9, 2.2),
    "i": (12.6, 6.2),
    "j": (10.4, 8.8),
    "k": (12.8, 1.0),
}


def draw(path, size, boxes=(), lines=(), ragged=0.0):
    """Write a ROS map to the YAML file `path`. A share `ragged` of the pixels beside walls are blocked too."""
    blocked = np.zeros(np.rint(np.divide(size[::-1], PIXEL)).astype(int), bool)
    for left, bottom, right, top in np.rint(np.divide(boxes, PIXEL)).astype(int):
        blocked[bottom:top, left:right] = True
    for x, y, to_x, to_y in np.rint(np.divide(lines, PIXEL)).astype(int):
        blocked[line(y, x, to_y, to_x)] = True
    beside = np.roll(blocked, 1, 1) | np.roll(blocked, -1, 1)
    blocked |= beside & (np.random.default_rng(0).random(blocked.shape) < ragged)
    path = Path(path)
    Image.fromarray(np.where(blocked[::-1], 0, 254).astype(np.uint8)).save(path.with_suffix(".png"))
    path.write_text(
        f"image: {path.stem}.png\nresolution: {PIXEL}\norigin: [0, 0, 0]\nnegate: 0\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return path


def places(points):
    """The setting `places` for named (x, y)."""
    return {name: {"xy": list(xy)} for name, xy in points.items()}


def next_exits(graph):
    """[entrance, place's exit]: the exit to aim for, on the way with the fewest doors."""
    rooms = nx.DiGraph((exit.room, exit.to, {"exit": index}) for index, exit in enumerate(graph.exits) if exit.door)
    table = np.full((len(graph.exits),) * 2, -1, np.int32)
    for goal, place in enumerate(graph.exits):
        for entrance, exit in enumerate(graph.exits if place.room == place.to else ()):
            way = [] if exit.to == place.room else nx.shortest_path(rooms, exit.to, place.room)
            table[entrance, goal] = rooms.edges[way[:2]]["exit"] if way else goal
    return table
