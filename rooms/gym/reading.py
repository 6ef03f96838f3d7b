"""Reading a graph map from TOML, JSON or GraphML."""

import json
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from rooms.documents import read_toml, validate
from rooms.errors import InputError
from rooms.files import read_text
from rooms.gym.graphml import parse_graphml
from rooms.gym.schema import GraphMap

MAX_BYTES = 32 * 2**20


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} occurs twice")
    return table


def _parse(path: Path) -> Any:
    text = read_text(path, MAX_BYTES)
    try:
        return json.loads(text, object_pairs_hook=_unique) if path.suffix.lower() == ".json" else parse_graphml(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", path, error.lineno, error.colno) from None
    except ParseError as error:
        raise InputError(f"not valid XML: {error}", path) from None
    except RecursionError:
        raise InputError("it nests too deep", path) from None
    except ValueError as error:
        raise InputError(str(error), path) from None


def read_map(path: str | Path) -> GraphMap:
    """The map in the file, whose ending says its format. This runs none of the code that it names."""
    path = Path(path)
    if path.suffix.lower() == ".toml":
        document = read_toml(path, MAX_BYTES)
        return validate(GraphMap, document.data, document)
    if path.suffix.lower() in (".json", ".graphml"):
        return validate(GraphMap, _parse(path), path)
    raise InputError("the name of a graph map ends in .toml, .json or .graphml", path)
