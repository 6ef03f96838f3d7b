"""Run one benchmark."""

import argparse
import importlib
import json
import shlex
import sys
from contextlib import redirect_stdout

import roomwise
from benchmarks import RESULTS, hardware


def names() -> list[str]:
    """The modules here that are benchmarks, found without importing them."""
    return sorted(path.stem for path in RESULTS.parent.glob("[!_]*.py") if "\ndef measure(" in path.read_text())


def main(arguments: list[str]) -> None:
    chooser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    chooser.add_argument("name", choices=names())
    name = chooser.parse_args(arguments[:1]).name
    module = importlib.import_module(f"benchmarks.{name}")

    parser = argparse.ArgumentParser(prog=f"python -m benchmarks {name}", description=module.__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--quick", action="store_true", help="a short form that only shows that it runs")
    kept.add_argument("--save", action="store_true", help=f"keep the figures in benchmarks/results/{name}.json")
    if hasattr(module, "arguments"):
        module.arguments(parser)
    options = parser.parse_args(arguments[1:])

    try:
        with redirect_stdout(sys.stderr):
            figures = module.measure(options)
    except roomwise.InputError as error:
        parser.exit(2, f"error: {error}\n")
    figures = {"command": f"python -m benchmarks {shlex.join(arguments)}", "hardware": hardware(), **figures}
    text = json.dumps(figures, indent=2)
    if options.save:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text if options.json else f"{module.show(figures)}\n\nOn {figures['hardware']}.")


if __name__ == "__main__":
    main(sys.argv[1:])
