"""The report: one page that needs nothing beside it."""

import base64
import hashlib
import shlex
from collections import Counter
from functools import cache
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from PIL import Image

import roomwise
from rooms.graph import RoomGraph
from rooms.protocol import World
from roomwise.job import OBJECT
from roomwise.report import animation as playback
from roomwise.report import charts, risk, wording
from roomwise.report import charts as diagrams
from roomwise.report import drawing as shapes
from roomwise.report.drawing import AGENT, encode, look, paint
from roomwise.report.footage import MOST_STEPS, Footage, footage_of, stored_footage
from roomwise.report.picture import map_picture
from roomwise.report.recording import RecordedEpisode
from roomwise.report.risk import assess
from roomwise.report.scene import MapScene
from roomwise.report.wording import verdict
from roomwise.storage.layout import PLAN, REPORT, TRIPS
from roomwise.storage.records import Candidate, ResultData
from roomwise.storage.run import Run
from roomwise.trips import Case, TripResults
from synthesis.certificates.registry import find_method
from synthesis.results import Verification, joint_confidence
from synthesis.simulation.records import Ending

_MOST_STILLS, _STILL_STEPS = 12, 25
_TEMPLATES = Path(__file__).with_name("templates")


def write_report(run: Run, world: World | None = None, candidate: Candidate | None = None) -> Path:
    """Write the run's report. Giving its world and what was certified only saves loading them."""
    outcome, config, stale = run.outcome, run.certified_config, run.stale()
    verification = candidate.verification if candidate and candidate.verification else run.verification
    # A plan that has changed is not the one that the result speaks of.
    drawable = not any(reason.startswith(PLAN) for reason in stale)
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("report.js", "player.js"))
    text = template("report.html").render(
        title=Path(config.map).name if config.map else config.world.get("name", ""),
        version=roomwise.__version__,
        commands=run.repeat_commands(),
        folder=str(run.path.resolve()),
        began=run.command,
        stale=stale if outcome else [],
        config=config,
        outcome=outcome,
        method=outcome and find_method(outcome.certified.method),
        verdict=wording.verdict(outcome, stale),
        verification=verification,
        learning=charts.learning_charts(run.curves),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **(_trip_section(run, None if stale else outcome) if run.has(TRIPS) else {}),
        **(_plan_sections(run, outcome, verification, world, candidate) if outcome and drawable else {}),
    )
    run.write(REPORT, text.encode(errors="backslashreplace"))
    return run.path / REPORT


def _trip_section(run: Run, outcome: ResultData | None) -> dict[str, Any]:
    """`outcome` is the certificate that stands beside the trips. Stale trips show no figure."""
    if reasons := run.stale(TRIPS):
        return {"stale_trips": reasons}
    trips = run.parse(TRIPS, TripResults.from_json)
    certificates = [case.certified for case in trips.cases] + ([outcome.certified] if outcome else [])
    return {
        "trips": trips,
        "tables": [list(cases) for _, cases in groupby(trips.cases, _trip)],
        "together": joint_confidence(certificates),
    }


def _trip(case: Case) -> tuple[object, ...]:
    return case.trip, case.ends, case.spec, case.deadline


def _plan_sections(
    run: Run, outcome: ResultData, verification: Verification | None, world: World | None, candidate: Candidate | None
) -> dict[str, Any]:
    if (plan := candidate.plan if candidate else run.plan) is None:
        return {}
    risks = risk.assess(plan.graph, outcome)
    footage = footage_of(run, outcome, plan, risks, world, candidate.trained.policies if candidate else None)
    scene, leg_models = footage.scene(plan.graph), candidate.leg_models if candidate else run.leg_models
    rows = charts.comparisons(risks)
    return {
        "scene": scene,
        "footage": footage,
        "risks": risks,
        "drawing": risks.shapes(scene, marks=_spot_shapes(footage)),
        "player": _player(scene, footage.replays) if footage.replays else None,
        "stills": _stills(scene, footage.replays),
        "watchable": {
            (replay.room(plan.graph), charts.cause(replay.ending)): number
            for number, replay in enumerate(footage.replays)
            if replay.ending != Ending.SUCCESS
        },
        "failures": charts.failure_rows(outcome.measured, risks) if outcome.measured else [],
        "comparisons": rows,
        "reach": charts.comparison_reach(rows),
        "chains": diagrams.diagrams(leg_models, plan, risks, verification) if leg_models else [],
    }


