"""The command line. Each command is the function `command`, or the group `app`, of the module of its name."""

import atexit
import gc
import importlib
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from rooms.breach import refusing_exit
from rooms.errors import InputError

COMMANDS = (
    "run",
    "train",
    "verify",
    "synthesize",
    "certify",
    "show",
    "map",
    "config",
    "check",
    "export",
    "report",
    "play",
    "bench",
    "scenarios",
)

_STOPS = (signal.SIGINT, signal.SIGTERM)


def build() -> typer.Typer:
    app = typer.Typer(
        help="From a map and a goal to a learned controller with a proven lower bound on its chance of success.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        module = importlib.import_module(f"roomwise.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def _with_notes(message: str, error: BaseException) -> str:
    """A run that is cut short notes on the error what is kept, and how to go on."""
    return "\n".join([message, *getattr(error, "__notes__", ())])


def program() -> None:
    """`main` as a process of its own. Collecting garbage among torch's objects would slow its start and its end."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    main()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    previous = {number: signal.signal(number, lambda number, frame: sys.exit(128 + number)) for number in _STOPS}
    try:
        with warnings.catch_warnings(), refusing_exit():
            warnings.showwarning = lambda message, *place, **more: typer.echo(f"warning: {message}", err=True)
            build()(arguments, prog_name="roomwise")
    except (InputError, OSError) as error:
        typer.echo(_with_notes(f"error: {error}", error), err=True)
        sys.exit(2)
    except SystemExit as ended:
        if ended.code in [128 + number for number in _STOPS]:
            typer.echo(_with_notes("Interrupted.", ended), err=True)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
