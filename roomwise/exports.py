"""A run's models and controller, in other tools' formats."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from rooms.errors import InputError, suggestion
from roomwise.storage.outputs import check_output, write_output
from roomwise.storage.run import Run, open_run

FORMATS = ["prism", "drn", "plan", "onnx"]


def export(
    folder: str | Path | Run,
    format: str,
    out: str | Path,
    *,
    planned: bool = False,
    stepwise: bool = False,
    actions: bool = False,
    entrance: str | None = None,
    exit: str | None = None,
    policy: str | None = None,
    force: bool = False,
    code: Iterable[str | Path] | None = None,
) -> Path:
    """Write a model as "prism" or "drn", the plan by names as "plan", or the controller as "onnx".

    The model is the stitched MDP; or the frozen plan's chain, by crossings (`planned`) or by steps (`stepwise`); or one
    leg's chain (`entrance` and `exit`); or the learned MDP of a `policy` with its `actions`.
    """
    run, out, format = open_run(folder, code), Path(out), format.lower()
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}{suggestion(format, FORMATS)}")
    if format not in ("prism", "drn") and (planned or stepwise or actions or entrance or exit or policy):
        options = "--planned, --stepwise, --actions, --entrance, --exit and --policy"
        raise InputError(f"{options} are for the formats prism and drn")
    if planned + actions + bool(entrance or exit or (policy and not actions)) > 1 or (stepwise and actions):
        raise InputError("choose one model: --planned, --stepwise, --actions, or a leg with both --entrance and --exit")
    check_output(out, force=force, inputs=run.code)
    if (plan := run.plan) is None:
        raise run.lacks("plan")
    run.warn_if_stale()
    if format == "onnx":
        from roomwise.deploy.export import export_onnx

        return export_onnx(run, out, force)[0]
    language: Literal["prism", "drn"] = "prism" if format == "prism" else "drn"
    if format == "plan":
        text = plan.to_json()
    elif actions:
        text = _latent_mdp(run, language, policy)
    else:
        text = _model(run, language, planned, stepwise, entrance, exit, policy)
    write_output(out, text.encode(), force=force, inputs=run.code)
    return out


def _model(
    run: Run,
    language: Literal["prism", "drn"],
    planned: bool,
    stepwise: bool,
    entrance: str | None,
    exit: str | None,
    policy: str | None,
) -> str:
    from synthesis.mdp import export

    plan, leg_models = run.plan, run.leg_models
    if plan is None or leg_models is None:
        raise run.lacks("stitched model")
    if not (stepwise or entrance or exit or policy):
        return export.stitched(plan, leg_models, run.config.planner, language, planned)
    from roomwise.queries import RunModel

    model = RunModel(run, entrance, exit, policy)
    if leg_models.model is None and model.leg is not None:
        return export.latent_chain(leg_models, plan.graph, model.leg, language)
    return export.stepwise(model.chain(leg_models.label_names), language, model.subject)


def _latent_mdp(run: Run, language: Literal["prism", "drn"], name: str | None) -> str:
    """Over the commonest codes of verification's walks."""
    from roomwise.queries import network_of
    from synthesis.mdp.export import with_actions
    from synthesis.queries.latent_mdp import latent_mdp
    from synthesis.simulation.records import select

    policies, models = run.trained().policies, run.leg_models
    name, network = network_of(policies, name)
    number = sorted(policies.members).index(name)
    if models is None or models.codes is None or number not in models.codes.policy:
        cause = "this policy's codes were not counted on this map, as with planner.sample = false or a run of 0.1.0"
        raise InputError(f"{cause}; `roomwise synthesize` with these policies counts them", run.path)

    def transitions(codes: np.ndarray) -> np.ndarray:
        if (chances := network.transitions(codes)) is None:
            raise InputError(f"the latent model of {name!r} has no method `transitions`, and so no actions to export")
        return chances

    counts = select(models.codes, models.codes.policy == number)
    mdp = latent_mdp(counts, transitions, models.label_names, run.config.verify.codes)
    return with_actions(mdp, network.model.table().numpy(), models.label_names, language, name)
