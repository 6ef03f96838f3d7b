"""Arguments and options that several commands share."""

import inspect
import tomllib
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from rooms.errors import InputError

Map = Annotated[str | None, Argument(metavar="MAP", help="A map file, or the name of a shipped map.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The run folder to write.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A TOML config. Options override it.")]
Code = Annotated[
    list[Path] | None, Option("--code", metavar="FILE", help="Your code that the run was made with. May be repeated.")
]
Force = Annotated[bool, Option("--force", help="Replace what is there.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the run in --out from its last checkpoint.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="The seed of all randomness.")]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="Local processes; by default one per core.")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")]


def _pair(kind: type, form: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            first, second = map(kind, text.strip().strip("()[]").split(","))
        except ValueError:
            raise BadParameter(f"write it as {form}, not {text!r}") from None
        return first, second

    return parse


def _setting(name: str, kind: Any, metavar: str, help: str, **more: Any) -> tuple[str, Any]:
    return name, Annotated[kind | None, Option("--" + name.replace("_", "-"), metavar=metavar, help=help, **more)]


_CELL, _POINT = _pair(int, "ROW,COL in whole numbers"), _pair(float, "X,Y in metres")

MAP = dict(
    [
        ("config", Config),
        _setting("world", str, "NAME", "The type of world, or file.py:factory; by default from the map's ending."),
        _setting("start", object, "ROW,COL", "The start cell, counting from 0 at the top left.", parser=_CELL),
        _setting("goal", object, "ROW,COL", "The goal cell.", parser=_CELL),
        _setting("start_xy", object, "X,Y", "The start in metres, on a ROS map.", parser=_POINT),
        _setting("goal_xy", object, "X,Y", "The goal in metres, on a ROS map.", parser=_POINT),
        _setting("cell_size", float, "METRES", "The side of a cell, on a ROS map."),
        _setting("robot_radius", float, "METRES", "How far the robot keeps from walls, on a ROS map."),
        _setting("adversaries", int, "N", "Seeded wanderers to add to an imported map."),
        _setting("set", list[str], "KEY=VALUE", "Any key of a config, as in world.slip=0.05. May be repeated."),
    ]
)
RULES = dict(
    [
        _setting("lives", int, "N", "Lives in each room."),
        _setting("room_steps", int, "N", "The step limit in a room."),
        _setting("scenarios", str, "FILE", "Rules of conduct: a Python file, or the name of a shipped one."),
    ]
)
TRAINING = dict(
    [
        _setting("steps", int, "N", "Simulator steps to train for."),
        _setting("seconds", float, "S", "A cap on training time."),
        _setting("device", str, "D", "Where to train: cpu or cuda."),
    ]
)
GOAL = dict(
    [
        _setting("spec", str, "FORMULA", 'The goal in co-safe LTL; by default "F goal".'),
        _setting("deadline", int, "N", "Steps allowed for the whole task."),
    ]
)
CERTIFICATE = dict(
    [
        _setting("target", float, "P", "The probability to certify. The exit status is 1 if it is not."),
        _setting("confidence", float, "C", "The certificate's confidence; by default 0.99."),
        _setting("episodes", int, "N", "The certificate's episodes."),
        _setting("method", str, "NAME", "rollouts or compositional; by default the one that suits the world."),
    ]
)
WORK = {"seed": Seed, "workers": Workers, "scheduler": Scheduler, "code": Code}


def _assignments(texts: list[str]) -> dict[str, Any]:
    """`--set` as keywords. A value is TOML, or else plain text."""
    found = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (equals and "." in key):
            raise InputError(f"--set takes TABLE.KEY=VALUE, such as world.slip=0.05, not {text!r}")
        try:
            found[key] = tomllib.loads(f"value = {value}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            found[key] = value
    return found


def taking(*groups: Mapping[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these groups of options. Those that the user sets reach its `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        shared = {name: annotation for group in groups for name, annotation in group.items()}
        own = [found for found in inspect.signature(command).parameters.values() if found.kind != found.VAR_KEYWORD]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in shared.items()
        ]

        def wrapper(**given: Any) -> None:
            settings = _assignments(given.pop("set", None) or [])
            command(
                **{name: value for name, value in given.items() if name not in shared or value is not None}, **settings
            )

        wrapper.__doc__ = command.__doc__
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return wrapper

    return decorate
