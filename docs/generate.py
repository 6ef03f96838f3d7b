"""Fill in the tables of docs/cli.md and docs/configuration.md from the code. `make docs` runs this.

A page keeps its own text. Only what stands between `<!-- generated: NAME -->` and `<!-- end -->` is replaced.
"""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import roomwise
from rooms.plugins import Code
from rooms.registry import ENDINGS, WORLDS, world_type
from roomwise import options
from roomwise.cli import build
from roomwise.scenarios.settings import TaskConfig

PAGES = [Path(__file__).with_name(name) for name in ("cli.md", "configuration.md")]
MISSING = "NO DESCRIPTION"
TYPES = {bool: "boolean", int: "integer", float: "number", str: "text", list: "list", tuple: "list", Any: "any"}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def ticked(words):
    return ", ".join(f"`{word}`" for word in words)


def commands():
    """Every command by its full name."""
    found = {}
    for name, command in typer.main.get_command(build()).commands.items():
        inner = getattr(command, "commands", {"": command})
        found |= {f"{name} {part}".strip(): leaf for part, leaf in inner.items()}
    return found


def command_table():
    def usage(parameter):
        if parameter.param_type_name == "option":
            return f"{parameter.opts[0]} {parameter.metavar}" if parameter.required else ""
        return parameter.metavar if parameter.required or "[" in parameter.metavar else f"[{parameter.metavar}]"

    rows = [
        (ticked([" ".join(["roomwise", name, *filter(None, map(usage, command.params))])]), command.help)
        for name, command in commands().items()
    ]
    return table(("command", "what it does"), rows)


def option_tables():
    names = list(commands())

    def cells(option):
        repeated = " May be repeated." if get_origin(option.type) is list else ""
        return ticked(f"{flag} {option.metavar}".strip() for flag in option.flags), option.help + repeated

    def takers(option):
        others = [name for name in names if name not in option.commands]
        return f"all but {', '.join(others)}" if len(others) < 3 else ", ".join(n for n in names if n not in others)

    shared = [(*cells(o), o.key and f"`{o.key}`", takers(o)) for o in options.OPTIONS if len(o.commands) > 1]
    single = [(name, *cells(o)) for name in names for o in options.OPTIONS if set(o.commands) == {name}]
    return "\n\n".join(
        [
            table(("option", "meaning", "config key", "commands"), shared),
            "Options of single commands:",
            table(("command", "option", "meaning"), single),
        ]
    )


def description(model, key):
    """The docstrings under the key's declarations, a base class's first."""
    found = []
    for owner in reversed(model.__mro__):
        if issubclass(owner, BaseModel) and key in inspect.get_annotations(owner):
            for declared, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
                if isinstance(declared, ast.AnnAssign) and declared.target.id == key and isinstance(after, ast.Expr):
                    found += after.value.value.split()
    return " ".join(found) or MISSING


def type_name(annotation):
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_name(parts[0])
    if origin is Literal:
        return ticked(map(json.dumps, parts))
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(type_name(part) for part in parts if part is not NoneType))
    if origin is tuple and ... not in parts:
        return f"[{', '.join(map(type_name, parts))}]"
    return TYPES.get(origin or annotation, "table")


def value_range(field):
    """Such as "1 to 1,000", or "> 0, ≤ 1" where an end is excluded."""
    ends = {name: getattr(limit, name) for name in BOUNDS for limit in field.metadata if hasattr(limit, name)}
    shown = {name: "2⁶³" if end == 2**63 else f"{end:,}" for name, end in ends.items()}
    if shown.keys() == {"ge", "le"}:
        return " to ".join(dict.fromkeys(shown.values()))
    return ", ".join(f"{BOUNDS[name]} {end}" for name, end in shown.items())


def key_row(model, key):
    field = model.model_fields[key]
    if field.is_required():
        default = "required"
    elif is_model(field.annotation):
        default = ""
    else:
        value = to_jsonable_python(field.get_default(call_default_factory=True))
        default = "" if value in (None, "", [], {}) else f"`{json.dumps(value)}`"
    values = ", ".join(filter(None, [type_name(field.annotation), value_range(field)]))
    return f"`{key}`", values, default, description(model, key)


def is_model(annotation):
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def key_tables(model, name, keys=None):
    """A table of the model's keys (by default all), then one for each table of which a config may hold several."""
    fields = {key: field.annotation for key, field in model.model_fields.items() if keys is None or key in keys}
    parts = [table(("key", "values", "default", "meaning"), [key_row(model, key) for key in fields])]
    for key, annotation in fields.items():
        if get_origin(annotation) is dict and is_model(inner := get_args(annotation)[1]):
            path = f"{name}.{key}.NAME".lstrip(".")
            parts += [f"Each `[{path}]` has:", *key_tables(inner, path)]
        elif get_origin(annotation) is list and is_model(inner := get_args(annotation)[0]):
            parts += [f"Each `[[{name}.{key}]]` has:", *key_tables(inner, f"{name}.{key}")]
        elif is_model(annotation):
            parts += [f"`[{name}.{key}]` has:", *key_tables(annotation, f"{name}.{key}")]
    return parts


def config_tables():
    fields = roomwise.Config.model_fields
    models = {key: field.annotation for key, field in fields.items() if is_model(field.annotation)}
    parts = ["### At the top", *key_tables(roomwise.Config, "", fields.keys() - models.keys())]
    for name, model in models.items():
        parts += [f"### [{name}]", *key_tables(model, name)]
    return "\n\n".join(parts)


def scenario_tables():
    ppo = TaskConfig.model_fields["ppo"].annotation
    top = key_tables(TaskConfig, "", TaskConfig.model_fields.keys() - {"scenarios", "ppo"})
    return "\n\n".join([*top, "### [ppo]", *key_tables(ppo, "ppo")])


def world_types():
    return {name: world_type(name, Code({})) for name in WORLDS}


def world_tables():
    """Each shipped world's keys. Those that it shares with the grid world are only named."""
    parts, grid = [], set()
    for name, kind in world_types().items():
        rows = {key: key_row(kind.settings, key) for key in kind.settings.model_fields}
        shared = [key for key, row in rows.items() if row in grid]
        grid = grid or set(rows.values())
        endings = [ending for ending, world in ENDINGS.items() if world == name]
        defaults = [
            f"{part}.{key} = {json.dumps(value)}" for part, keys in kind.defaults.items() for key, value in keys.items()
        ]
        notes = {"Map endings": endings, "Shipped maps": kind.maps, "Keys as in `grid`": shared}
        notes["Its own defaults for other tables"] = defaults
        parts += [f"### {name}", *(f"{label}: {ticked(words)}." for label, words in notes.items() if words)]
        parts += key_tables(kind.settings, "world", rows.keys() - shared)
    return "\n\n".join(parts)


SECTIONS = {
    "commands": command_table,
    "options": option_tables,
    "config": config_tables,
    "worlds": world_tables,
    "scenarios": scenario_tables,
}


def filled(page):
    """The page's text with its tables up to date."""
    section = re.compile(r"(<!-- generated: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
    return section.sub(lambda found: f"{found[1]}\n{SECTIONS[found[2]]()}\n\n", page.read_text("utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page), "utf-8")
