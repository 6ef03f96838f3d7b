"""Maps and results in a notebook: still HTML, since notebooks may strip scripts and style sheets."""

from pathlib import Path

from PIL import Image

from rooms.graph import RoomGraph
from rooms.protocol import World
from roomwise.report.footage import Footage, stored_footage
from roomwise.report.page import template
from roomwise.report.picture import map_picture
from roomwise.report.raster import encode, paint
from roomwise.report.risk import assess
from roomwise.report.wording import verdict
from roomwise.runs import Run
from roomwise.storage.records import Outcome

_SIDE = 640


def map_html(world: World) -> str:
    return template("notebook.html").render(graph=world.graph, picture=_png(map_picture(world)))


def result_html(result: Outcome, graph: RoomGraph, folder: Path | None) -> str:
    """The claim, the three figures and the plan. A result with no folder has no backdrop, so its rooms are discs."""
    footage = stored_footage(Run(folder), result) if folder else None
    scene = (footage or Footage()).scene(graph)
    scale = _SIDE / max(scene.view.width, scene.view.height)
    picture = paint(scene, assess(graph, result).shapes(scene), scene.view, scale)
    return template("notebook.html").render(outcome=result, verdict=verdict(result, ()), picture=_png(picture))


def _png(picture: Image.Image) -> bytes:
    return encode(picture, compress_level=3)
