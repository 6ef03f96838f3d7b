"""A run's models and controller, in other tools' formats."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from rooms.errors import InputError, suggestion
from roomwise.storage.outputs import check_output, write_output
from roomwise.storage.run import Run, open_run
from synthesis.results import Leg

FORMATS = ["prism", "drn", "plan", "onnx"]


def export(
    folder: str | Path | Run,
    format: str,
    out: str | Path,
    *,
    planned: bool = False,
    entrance: str | None = None,
    exit: str | None = None,
    policy: str | None = None,
    force: bool = False,
    code: Iterable[str | Path] | None = None,
) -> Path:
    """Write the stitched MDP, the frozen plan's chain (`planned`), or one leg's latent chain (`entrance` and `exit`)
    as "prism" or "drn"; the plan by names as "plan"; or the controller as "onnx"."""
    run, out, format = open_run(folder, code), Path(out), format.lower()
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}{suggestion(format, FORMATS)}")
    if format not in ("prism", "drn") and (planned or entrance or exit or policy):
        raise InputError("--planned, --entrance, --exit and --policy are for the formats prism and drn")
    check_output(out, force=force, inputs=run.code)
    if (plan := run.plan) is None:
        raise run.lacks("plan")
    run.warn_if_stale()
    if format == "onnx":
        from roomwise.deploy.export import export_onnx

        return export_onnx(run, out, force)[0]
    text = plan.to_json() if format == "plan" else _model(run, format, planned, entrance, exit, policy)
    write_output(out, text.encode(), force=force, inputs=run.code)
    return out


def _model(run: Run, format: str, planned: bool, entrance: str | None, exit: str | None, policy: str | None) -> str:
    from synthesis.mdp.export import latent_chain, stitched

    plan, leg_models = run.plan, run.leg_models
    language: Literal["prism", "drn"] = "prism" if format == "prism" else "drn"
    if plan is None or leg_models is None:
        raise run.lacks("stitched model")
    if not (entrance or exit or policy):
        return stitched(plan, leg_models, run.config.planner, language, planned)
    if not (entrance and exit) or planned:
        raise InputError(
            "a latent chain takes both --entrance and --exit, as `roomwise verify` names them, and no --planned"
        )
    ways = {way.name: way for way in plan.graph.exits}
    for name in (entrance, exit):
        if name not in ways:
            hint = suggestion(name, list(ways)[:50])
            raise InputError(f"the map has no exit or start named {name!r}{hint}", run.path)
    serving = [policy] if policy else run.trained().policies.serving(ways[exit])
    if len(serving) != 1:
        raise InputError(f"give --policy: one of {', '.join(serving or plan.policies)}", run.path)
    leg = Leg(plan.graph.rooms[ways[entrance].to].name, entrance, exit, serving[0])
    return latent_chain(leg_models, plan.graph, leg, language, plan.policies)
