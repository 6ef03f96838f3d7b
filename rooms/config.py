"""Settings: their base class, reading TOML, and validation errors that name the key and its line."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from rooms.errors import InputError, suggestion
from rooms.files import MAX_BYTES, read_text

Keys = tuple[str | int, ...]
"""A path into nested tables and lists."""
Model = TypeVar("Model", bound=BaseModel)
_LINES_TRIED = 20


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def holds(data: Any, keys: Keys) -> bool:
    """Whether there is a value at `keys`."""
    try:
        for key in keys:
            data = data[key]
    except (LookupError, TypeError):
        return False
    return True


@dataclass(frozen=True)
class Toml:
    """A parsed TOML file, with its text for finding the lines of keys."""

    path: Path
    text: str
    data: dict[str, Any]

    def line(self, keys: Keys) -> int | None:
        """The line that sets `keys`. tomllib keeps no positions, so rename each candidate and parse again."""
        while keys and (isinstance(keys[-1], int) or not holds(self.data, keys)):
            keys = keys[:-1]
        if not keys:
            return None
        spots = re.finditer(rf"(?<![\w-]){re.escape(str(keys[-1]))}(?=['\"]?\s*[=.\]])", self.text)
        for spot in islice(spots, _LINES_TRIED):
            try:
                renamed = tomllib.loads(f"{self.text[: spot.end()]}-renamed{self.text[spot.end() :]}")
            except tomllib.TOMLDecodeError:
                continue
            if holds(renamed, (*keys[:-1], f"{keys[-1]}-renamed")):
                return self.text.count("\n", 0, spot.start()) + 1
        return None


def read_toml(path: str | Path, max_bytes: int = MAX_BYTES) -> Toml:
    text = read_text(path, max_bytes)
    try:
        return Toml(Path(path), text, tomllib.loads(text))
    except RecursionError:
        raise InputError("not valid TOML: it nests too deep", path) from None
    except ValueError as error:
        if found := re.fullmatch(r"(.*) \(at line (\d+), column (\d+)\)", str(error)):
            raise InputError(f"not valid TOML: {found[1]}", path, int(found[2]), int(found[3])) from None
        raise InputError(f"not valid TOML: {error}", path) from None


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_args(annotation):
        for part in get_args(annotation):
            yield from _models(part)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


def known_keys(model: type[BaseModel], keys: Keys = ()) -> dict[str, Any]:
    """The keys of the table at `keys`, with their types."""
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    if not keys:
        return fields
    # A key that is no field is an index into a list or dict of this model.
    inner = next(_models(fields[keys[0]]), None) if isinstance(keys[0], str) and keys[0] in fields else model
    return known_keys(inner, keys[1:]) if inner else {}


def dotted(keys: Sequence[str | int]) -> str:
    """A path of keys as messages write it, such as `world.route[2]`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def explain_error(
    error: ValidationError, model: type[BaseModel], prefix: Keys = (), elsewhere: Mapping[str, str] | None = None
) -> tuple[Keys, str]:
    """The place and cause of one thing wrong with the table at `prefix`. `elsewhere` says where other keys belong."""
    # A misspelt key also shows as a missing one, and the spelling is what to mend.
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    keys = (*prefix, *first["loc"])
    if first["type"] == "extra_forbidden":
        word, home = str(keys[-1]), (elsewhere or {}).get(str(keys[-1]))
        hint = f"; it belongs {home}" if home else suggestion(word, list(known_keys(model, first["loc"][:-1])))
        return keys, f"unknown key {dotted(keys)!r}{hint}"
    if first["type"] == "missing":
        return keys, f"{dotted(keys)} is missing"
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] in ("model_type", "dict_type"):
        message = "Input should be a table"
    if message.startswith("Input "):
        return keys, f"{dotted(keys)} {message.removeprefix('Input ')}, not {first['input']!r:.60}".strip()
    return keys, f"{dotted(keys)}: {message}" if keys else message


def validate(model: type[Model], data: object, file: "str | Path | Toml | None") -> Model:
    """`data` as a `model`, or an `InputError` that names a key at fault, and its line if `file` is a `Toml`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        keys, cause = explain_error(error, model)
        place = (file.path, file.line(keys)) if isinstance(file, Toml) else (file, None)
        raise InputError(cause, *place) from None
