"""The commands under `roomwise scenarios`: rules of conduct, outside a world of rooms."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from roomwise.cli.commands import Output

RulesArgument = Annotated[str, Argument(metavar="RULES", help="A Python file of rules, or the name of shipped rules.")]


def train(
    env: Annotated[str | None, Argument(metavar="ENV", help="A Gymnasium id, aurora or water-tank.")] = None,
    scenarios: str | None = None,
    **options: Any,
) -> Output:
    """Train with PPO under rules, and report the return and each rule's violations."""
    from roomwise.scenarios.training.train import train

    outcome = train(env, scenarios, **options)
    return Output(outcome.to_dict(), outcome, 1 if "rate" in options and not outcome.met else 0)


def check(rules: RulesArgument, map: str | None = None, env: str | None = None, shield: bool = False) -> Output:
    """Say which scenarios compile, and find where the rules block every action, fail or never rest."""
    from roomwise.scenarios.inspection import inspect_rules

    inspection = inspect_rules(rules, map, env, shield)
    return Output(asdict(inspection), inspection, 1 if inspection.check.findings else 0)


def play(
    rules: RulesArgument,
    events: Annotated[list[str] | None, Argument(metavar="EVENT...", help="Events from outside, in order.")] = None,
    seed: int = 0,
) -> Output:
    """Run the scenarios with no agent, and list the events that happen."""
    from roomwise.formatting import printable
    from roomwise.scenarios.language.program import read_program
    from roomwise.scenarios.runtime.engine import play

    log = play(read_program(rules), events or (), seed=seed)
    return Output({"events": log}, "\n".join(map(printable, log)))


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of `roomwise scenarios train`.")],
    *,
    out: Path,
    code: Sequence[Path] = (),
    force: bool = False,
) -> Output:
    """Write the policy, its rules and its shield as one ONNX model."""
    from roomwise.scenarios.training.agent import load

    load(folder, code).export(out, force=force)
    return Output({}, f"Wrote {out}")


SCENARIO_COMMANDS: tuple[Callable[..., Output], ...] = train, check, play, export
