"""The commands. Each calls its verb and says what to print; its docstring is its help.

A command declares only its positional arguments, as `Annotated`. Its options are in `roomwise.options`, and arrive
as keywords when they are given. Imports stand inside the functions so that `--help` is quick.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import roomwise
from rooms.errors import InputError

MapArgument = Annotated[str | None, Argument(metavar="MAP", help="A map file, or the name of a shipped map.")]
FolderArgument = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]


@dataclass(frozen=True)
class Output:
    """How a command ends: stdout gets `data` under `--json` and `text` otherwise, and `status` is the exit status."""

    data: Mapping[str, Any]
    text: object
    status: int = 0
    stderr: str = ""


def run(map: MapArgument = None, **options: Any) -> Output:
    """Train, verify, plan and certify. With no MAP, a shipped one."""
    return _result(roomwise.run(map, **options))


def train(map: MapArgument = None, **options: Any) -> Output:
    """Train the room policies and their latent models."""
    trained = roomwise.train(map, **options).trained()
    names = list(trained.policies.members)
    what = "one policy" if len(names) == 1 else f"{len(names)} policies"
    return Output(
        {"training": {"steps": trained.steps, "seconds": trained.seconds}, "policies": names},
        f"Trained {what} for {trained.steps:,} steps in {trained.seconds:,.0f} s, and kept in {options['out']}.",
    )


def verify(folder: FolderArgument, all: bool = False, **options: Any) -> Output:
    """Check each room in Storm: its values and losses, as a table."""
    from roomwise.summaries import ROWS, verification_text

    verification = roomwise.verify(folder, **options)
    return Output(asdict(verification), verification_text(verification, None if all else ROWS))


def synthesize(map: MapArgument = None, **options: Any) -> Output:
    """Plan and certify with no training, by default with the shipped policies."""
    return _result(roomwise.synthesize(map, **options))


def certify(folder: FolderArgument, sweep: Sequence[str] = (), **options: Any) -> Output:
    """Make a fresh certificate for a run's controller."""
    from roomwise.trips import parse_sweep

    result = roomwise.certify(folder, sweep=parse_sweep(sweep), **options)
    if isinstance(result, roomwise.Result):
        return _result(result)
    return Output(result.to_dict(), result, 0 if result.met else 1)


def _result(result: "roomwise.Result") -> Output:
    """A run's result. The status is 1 if its target is not certified."""
    text = f"{result}\nThe run is in {result.path}; open report.html there."
    if result.met:
        return Output(result.to_dict(), text)
    room = f"; the weakest room is {result.weakest!r}" if result.weakest else ""
    return Output(result.to_dict(), text, 1, f"The target {result.goal.target} is not certified{room}.")


def show(folder: FolderArgument) -> Output:
    """Print a run's result again, and say if it is stale."""
    run = roomwise.Run(folder)
    stale, outcome = run.stale(), run.outcome
    if outcome is None:
        raise run.lacks("certificate")
    warning = f"STALE: {'; '.join(stale)}. These figures are about the run as it was. Renew them with roomwise certify."
    return Output(outcome.to_dict() | {"stale": stale}, f"{outcome}\n\n{warning}" if stale else outcome)


def map(
    map: MapArgument = None,
    picture: Path | None = None,
    save_cut: Path | None = None,
    force: bool = False,
    **options: Any,
) -> Output:
    """Show what was read: rooms, doors and a picture."""
    summary = roomwise.map(map, **options)
    if picture:
        summary.picture(picture, force=force)
    if save_cut:
        summary.save_cut(save_cut, force=force)
    return Output(summary.to_dict(), summary)


def config(map: MapArgument = None, config: Path | None = None, **options: Any) -> Output:
    """Print every setting that `run` would use, as a config file."""
    from roomwise.preparing import prepare

    job = prepare(map, config, options)
    settings = job.config
    if (path := job.source.map) and (map or settings.map):
        # The output may be saved anywhere, so a file gets its whole path.
        shipped = {file: name for name, file in job.type.maps.items()}
        settings = settings.model_copy(update={"map": shipped.get(path, str(Path(path).absolute()))})
    return Output(settings.data(), settings.toml())


def check(
    subject: Annotated[
        str | None,
        Argument(metavar="WHAT", help="A map, an environment's id, or file.py:factory of one or of a World."),
    ] = None,
    arguments: Sequence[str] = (),
    **options: Any,
) -> Output:
    """Try your environments or World against the contract, and say how to mend each breach."""
    found = roomwise.check(subject, arguments=dict(_argument(text) for text in arguments), **options)
    if found.ok:
        return Output(found.to_dict(), found)
    error = InputError("it breaks the contract", subject or options.get("config"))
    return Output(found.to_dict(), found, 2, f"error: {error}")


def _argument(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--argument takes KEY=VALUE, not {text!r}")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def query(
    folder: FolderArgument,
    property: Annotated[str, Argument(metavar="PROPERTY", help="""In PCTL, as in 'P=? [F<=20 "goal"]'.""")],
    **options: Any,
) -> Output:
    """Check a property on the learned model in Storm, and measure it."""
    answer = roomwise.query(folder, property, **options)
    return Output(answer.to_dict(), answer)


def export(folder: FolderArgument, **options: Any) -> Output:
    """Write a run's models, plan or controller for other tools."""
    path = roomwise.export(folder, **options)
    return Output({"file": str(path), "format": options["format"]}, f"Wrote {path}.")


def report(folder: FolderArgument, **options: Any) -> Output:
    """Write DIR/report.html, one page that works offline."""
    path = roomwise.report(folder, **options)
    stale = roomwise.Run(folder).stale()
    note = f"\nThe certificate is stale: {'; '.join(stale)}." if stale else ""
    return Output({"report": str(path), "stale": stale}, f"Wrote {path}{note}")


def play(folder: FolderArgument, **options: Any) -> Output:
    """Write an episode as a GIF."""
    path = roomwise.play(folder, **options)
    return Output({"animation": str(path)}, f"Wrote {path}")


def bench(
    maps: Annotated[list[str] | None, Argument(metavar="[MAP]...", help="By default, the shipped maps.")] = None,
    **options: Any,
) -> Output:
    """Compare one set of policies with the scripted baselines, map by map."""
    rows = roomwise.bench(maps, **options)
    return Output({"rows": rows}, roomwise.table(rows, "Probability of success, each under its own plan:"))


COMMANDS: tuple[Callable[..., Output], ...]
COMMANDS = run, train, verify, synthesize, certify, show, map, config, check, query, export, report, play, bench
