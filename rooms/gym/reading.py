"""Reading a graph map from TOML, JSON or GraphML."""

import json
from collections import Counter
from collections.abc import Container
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

from rooms.config import read_toml, validate
from rooms.errors import InputError
from rooms.files import read_text
from rooms.gym.schema import GraphMap, RoomEntry
from rooms.gym.uncut.schema import UncutMap

_NODE = {*RoomEntry.model_fields, "name", "start", "goal", "x", "y"} - {"position"}
_EDGE = {"name", "exit", "entrance", "one_way", "labels"}
_GRAPH = set(GraphMap.model_fields) - {"rooms", "doors"}
_LISTS = {"labels", "start", "goal", "actions"}

MAX_BYTES = 32 * 2**20


def _flag(name: str, words: list[str]) -> bool:
    word = ",".join(words).lower()
    if word not in ("true", "1", "false", "0", ""):
        raise ValueError(f"the start and goal attributes of node {name!r} must be true or false, not {word!r}")
    return word in ("true", "1")


def _value(name: str, text: str) -> Any:
    if name in _LISTS:
        return [word for word in map(str.strip, text.split(",")) if word]
    if name != "arguments":
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"arguments must be a JSON object, and {text[:60]!r} is not: {error}") from None


class _Attributes:
    """Reads the attributes that mean something here, and skips those that graph editors add."""

    def __init__(self, root: ElementTree.Element) -> None:
        self.names: dict[str | None, str] = {}
        self.defaults: dict[str, dict[str, str]] = {"graph": {}, "node": {}, "edge": {}}
        for key in root.iterfind("{*}key"):
            name = self.names[key.get("id")] = key.get("attr.name", key.get("id", "")).strip().lower()
            for scope, defaults in self.defaults.items():
                if key.get("for", "all") in (scope, "all"):
                    defaults[name] = key.findtext("{*}default", "")

    def of(self, element: ElementTree.Element, scope: str, known: Container[str]) -> dict[str, Any]:
        texts = dict(self.defaults[scope])
        for data in element.iterfind("{*}data"):
            if data.get("key") not in self.names:
                raise ValueError(f"no <key> declares the attribute {data.get('key')!r}")
            texts[self.names[data.get("key")]] = data.text or ""
        return {name: _value(name, text.strip()) for name, text in texts.items() if name in known and text.strip()}


def parse_graphml(text: str) -> dict[str, Any]:
    """Nodes are rooms and edges are doors, which are one-way if directed. Raises `ValueError` or `ParseError`."""
    root = ElementTree.fromstring(text.lstrip())
    graphs = root.findall(".//{*}graph")
    if len(graphs) != 1:
        raise ValueError(f"a map is one <graph> without groups, but the file has {len(graphs)}")
    graph, attributes = graphs[0], _Attributes(root)
    tables = {**attributes.of(graph, "graph", _GRAPH), "rooms": {}, "doors": []}
    names: dict[str | None, str] = {}
    for node in graph.iterfind("{*}node"):
        room = attributes.of(node, "node", _NODE)
        # yEd numbers its nodes, and keeps what the user typed in a NodeLabel.
        name = room.pop("name", None) or node.findtext(".//{*}NodeLabel", "").strip() or node.get("id", "")
        if name in tables["rooms"] or node.get("id") in names:
            raise ValueError(f"the node {name!r} occurs twice")
        names[node.get("id")] = name
        for mark in ("start", "goal"):
            if _flag(name, room.pop(mark, [])):
                tables.setdefault(mark, []).append(name)
        x, y = room.pop("x", None), room.pop("y", None)
        tables["rooms"][name] = room | ({"position": [y, x]} if x and y else {})
    directed = "true" if graph.get("edgedefault", "").lower() == "directed" else "false"
    for edge in graph.iterfind("{*}edge"):
        source, to = (names.get(edge.get(end), edge.get(end, "")) for end in ("source", "target"))
        ends = {"from": source, "to": to, "one_way": edge.get("directed", directed)}
        tables["doors"].append(ends | attributes.of(edge, "edge", _EDGE))
    return tables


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


def _schema(tables: Any) -> Any:
    return UncutMap if isinstance(tables, dict) and isinstance(tables.get("room"), str) else GraphMap


def read_map(path: str | Path) -> GraphMap | UncutMap:
    """The map in the file, whose ending says its format. This runs none of the code that it names."""
    path = Path(path)
    if path.suffix.lower() == ".toml":
        document = read_toml(path, MAX_BYTES)
        return validate(_schema(document.data), document.data, document)
    if path.suffix.lower() in (".json", ".graphml"):
        return validate(_schema(tables := _parse(path)), tables, path)
    raise InputError("the name of a graph map ends in .toml, .json or .graphml", path)
