"""The report: one page that needs nothing beside it."""

import base64
import hashlib
import shlex
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from pydantic import TypeAdapter

import roomwise
from rooms.protocol import World
from roomwise.report import charts, diagrams, playback, risk, shapes, wording
from roomwise.report.footage import Footage, footage_of
from roomwise.report.recording import Replay
from roomwise.report.scene import Scene
from roomwise.report.sprites import AGENT, look
from roomwise.result import Candidate, Outcome
from roomwise.runs import PLAN, Run
from roomwise.trips import TRIPS, TripResults
from synthesis.crossings import Ending
from synthesis.results import Verification

REPORT = "report.html"
_TEMPLATES = Path(__file__).with_name("templates")


def write_report(run: Run, world: World | None = None, candidate: Candidate | None = None) -> Path:
    """Write the run's report. Giving its world and what was certified only saves loading them."""
    outcome, config, stale = run.outcome, run.config, run.stale()
    verification = candidate.verification if candidate and candidate.verification else run.verification
    # A plan that has changed is not the one that the result speaks of.
    drawable = not any(reason.startswith(PLAN) for reason in stale)
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("report.js", "player.js"))
    text = template("report.html").render(
        title=Path(config.map).name if config.map else config.world.get("name", ""),
        version=roomwise.__version__,
        command=shlex.join(run.command),
        config=config,
        outcome=outcome,
        verdict=wording.verdict(outcome, stale),
        verification=verification,
        trips=run.parse(TRIPS, TypeAdapter(TripResults).validate_json) if run.has(TRIPS) and not stale else None,
        learning=charts.learning_charts(run.curves),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **(_plan_sections(run, outcome, verification, world, candidate) if outcome and drawable else {}),
    )
    run.write(REPORT, text.encode(errors="backslashreplace"))
    return run.path / REPORT


def _plan_sections(
    run: Run, outcome: Outcome, verification: Verification | None, world: World | None, candidate: Candidate | None
) -> dict[str, Any]:
    if (plan := candidate.plan if candidate else run.plan) is None:
        return {}
    risks = risk.assess(plan.graph, outcome)
    footage = footage_of(run, outcome, plan, risks, world, candidate.trained.policies if candidate else None)
    scene, survey = footage.scene(plan.graph), candidate.survey if candidate else run.survey
    rows = charts.comparisons(risks)
    return {
        "scene": scene,
        "footage": footage,
        "risks": risks,
        "drawing": risks.shapes(scene, marks=_spot_shapes(footage)),
        "player": _player(scene, footage.replays) if footage.replays else None,
        "failures": charts.failure_rows(outcome.measured, risks) if outcome.measured else [],
        "comparisons": rows,
        "reach": charts.comparison_reach(rows),
        "chains": diagrams.diagrams(survey, plan, risks, verification) if survey else [],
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
