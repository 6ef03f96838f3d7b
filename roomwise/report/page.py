"""The HTML report, one self-contained page, and the HTML that a notebook shows for a map or a result."""

import base64
import hashlib
import shlex
from collections import Counter
from dataclasses import asdict
from functools import cache
from itertools import groupby, takewhile
from operator import attrgetter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

import roomwise
from rooms.graph import RoomGraph
from rooms.protocol import World
from roomwise.formatting import duration, rate
from roomwise.job import OBJECT
from roomwise.report import animation, charts, drawing, risk, wording
from roomwise.report.drawing import AGENT, encode, paint, sprite_style
from roomwise.report.drives import CLIP_SECONDS, HEADINGS
from roomwise.report.footage import MAX_STEPS, Footage, footage_of, stored_footage
from roomwise.report.picture import map_picture
from roomwise.report.reactions import reactions_met
from roomwise.report.recording import RecordedEpisode
from roomwise.report.scene import MapScene
from roomwise.report.site import COLOURS, SPEED_BANDS, SiteView, site_picture
from roomwise.storage.layout import PLAN, REPORT, TRIPS
from roomwise.storage.records import Candidate, ResultData
from roomwise.storage.run import Run
from roomwise.summaries import worst_trip
from roomwise.trips import TripResults
from synthesis.certificates.driving import assumed_by_all, assumed_by_shield, unproved
from synthesis.certificates.registry import find_method
from synthesis.results import Verification, joint_confidence
from synthesis.simulation.driving import EXAMPLES
from synthesis.simulation.records import Ending

_MAX_STILLS, _STILL_STEPS = 12, 25
_NOTEBOOK_PIXELS = 640
_TEMPLATES = Path(__file__).with_name("templates")


def write_report(run: Run, world: World | None = None, candidate: Candidate | None = None) -> Path:
    """Write the report into the run folder, and return its path. `world` and `candidate` only save loading them."""
    result, config, stale = run.outcome, run.certified_config, run.stale()
    verification = candidate.verification if candidate and candidate.verification else run.verification
    # A plan that has changed is not the one that the result speaks of.
    drawable = not any(reason.startswith(PLAN) for reason in stale)
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("report.js", "player.js", "drive.js"))
    text = _render(
        "report.html",
        title=Path(config.map).name if config.map else config.world.get("name", ""),
        version=roomwise.__version__,
        commands=run.repeat_commands(),
        folder=str(run.path.resolve()),
        began=run.command,
        stale=stale if result else [],
        config=config,
        result=result,
        method=result and find_method(result.certified.method),
        headline=wording.headline(result, stale),
        verification=verification,
        learning=charts.learning_charts(run.curves),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **(_trip_section(run, None if stale else result) if run.has(TRIPS) else {}),
        **(_plan_sections(run, result, verification, world, candidate) if result and drawable else {}),
    )
    run.write(REPORT, text.encode(errors="backslashreplace"))
    return run.path / REPORT


def _trip_section(run: Run, result: ResultData | None) -> dict[str, Any]:
    """`result` is the certificate that stands beside the trips. Stale trips show no figure."""
    if reasons := run.stale(TRIPS):
        return {"stale_trips": reasons}
    trips = run.parse(TRIPS, TripResults.from_json)
    certificates = [case.certified for case in trips.cases] + ([result.certified] if result else [])
    return {
        "trips": trips,
        "tables": [list(cases) for _, cases in groupby(trips.cases, attrgetter("trip", "ends", "spec", "deadline"))],
        "together": joint_confidence(certificates),
    }


def _plan_sections(
    run: Run, result: ResultData, verification: Verification | None, world: World | None, candidate: Candidate | None
) -> dict[str, Any]:
    if (plan := candidate.plan if candidate else run.plan) is None:
        return {}
    risks = risk.assess(plan.graph, result)
    footage = footage_of(run, result, plan, risks, world, candidate.trained.policies if candidate else None)
    scene, models = footage.scene(plan.graph), candidate.leg_models if candidate else run.leg_models
    rows = charts.comparisons(risks)
    return {
        "scene": scene,
        "footage": footage,
        "site": footage.site,
        "drives": _drives(footage.site) if footage.site and footage.site.watchable else None,
        "risks": risks,
        "reactions": reactions_met(plan, risks),
        "map_shapes": risks.shapes(scene, marks=_spot_shapes(footage)),
        "player": _player(scene, footage.replays) if footage.replays else None,
        "stills": _stills(scene, footage.replays),
        "watchable": {
            (episode.room(plan.graph), charts.cause(episode.ending)): number
            for number, episode in enumerate(footage.replays)
            if episode.ending != Ending.SUCCESS
        },
        "failures": charts.failure_rows(result.measured, risks) if result.measured else [],
        "comparisons": rows,
        "axis_end": charts.comparison_axis_end(rows),
        "chains": charts.diagrams(models, plan, risks, verification) if models else [],
    }


def _spot_shapes(footage: Footage) -> list[drawing.Shape]:
    """A dot wherever an episode failed, larger where several did."""
    found: list[drawing.Shape] = []
    for (kind, *point), count in Counter(footage.spots).most_common():
        here, grown = [np.array(point)], min(count, 40) ** 0.3
        colour = drawing.FAILURE if kind == "hit" else drawing.TIMEOUT
        found.append(drawing.discs(here, drawing.PAPER, 0.55 * grown, 6 * grown))
        found.append(drawing.discs(here, colour, 0.43 * grown, 4.5 * grown))
    return found


