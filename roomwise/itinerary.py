"""The trips and the sweep of settings that one `certify` covers."""

import itertools
import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rooms.documents import read_toml, validate
from rooms.errors import InputError
from rooms.settings import Settings
from roomwise.config import MAX_BYTES, leaves, merge, nest

MAX_CASES = 1000

Trips = str | Path | Sequence[Mapping[str, Any]] | None
"""A TOML file with [[trips]] and perhaps [sweep], or the trips themselves."""

Sweep = Mapping[str, Sequence[Any]] | None
"""Keys of [world], dotted where nested, with the values to try."""


class Trip(Settings):
    """What it leaves out is as in the run."""

    name: str | None = None
    start: Any = None
    goal: Any = None
    start_xy: Any = None
    goal_xy: Any = None
    spec: str | None = None
    deadline: int | None = None

    def title(self) -> str:
        given = self.model_dump(exclude_none=True)
        return self.name or ", ".join(f"{key} {value}" for key, value in given.items()) or "the run's own"

    def options(self, table: Mapping[str, Any], setting: Mapping[str, Any]) -> dict[str, Any]:
        """The options of this trip under one setting, for a run whose [world] is `table`."""
        ends = self.model_dump(exclude_none=True, exclude={"name", "spec", "deadline"})
        # An end replaces the run's, whether that was in cells or in metres.
        moved = {key.removesuffix("_xy") for key in ends}
        cleared = {key: None for key in table if key.removesuffix("_xy") in moved}
        world = merge(cleared, ends, *(nest(key.split("."), value) for key, value in setting.items()))
        return {"world": world, "spec": self.spec, "deadline": self.deadline}


class Itinerary(Settings):
    trips: list[Trip] = Field([Trip()], min_length=1)
    sweep: dict[str, Annotated[list[bool | int | float | str], Field(min_length=1)]] = {}

    def settings(self) -> list[dict[str, Any]]:
        """Every combination of the sweep's values. The last key changes fastest."""
        return [dict(zip(self.sweep, values, strict=True)) for values in itertools.product(*self.sweep.values())]


def read_itinerary(trips: Trips, sweep: Sweep) -> Itinerary:
    """A key of `sweep` replaces the same key in the file."""
    document = read_toml(trips, MAX_BYTES) if isinstance(trips, str | Path) else None
    data: dict[str, Any] = dict(document.data) if document else {} if trips is None else {"trips": trips}
    if isinstance(table := data.get("sweep", {}), Mapping):
        given = [*leaves(table), *leaves(sweep or {})]
        data["sweep"] = {".".join(keys).removeprefix("world."): values for keys, values in given}
    found = validate(Itinerary, data, document)
    cases = len(found.trips) * math.prod(map(len, found.sweep.values()))
    if cases > MAX_CASES:
        cause = f"the trips times the settings come to {cases:,} certificates; the limit is {MAX_CASES:,}"
        raise InputError(cause, document.path if document else None)
    return found


def parse_sweep(words: Iterable[str]) -> dict[str, list[Any]]:
    """From options such as `slip=0,0.05,0.1`."""
    sweep = {}
    for word in words:
        key, _, values = word.partition("=")
        try:
            (sweep[key.strip()],) = tomllib.loads(f"values = [{values}]").values()
        except (ValueError, RecursionError):
            raise InputError(f"--sweep needs KEY=V1,V2, such as slip=0,0.05,0.1, and not {word!r}") from None
    return sweep