def _spot_shapes(footage: Footage) -> list[shapes.Shape]:
    """A dot wherever an episode failed, larger where several did."""
    found: list[shapes.Shape] = []
    for (kind, *point), count in Counter(footage.spots).most_common():
        here, grown = [np.array(point)], min(count, 40) ** 0.3
        colour = shapes.FAILURE if kind == "hit" else shapes.TIMEOUT
        found += [
            shapes.discs(here, shapes.PAPER, 0.55 * grown, 6 * grown),
            shapes.discs(here, colour, 0.43 * grown, 4.5 * grown),
        ]
    return found


def _player(scene: MapScene, replays: list[RecordedEpisode]) -> dict[str, Any]:
    """What the page's script plays. Kinds and captions are numbered, since they repeat."""
    kinds: dict[str, int] = {}
    episodes = []
    for replay in replays:
        captions: dict[str, int] = {}
        frames = [
            {
                "step": moment.frame.step,
                "event": moment.frame.event,
                "agent": moment.agent[1:],
                "sprites": [(kinds.setdefault(kind, len(kinds)), row, column) for kind, row, column in moment.sprites],
                "caption": captions.setdefault(moment.caption, len(captions)),
                "camera": moment.frame.camera and data_url(moment.frame.camera, "jpeg"),
            }
            for moment in playback.moments(scene, replay)
        ]
        success, first, steps = replay.ending == Ending.SUCCESS, replay.frames[0].step, replay.frames[-1].step
        room = scene.graph.rooms[replay.room(scene.graph)].name
        episodes.append(
            {
                "name": "Success" if success else f"{wording.ENDINGS[replay.ending]} in {room}",
                "success": success,
                "about": f"The episode with seed {replay.seed}, run again."
                + (f" These are its last {steps - first} steps." if first else "")
                + (" It is long, so some of its steps are skipped." if len(frames) <= steps - first else ""),
                "steps": steps,
                "frames": frames,
                "captions": list(captions),
            }
        )
    looks = [{"kind": kind, "agent": kind in (AGENT, "power"), **look(kind)._asdict()} for kind in kinds]
    return {"replays": episodes, "looks": looks, "sight": playback.sight(scene), "size": playback.sprite_size(scene)}


def _stills(scene: MapScene, replays: list[RecordedEpisode]) -> list[dict[str, Any]]:
    """The last moment of each of the first failures, with the way that led to it."""
    failed = [(number, replay) for number, replay in enumerate(replays) if replay.ending != Ending.SUCCESS]
    stills = []
    for number, replay in failed[:_MOST_STILLS]:
        *before, last = playback.moments(scene, replay)[-_STILL_STEPS:]
        # A lost life may put the agent back, which is no step to draw.
        since = list(takewhile(lambda moment: moment.frame.event != "hit", reversed(before)))
        trail = np.array([moment.agent[1:] for moment in (last, *since)])
        stills.append({"number": number, "moment": last, "view": playback.close_up(scene, last), "trail": trail})
    return stills


def data_url(image: bytes, format: str = "png") -> str:
    return f"data:image/{format};base64,{base64.b64encode(image).decode()}"


def _path(strokes: list[np.ndarray]) -> str:
    """SVG path data. A stroke of no length still has its round ends, and so makes a disc."""
    return "".join(
        "M" + " ".join(f"{column:g} {row:g}" for row, column in np.round(stroke, 2).tolist()) + "h0"
        for stroke in strokes
    )


def _short_number(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size:
            return f"{number / size:g}{letter}"
    return f"{number:g}"


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    words = (wording.percent, wording.at_least, wording.at_most, wording.exactly, wording.counted)
    environment.filters |= {function.__name__: function for function in words}
    environment.filters |= {"commas": "{:,}".format, "short": _short_number, "path": _path, "data_url": data_url}
    environment.filters["quote"] = shlex.quote
    environment.filters["figure"] = lambda number: "–" if number is None else f"{number:.3f}"
    environment.globals |= {
        "shapes": shapes,
        "risk": risk,
        "charts": charts,
        "diagrams": diagrams,
        "playback": playback,
        "look": look,
        "object": OBJECT,
        "most_steps": MOST_STEPS,
    }
    return environment


_SIDE = 640


def map_html(world: World) -> str:
    return template("notebook.html").render(graph=world.graph, picture=_png(map_picture(world)))


def result_html(result: ResultData, graph: RoomGraph, folder: Path | None) -> str:
    """The claim, the three figures and the plan. A result with no folder has no backdrop, so its rooms are discs."""
    footage = stored_footage(Run(folder), result) if folder else None
    scene = (footage or Footage()).scene(graph)
    scale = _SIDE / max(scene.view.width, scene.view.height)
    picture = paint(scene, assess(graph, result).shapes(scene), scene.view, scale)
    return template("notebook.html").render(outcome=result, verdict=verdict(result, ()), picture=_png(picture))


def _png(picture: Image.Image) -> bytes:
    return encode(picture, compress_level=3)