def _player(scene: MapScene, episodes: list[RecordedEpisode]) -> dict[str, Any]:
    """The data for player.js. Sprite kinds and captions are indexed, since they repeat."""
    kinds: dict[str, int] = {}
    items = []
    for episode in episodes:
        captions: dict[str, int] = {}
        frames = [
            {
                "step": one.frame.step,
                "event": one.frame.event,
                "agent": one.agent[1:],
                "sprites": [(kinds.setdefault(kind, len(kinds)), row, column) for kind, row, column in one.sprites],
                "caption": captions.setdefault(one.caption, len(captions)),
                "camera": one.frame.camera and data_url(one.frame.camera, "jpeg"),
            }
            for one in animation.caption_frames(scene, episode)
        ]
        success, first, steps = episode.ending == Ending.SUCCESS, episode.frames[0].step, episode.frames[-1].step
        room = scene.graph.rooms[episode.room(scene.graph)].name
        items.append(
            {
                "name": "Success" if success else f"{wording.ENDINGS[episode.ending]} in {room}",
                "success": success,
                "about": f"The episode with seed {episode.seed}, run again."
                + (f" These are its last {steps - first} steps." if first else "")
                + (" It is long, so some of its steps are skipped." if len(frames) <= steps - first else ""),
                "steps": steps,
                "frames": frames,
                "captions": list(captions),
            }
        )
    styles = [{"kind": kind, "agent": kind in (AGENT, "power"), **sprite_style(kind)._asdict()} for kind in kinds]
    follow_width, size = animation.follow_width(scene), animation.sprite_size(scene)
    return {"replays": items, "looks": styles, "sight": follow_width, "size": size}


def _drives(site: SiteView) -> dict[str, Any]:
    """The data for drive.js."""
    trips = [asdict(trip) | {"path": None, "caption": trip.caption} for trip in site.watchable]
    return {"trips": trips, "extent": site.extent, "radius": site.robot_radius, "colours": COLOURS}


def _stills(scene: MapScene, episodes: list[RecordedEpisode]) -> list[dict[str, Any]]:
    """The last frame of each of the first failed episodes, with the agent's trail."""
    failed = [(number, episode) for number, episode in enumerate(episodes) if episode.ending != Ending.SUCCESS]
    stills = []
    for number, episode in failed[:_MAX_STILLS]:
        *before, last = animation.caption_frames(scene, episode)[-_STILL_STEPS:]
        # A lost life may put the agent back, which is no step to draw.
        since = list(takewhile(lambda one: one.frame.event != "hit", reversed(before)))
        trail = np.array([one.agent[1:] for one in (last, *since)])
        stills.append({"number": number, "captioned": last, "view": animation.close_up(scene, last), "trail": trail})
    return stills


def data_url(image: bytes, format: str = "png") -> str:
    return f"data:image/{format};base64,{base64.b64encode(image).decode()}"


def _path(strokes: list[np.ndarray]) -> str:
    """SVG path data. A stroke of no length still has its round ends, and so makes a disc."""
    return "".join(
        "M" + " ".join(f"{column:g} {row:g}" for row, column in np.round(stroke, 2).tolist()) + "h0"
        for stroke in strokes
    )


def _outline(strokes: list[np.ndarray]) -> str:
    """SVG path data, for points that are x and y."""
    return _path([np.asarray(stroke)[:, ::-1] for stroke in strokes])


def _short_number(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:g}{letter}"
    return f"{number:g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    words = (wording.percent, wording.at_least, wording.at_most, wording.exactly, wording.counted)
    environment.filters |= {function.__name__: function for function in words}
    environment.filters |= {"commas": "{:,}".format, "short": _short_number, "path": _path, "data_url": data_url}
    environment.filters |= {"quote": shlex.quote, "outline": _outline, "rate": rate, "duration": duration}
    environment.filters["figure"] = lambda number: "–" if number is None else f"{number:.3f}"
    environment.globals |= {"drawing": drawing, "risk": risk, "charts": charts, "animation": animation}
    environment.globals |= {"object": OBJECT, "max_steps": MAX_STEPS}
    environment.globals |= {"colours": COLOURS, "speed_bands": SPEED_BANDS, "headings": HEADINGS}
    environment.globals |= {"clip_seconds": CLIP_SECONDS, "examples": EXAMPLES}
    helpers = (worst_trip, assumed_by_all, assumed_by_shield, unproved)
    environment.globals |= {function.__name__: function for function in helpers}
    return environment


def _render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def map_html(world: World) -> str:
    return _render("notebook.html", graph=world.graph, picture=encode(map_picture(world), compress_level=3))


def result_html(result: ResultData, graph: RoomGraph, folder: Path | None) -> str:
    """The claim, the three figures and the plan. A result with no folder has no backdrop, so its rooms are discs."""
    footage = stored_footage(Run(folder), result) if folder else None
    scene = (footage or Footage()).scene(graph)
    scale = _NOTEBOOK_PIXELS / max(scene.view.width, scene.view.height)
    if footage and footage.site:
        image = site_picture(footage.site)
    else:
        image = paint(scene, risk.assess(graph, result).shapes(scene), scene.view, scale)
    picture = encode(image, compress_level=3)
    return _render("notebook.html", result=result, headline=wording.headline(result, ()), picture=picture)
