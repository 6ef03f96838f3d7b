"""A set of scenarios and sensors, and the file that they come from."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args

from rooms.errors import suggestion
from rooms.files import read_text
from rooms.plugins import Code, import_file
from roomwise.scenarios.actions import Actions, Classified, Named, Signs
from roomwise.scenarios.language import Scenario, ScenarioError, Sensor

_SHIPPED_FOLDER = Path(str(resources.files("roomwise.scenarios.rules")))
SHIPPED = {path.stem.replace("_", "-"): path for path in sorted(_SHIPPED_FOLDER.glob("[!_]*.py"))}
MAX_SCENARIOS = 1000

Selection = Literal["priority", "order", "random"]


@dataclass(frozen=True)
class Program:
    scenarios: Sequence[Scenario]
    sensors: Sequence[Sensor] = ()
    actions: Actions | Sequence[str] | None = None
    """The events of the agent's actions. A world of rooms names its own."""
    events: Sequence[str] = ()
    """Events that scenarios request of each other, where a trial run would not find them."""
    selection: Selection = "priority"
    """Which enabled event happens: the highest priority and then the first, the first, or one drawn evenly."""
    super_step_limit: int = 1000
    file: Path | None = None
    digest: str = ""
    """A hash of the file."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise ScenarioError(fault, self.file)

    def _fault(self) -> str | None:
        for name, parts, kind in (("scenarios", self.scenarios, Scenario), ("sensors", self.sensors, Sensor)):
            if not isinstance(parts, list | tuple) or not all(isinstance(part, kind) for part in parts):
                return f"the {name} must be a list of functions marked with @{name[:-1]}"
            if twice := [name for name, count in Counter(part.name for part in parts).items() if count > 1]:
                return f"two {name} are named {twice[0]!r}"
        if not 1 <= len(self.scenarios) <= MAX_SCENARIOS:
            return f"there must be 1 to {MAX_SCENARIOS:,} scenarios; mark each generator function with @scenario"
        if not (self.actions is None or isinstance(self.actions, Named | Signs | Classified) or _names(self.actions)):
            return "ACTIONS must be a list of names, Signs(...) or Classified(...)"
        if not _names(self.events):
            return "EVENTS must be a list of names"
        if self.selection not in get_args(Selection):
            return f"unknown SELECTION {self.selection!r}{suggestion(str(self.selection), list(get_args(Selection)))}"
        if not (isinstance(self.super_step_limit, int) and self.super_step_limit > 0):
            return "SUPER_STEP_LIMIT must be a positive whole number"
        return None

    @property
    def action_events(self) -> Actions:
        if self.actions is None or isinstance(self.actions, Sequence):
            return Named(tuple(self.actions or ()))
        return self.actions


def _names(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


def read_program(file: str | Path, code: Code | None = None, base: Path = Path()) -> Program:
    """Run a Python file of rules, or take shipped rules by name."""
    if str(file) in SHIPPED:
        return _program_of(import_file(SHIPPED[str(file)]))
    if Path(file).suffix.lower() != ".py":
        raise ScenarioError(f"rules are a .py file or a shipped name{suggestion(str(file), list(SHIPPED))}", file)
    return _program_of((code or Code()).module(str(file), base))


def _program_of(module: ModuleType) -> Program:
    found, file = vars(module), Path(str(module.__file__))

    def marked(kind: type) -> list:
        return list({id(value): value for value in found.values() if isinstance(value, kind)}.values())

    options = {
        name.lower(): found[name] for name in ("ACTIONS", "EVENTS", "SELECTION", "SUPER_STEP_LIMIT") if name in found
    }
    return Program(
        found.get("SCENARIOS", marked(Scenario)),
        found.get("SENSORS", marked(Sensor)),
        file=file,
        digest=hashlib.sha256(read_text(file).encode()).hexdigest(),
        **options,
    )
