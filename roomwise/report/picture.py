"""The picture of a map: its rooms, doors, starts and places."""

import math

import networkx as nx
import numpy as np
from PIL import Image, ImageDraw

from rooms.protocol import Scaled, World
from roomwise.report.drawing import INK, PAPER, door_marks, font, landmarks, paint, room_labels, room_shapes
from roomwise.report.scene import MapScene, build_scene, paint_backdrop, room_network
from roomwise.report.site import SiteView, site_picture

_TINTS = np.array(
    [(214, 231, 255), (218, 244, 220), (255, 224, 228), (233, 224, 255), (255, 248, 205), (205, 243, 245)], np.uint8
)
_SIDE, _LONGEST_SIDE = 900, 4096
_ROOM_PIXELS = 40
_MARGIN = 44


def map_picture(world: World) -> Image.Image:
    """The map with neighbouring rooms in different colours."""
    if isinstance(world, Scaled):
        return site_picture(SiteView.of(world))
    graph = world.graph
    numbers = nx.greedy_color(room_network(graph))
    colours = _TINTS[[numbers[room] % len(_TINTS) for room in range(len(graph.rooms))]]
    scene = build_scene(graph, *paint_backdrop(world, colours))
    shapes = room_shapes(scene, colours) + ([door_marks(scene)] if scene.backdrop else [])
    shapes += room_labels(scene, {index: room.name for index, room in enumerate(graph.rooms)}) + landmarks(scene)
    scale = _scale(scene)
    picture = paint(scene, shapes, scene.view, scale)
    return _with_rulers(picture, scale) if scene.backdrop else picture


def _scale(scene: MapScene) -> float:
    longest = max(scene.view.width, scene.view.height)
    scale = min(max(_SIDE / longest, _ROOM_PIXELS / scene.span), _LONGEST_SIDE / longest)
    return math.floor(scale) if scene.backdrop and scale >= 1 else min(scale, 200 / scene.span)


def _with_rulers(picture: Image.Image, scale: float) -> Image.Image:
    """Number the rows and columns, so that a start or a goal can be read off."""
    sheet = Image.new("RGB", (picture.width + _MARGIN + 16, picture.height + _MARGIN), PAPER)
    top = _MARGIN - 16
    sheet.paste(picture, (_MARGIN, top))
    draw = ImageDraw.Draw(sheet)
    stride = next(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000) if step * scale >= 60)
    for column in range(0, round(picture.width / scale), stride):
        x = _MARGIN + (column + 0.5) * scale
        draw.line((x, top - 4, x, top), INK)
        draw.text((x, top - 7), str(column), INK, font(12), "ms")
    for row in range(0, round(picture.height / scale), stride):
        y = top + (row + 0.5) * scale
        draw.line((_MARGIN - 4, y, _MARGIN, y), INK)
        draw.text((_MARGIN - 7, y), str(row), INK, font(12), "rm")
    return sheet
