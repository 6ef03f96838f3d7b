"""`roomwise scenarios`: rules of conduct, outside a world of rooms."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from roomwise.cli import options
from roomwise.cli.output import quiet_stdout, show

app = typer.Typer(help="Check rules of conduct, and train any Gymnasium environment under them.", no_args_is_help=True)

RULES_HELP = "A Python file of rules, or the name of shipped rules."
Rules = Annotated[str, Argument(metavar="RULES", help=RULES_HELP)]


@app.command()
def train(
    env: Annotated[str | None, Argument(metavar="ENV", help="A Gymnasium id, aurora or water-tank.")] = None,
    scenarios: Annotated[str | None, Option("--scenarios", metavar="RULES", help=RULES_HELP)] = None,
    mode: Annotated[
        str | None, Option("--mode", metavar="MODE", help="auto (default), fixed, shield or watch.")
    ] = None,
    rate: Annotated[float | None, Option("--rate", metavar="P", help="The share of steps that may violate.")] = None,
    steps: Annotated[int | None, Option("--steps", metavar="N", help="Steps of training.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Save the policy with its rules.")] = None,
    config: options.Config = None,
    seed: options.Seed = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train with PPO under rules, and report the return and each rule's violations."""
    from roomwise.scenarios.training import train

    with quiet_stdout():
        outcome = train(
            env, scenarios, out=out, config=config, seed=seed, steps=steps, force=force, mode=mode, rate=rate
        )
    show(outcome.to_dict(), outcome, as_json)
    if rate is not None and not outcome.met:
        raise typer.Exit(1)


@app.command()
def check(
    rules: Rules,
    map: Annotated[str | None, Option("--map", metavar="MAP", help="Take the actions of this map's world.")] = None,
    env: Annotated[str | None, Option("--env", metavar="ENV", help="Take the actions of this environment.")] = None,
    shield: Annotated[bool, Option("--shield", help="Suppose that no blocked action is ever taken.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say which scenarios compile, and find where the rules block every action, fail or never rest."""
    from roomwise.scenarios.inspection import inspect_rules

    with quiet_stdout():
        inspection = inspect_rules(rules, map, env, shield)
    show(asdict(inspection), inspection, as_json)
    if inspection.check.findings:
        raise typer.Exit(1)


@app.command()
def play(
    rules: Rules,
    events: Annotated[list[str] | None, Argument(metavar="EVENT...", help="Events from outside, in order.")] = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Run the scenarios with no agent, and list the events that happen."""
    from roomwise.scenarios.engine import play
    from roomwise.scenarios.program import read_program
    from roomwise.tables import printable

    with quiet_stdout():
        log = play(read_program(rules), events or (), seed=seed or 0)
    show({"events": log}, "\n".join(map(printable, log)), as_json)


@app.command()
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of `roomwise scenarios train`.")],
    out: Annotated[Path, Option("--out", metavar="FILE", help="The ONNX file to write.")],
    code: options.Code = None,
    force: options.Force = False,
) -> None:
    """Write the policy, its rules and its shield as one ONNX model."""
    from roomwise.scenarios.agent import load

    with quiet_stdout():
        load(folder, code or ()).export(out, force=force)
    typer.echo(f"Wrote {out}")
