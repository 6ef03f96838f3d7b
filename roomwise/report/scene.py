"""Where to draw a world's rooms and exits."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import numpy as np
from PIL import Image, ImageChops

from rooms.graph import OUTSIDE, Exit, RoomGraph
from rooms.protocol import Mapped, World, Zoned

_SPACING = 20.0
"""Between joined rooms, in a layout of our own."""
_FEW_ROOMS = 120
"""The most rooms for the Kamada-Kawai layout, whose cost is quadratic."""


class Viewport(NamedTuple):
    """A rectangle, in the units of `Position`."""

    top: float
    left: float
    height: float
    width: float


@dataclass(frozen=True)
class MapScene:
    graph: RoomGraph
    backdrop: Image.Image | None
    """The world's backdrop, one pixel per unit."""
    zoned: bool
    """Whether the rooms are tinted on the backdrop. Otherwise each is drawn as a disc."""
    rooms: np.ndarray
    """float [room, 2]: row and column."""
    exits: np.ndarray
    """float [exit, 2]: row and column."""
    span: float
    """About how wide a room is. Arrows and text are sized by it."""
    view: Viewport


def paint_backdrop(world: World, colours: np.ndarray) -> tuple[Image.Image | None, bool]:
    """The backdrop, if the world has one, and whether its rooms could be tinted with `colours`, uint8 [room, RGB]."""
    if not isinstance(world, Mapped) or not _placed(world.graph):
        return None, False
    backdrop = Image.fromarray(world.backdrop())
    if not isinstance(world, Zoned):
        return backdrop, False
    tints = np.vstack([colours, [255, 255, 255]]).astype(np.uint8)
    return ImageChops.multiply(backdrop, Image.fromarray(tints.take(world.zones(), axis=0))), True


def build_scene(graph: RoomGraph, backdrop: Image.Image | None = None, zoned: bool = False) -> MapScene:
    """Use the graph's own positions where it has them, and lay it out otherwise."""
    placed = _placed(graph)
    rooms = np.array([room.position for room in graph.rooms], float) if placed else _lay_out(graph)
    pairs = np.array([(exit.room, exit.to) for exit in graph.exits if _is_door(exit)], int).reshape(-1, 2)
    lengths = np.linalg.norm(rooms[pairs[:, 0]] - rooms[pairs[:, 1]], axis=1)
    span = float(np.median(lengths[lengths > 0])) if lengths.any() else min(backdrop.size) if backdrop else _SPACING
    exits = _place_exits(graph, rooms, span, placed)
    if backdrop:
        view = Viewport(-0.5, -0.5, backdrop.height, backdrop.width)
    else:
        points = np.vstack([rooms, exits])
        low, high = points.min(axis=0) - 0.4 * span, points.max(axis=0) + 0.4 * span
        view = Viewport(*low.tolist(), *(high - low).tolist())
    return MapScene(graph, backdrop, zoned, rooms, exits, span, view)


def room_network(graph: RoomGraph) -> nx.Graph:
    """The rooms, joined where a door joins them."""
    network = nx.empty_graph(len(graph.rooms))
    network.add_edges_from((exit.room, exit.to) for exit in graph.exits if _is_door(exit))
    return network


def _placed(graph: RoomGraph) -> bool:
    return all(room.position is not None for room in graph.rooms)


def _is_door(exit: Exit) -> bool:
    return OUTSIDE not in (exit.room, exit.to) and exit.room != exit.to


def _lay_out(graph: RoomGraph) -> np.ndarray:
    """Columns by distance from the start, then a Kamada-Kawai layout where the rooms are few."""
    network = room_network(graph)
    rooms, first_column = np.zeros((len(graph.rooms), 2)), 0
    starts = {graph.exits[start].to for start in graph.starts}
    for part in nx.connected_components(network):
        for depth, layer in enumerate(nx.bfs_layers(network, min(part & starts or part))):
            # The slight bend lets the stress layout unfold rooms that begin on one line.
            rooms[layer, 0] = np.arange(len(layer)) - (len(layer) - 1) / 2 + 0.05 * (depth % 2)
            rooms[layer, 1] = first_column + depth
        first_column += depth + 1
    if 2 < len(rooms) <= _FEW_ROOMS and nx.is_connected(network):
        eased = np.array(list(nx.kamada_kawai_layout(network, pos=dict(enumerate(rooms))).values()))
        rooms = eased / np.mean([np.linalg.norm(eased[one] - eased[other]) for one, other in network.edges])
    return rooms * _SPACING


def _place_exits(graph: RoomGraph, rooms: np.ndarray, span: float, placed: bool) -> np.ndarray:
    """Doors go side by side between their rooms; starts, places and doors off the map go round theirs."""
    exits = np.zeros((len(graph.exits), 2))
    between: dict[tuple[int, int], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    around: dict[int, list[int]] = defaultdict(list)
    for index, exit in enumerate(graph.exits):
        if placed and exit.position is not None:
            exits[index] = exit.position
        elif _is_door(exit):
            between[min(exit.room, exit.to), max(exit.room, exit.to)][exit.door].append(index)
        else:
            around[max(exit.room, exit.to)].append(index)
    for (one, other), doors in between.items():
        down, right = rooms[other] - rooms[one]
        for number, ways in enumerate(doors.values()):
            aside = 0.5 * ((number + 0.5) / len(doors) - 0.5)
            exits[ways] = rooms[one] + (down / 2 + aside * right, right / 2 - aside * down)
    for room, indices in around.items():
        for number, index in enumerate(indices):
            angle = 2 * math.pi * number / len(indices) + math.pi / 4
            exits[index] = rooms[room] + 0.27 * span * np.array([math.sin(angle), -math.cos(angle)])
    return exits
