"""The command line: each function of `commands` and `scenarios`, with the options that `roomwise.options` gives it."""

import atexit
import gc
import inspect
import json
import os
import signal
import sys
import threading
import tomllib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any, get_origin

import typer

from rooms.errors import InputError, NothingLearned, refusing_exit
from roomwise.cli.commands import COMMANDS, Output
from roomwise.cli.scenarios import SCENARIO_COMMANDS
from roomwise.options import Option, options_of

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def program() -> None:
    """`main` as a process of its own. Collecting garbage among torch's objects would slow its start and its end."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _repeat_lost_stop
    main()


def _repeat_lost_stop(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception in a finalizer or a C callback. If a stop signal raised it, send the signal again."""
    error = lost.exc_value
    for number in _STOP_SIGNALS:
        if isinstance(error, SystemExit) and error.code == 128 + number:
            threading.Timer(0.05, os.kill, (os.getpid(), number)).start()
            return
    sys.__unraisablehook__(lost)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    previous = {number: signal.signal(number, lambda number, frame: sys.exit(128 + number)) for number in _STOP_SIGNALS}
    try:
        with warnings.catch_warnings(), refusing_exit():
            warnings.showwarning = lambda message, *place, **more: typer.echo(f"warning: {message}", err=True)
            build()(arguments, prog_name="roomwise")
    except (InputError, OSError) as error:
        typer.echo(_with_notes(f"error: {error}", error), err=True)
        sys.exit(2)
    except NothingLearned as error:
        typer.echo(str(error), err=True)
        sys.exit(1)
    except SystemExit as ended:
        if ended.code in [128 + number for number in _STOP_SIGNALS]:
            typer.echo(_with_notes("Interrupted.", ended), err=True)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _with_notes(message: str, error: BaseException) -> str:
    """A run that is cut short notes on the error what is kept, and how to go on."""
    return "\n".join([message, *getattr(error, "__notes__", ())])


def build() -> typer.Typer:
    app = typer.Typer(
        help="From a map and a goal to a learned controller with a proven lower bound on its chance of success.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    scenarios = typer.Typer(
        help="Check rules of conduct, and train any Gymnasium environment under them.", no_args_is_help=True
    )
    app.add_typer(scenarios, name="scenarios")
    for group, prefix, commands in ((app, "", COMMANDS), (scenarios, "scenarios ", SCENARIO_COMMANDS)):
        for command in commands:
            callback = _callback(command, options_of(prefix + command.__name__))
            group.command(command.__name__, help=command.__doc__)(callback)
    return app


def _callback(command: Callable[..., Output], options: Sequence[Option]) -> Callable[..., None]:
    """What typer calls. It passes on the command's arguments and the options that were given, and prints the output."""
    parameters = inspect.signature(command).parameters.values()
    arguments = {found.name: found for found in parameters if get_origin(found.annotation) is Annotated}

    def callback(**parsed: Any) -> None:
        given = {name: value for name, value in parsed.items() if name in arguments or value is not None}
        as_json, settings = given.pop("json", False), dict(map(_assignment, given.pop("set", ())))
        with _quiet_stdout():
            output = command(**given, **settings)
        print(json.dumps(output.data, indent=2, allow_nan=False) if as_json else output.text)
        if output.stderr:
            typer.echo(output.stderr, err=True)
        raise typer.Exit(output.status)

    signature = inspect.Signature([*arguments.values(), *map(_parameter, options)])
    callback.__signature__ = signature  # type: ignore[attr-defined]
    callback.__annotations__ = {name: found.annotation for name, found in signature.parameters.items()}
    return callback


def _parameter(option: Option) -> inspect.Parameter:
    """The option as typer wants it declared."""
    parser, (least, most) = _PAIRS.get(option.type), option.limits
    help = option.help + (" May be repeated." if get_origin(option.type) is list else "")
    info = typer.Option(*option.flags, metavar=option.metavar or None, help=help, parser=parser, min=least, max=most)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if option.required else None,
        annotation=Annotated[(object if parser else option.type) | None, info],
    )


def _pair(number: type, form: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            first, second = map(number, text.strip().strip("()[]").split(","))
        except ValueError:
            raise typer.BadParameter(f"write it as {form}, not {text!r}") from None
        return first, second

    return parse


_PAIRS = {tuple[int, int]: _pair(int, "ROW,COL in whole numbers"), tuple[float, float]: _pair(float, "X,Y in metres")}


def _assignment(text: str) -> tuple[str, Any]:
    """The key and the value of one `--set`. A value is TOML, or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and "." in key):
        raise InputError(f"--set takes TABLE.KEY=VALUE, such as world.slip=0.05, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, value


@contextmanager
def _quiet_stdout() -> Iterator[None]:
    """Send to stderr whatever Storm, a game engine, a worker or the user's code prints meanwhile."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
