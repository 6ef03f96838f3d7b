"""Maps and results in a notebook: still HTML, since notebooks may strip scripts and style sheets."""

from PIL import Image

from rooms.protocol import World
from roomwise.report.footage import Footage, stored_footage
from roomwise.report.page import template
from roomwise.report.picture import map_picture
from roomwise.report.raster import encode, paint
from roomwise.report.risk import assess
from roomwise.report.wording import verdict
from roomwise.result import Result
from roomwise.runs import Run

_SIDE = 640


def map_html(world: World) -> str:
    return template("notebook.html").render(graph=world.graph, picture=_png(map_picture(world)))


def result_html(result: Result) -> str:
    """The claim, the three figures and the plan. A result with no folder has no backdrop, so its rooms are discs."""
    graph = result.plan.graph
    footage = stored_footage(Run(result.path), result) if result.path else None
    scene = (footage or Footage()).scene(graph)
    scale = _SIDE / max(scene.view.width, scene.view.height)
    picture = paint(scene, assess(graph, result).shapes(scene), scene.view, scale)
    return template("notebook.html").render(outcome=result, verdict=verdict(result, ()), picture=_png(picture))


def _png(picture: Image.Image) -> bytes:
    return encode(picture, compress_level=3)
