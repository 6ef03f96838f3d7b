"""The report: one page that needs nothing beside it."""

import base64
import hashlib
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

import roomwise
from latent.policies import Policies
from rooms.protocol import World
from roomwise.report import charts, diagrams, playback, risk, shapes, wording
from roomwise.report.footage import Footage, certified_plan, footage_of
from roomwise.report.recording import Replay
from roomwise.report.scene import Scene
from roomwise.report.sprites import AGENT, look
from roomwise.result import Outcome
from roomwise.runs import Run
from synthesis.crossings import Ending

REPORT = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")


def write_report(run: Run, world: World | None = None, policies: Policies | None = None) -> Path:
    """Write the run's report. Giving its world and policies only saves loading them."""
    outcome, config = run.outcome, run.config
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("report.js", "player.js"))
    text = template("report.html").render(
        title=Path(config.map).name if config.map else config.world.get("name", ""),
        version=roomwise.__version__,
        command=shlex.join(run.command),
        config=config,
        outcome=outcome,
        verdict=wording.verdict(outcome, run.stale()),
        verification=run.verification,
        learning=charts.learning_charts(run.curves),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **(_plan_sections(run, outcome, world, policies) if outcome else {}),
    )
    run.write(REPORT, text.encode(errors="backslashreplace"))
    return run.path / REPORT


def _plan_sections(run: Run, outcome: Outcome, world: World | None, policies: Policies | None) -> dict[str, Any]:
    if (plan := certified_plan(run)) is None:
        return {}
    risks = risk.assess(plan.graph, outcome)
    footage = footage_of(run, outcome, plan, risks, world, policies)
    scene, survey = footage.scene(plan.graph), run.survey
    rows = charts.comparisons(risks)
    return {
        "scene": scene,
        "footage": footage,
        "risks": risks,
        "drawing": risks.shapes(scene) + _spot_shapes(scene, footage),
        "player": _player(scene, footage.replays) if footage.replays else None,
        "failures": charts.failure_rows(outcome.measured, risks) if outcome.measured else [],
        "comparisons": rows,
        "reach": charts.comparison_reach(rows),
        "chains": diagrams.diagrams(survey, plan, risks, run.verification) if survey else [],
    }


def _spot_shapes(scene: Scene, footage: Footage) -> list[shapes.Shape]:
    found: list[shapes.Shape] = []
    for kind, colour in (("timeout", shapes.TIMEOUT), ("hit", shapes.FAILURE)):
        points = [np.array(spot[1:]) for spot in footage.spots if spot.kind == kind]
        found += [shapes.discs(points, shapes.PAPER, 0.8, 8), shapes.discs(points, colour, 0.6, 6)]
    return found


def _player(scene: Scene, replays: list[Replay]) -> dict[str, Any]:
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
        success, steps = replay.ending == Ending.SUCCESS, replay.frames[-1].step
        episodes.append(
            {
                "name": "Success" if success else f"Failure: {wording.ENDINGS[replay.ending].lower()}",
                "success": success,
                "about": f"The episode with seed {replay.seed}, run again."
                + (" It is long, so some of its steps are skipped." if len(frames) <= steps else ""),
                "steps": steps,
                "frames": frames,
                "captions": list(captions),
            }
        )
    looks = [{"kind": kind, "agent": kind in (AGENT, "power"), **look(kind)._asdict()} for kind in kinds]
    return {"replays": episodes, "looks": looks, "sight": playback.sight(scene), "size": playback.sprite_size(scene)}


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
    environment.filters["figure"] = lambda number: "–" if number is None else f"{number:.3f}"
    environment.globals |= {
        "shapes": shapes,
        "risk": risk,
        "charts": charts,
        "diagrams": diagrams,
        "playback": playback,
    }
    return environment
