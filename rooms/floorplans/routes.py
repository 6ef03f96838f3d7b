"""Nav2 route graphs in GeoJSON. Coordinates are metres in the map frame, whatever `crs` says."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pydantic import ConfigDict, Field

from rooms.config import Settings, validate
from rooms.errors import InputError
from rooms.files import read_text

MAX_BYTES = 16 * 2**20
MAX_FEATURES = 20_000
FRAME = "map"


class _Lenient(Settings):
    model_config = ConfigDict(extra="ignore")


class _Node(_Lenient):
    id: int
    frame: str | None = None


class _Edge(_Lenient):
    startid: int
    endid: int
    cost: float | None = None
    overridable: bool | None = None


class _Geometry(_Lenient):
    type: str
    coordinates: Any = None


class _Feature(_Lenient):
    properties: dict[str, Any] | None = None
    geometry: _Geometry | None = None


class _Collection(_Lenient):
    features: list[_Feature] = Field(max_length=MAX_FEATURES)


class _Point(_Lenient):
    coordinates: Annotated[list[float], Field(min_length=2, max_length=3)]


@dataclass(frozen=True)
class RouteGraph:
    network: nx.DiGraph
    """Nodes by id with their `xy`, and straight edges with their `cost`."""
    path: Path

    def xy(self, node: int) -> tuple[float, float]:
        if node not in self.network:
            raise InputError(f"the route graph has no node {node}", self.path)
        return self.network.nodes[node]["xy"]

    def way(self, source: int, target: int) -> list[int]:
        """The nodes of a least-cost path from `source` to `target`, without the last."""
        try:
            return nx.shortest_path(self.network, source, target, weight="cost")[:-1]
        except nx.NetworkXNoPath:
            raise InputError(f"no edges lead from node {source} to node {target}", self.path) from None

    def tour(self, random: np.random.Generator) -> list[int]:
        """A random closed walk, as node ids, over every edge of the largest strongly connected component."""
        part = self.network.subgraph(max(nx.strongly_connected_components(self.network), key=len)).copy()
        if not part.edges:
            raise InputError("the route graph has no loop for a vehicle to drive", self.path)
        undriven = {node: random.permutation(sorted(part[node])).tolist() for node in sorted(part)}
        nodes = [min(part)]
        while undriven:
            if nodes[-1] not in undriven:
                nearest = next(node for _, node in nx.bfs_edges(part, nodes[-1]) if node in undriven)
                nodes += [*self.way(nodes[-1], nearest)[1:], nearest]
            here = nodes[-1]
            onward = [node for node in undriven[here] if [node] != nodes[-2:-1]] or undriven[here]
            nodes.append(onward[0])
            undriven[here].remove(nodes[-1])
            if not undriven[here]:
                del undriven[here]
        return nodes[:-1] + self.way(nodes[-1], nodes[0])


def read_route_graph(path: Path) -> RouteGraph:
    """Points are nodes and lines are edges, and other shapes are skipped. Edge ids are not read: files repeat them."""
    try:
        data = json.loads(read_text(path, MAX_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error.msg}", path, error.lineno, error.colno) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a number that is too long", path) from None
    network = nx.DiGraph()
    edges = []
    for index, feature in enumerate(validate(_Collection, data, path).features):
        about, where = feature.properties or {}, f"{path}, features.{index}"
        shape = feature.geometry.type.lower() if feature.geometry else None
        if feature.geometry and shape == "point":
            node = validate(_Node, about, where)
            if node.id in network:
                raise InputError(f"each node needs an id of its own, and this has {node.id}", where)
            if (node.frame or FRAME).lstrip("/") != FRAME:
                cause = f"node {node.id} is in the frame {node.frame!r}, whose place on the map is not known"
                raise InputError(f"{cause}; give its coordinates in the frame {FRAME!r}", where)
            point = validate(_Point, {"coordinates": feature.geometry.coordinates}, where)
            network.add_node(node.id, xy=tuple(point.coordinates[:2]))
        elif shape in ("linestring", "multilinestring") or (shape is None and "startid" in about):
            edges.append((validate(_Edge, about, where), where))
    if not network:
        raise InputError("the route graph has no nodes", path)
    for edge, where in edges:
        _add_edge(network, edge, where)
    return RouteGraph(network, path)


def _add_edge(network: nx.DiGraph, edge: _Edge, where: str) -> None:
    """An edge costs its length, unless its own cost is fixed. Of two between the same nodes, the cheaper counts."""
    ends = edge.startid, edge.endid
    for end in ends:
        if end not in network:
            raise InputError(f"this is an edge to node {end}, which the file does not have", where)
    cost = math.dist(*(network.nodes[end]["xy"] for end in ends))
    if edge.overridable is False:
        if edge.cost is None or edge.cost <= 0:
            raise InputError("an edge that is not overridable needs a cost above 0", where)
        cost = edge.cost
    network.add_edge(*ends, cost=min(cost, network.edges[ends]["cost"]) if network.has_edge(*ends) else cost)
