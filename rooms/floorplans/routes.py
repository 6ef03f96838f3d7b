"""Nav2 route graphs in GeoJSON. Coordinates are metres in the map frame, whatever `crs` says."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pydantic import ConfigDict, Field

from rooms.documents import validate
from rooms.errors import InputError
from rooms.files import read_text
from rooms.settings import Settings

MAX_BYTES = 16 * 2**20
MAX_FEATURES = 20_000


class _Open(Settings):
    model_config = ConfigDict(extra="ignore")


class _Properties(_Open):
    id: int | None = None
    startid: int | None = None
    endid: int | None = None


class _Geometry(_Open):
    type: str
    coordinates: Any = None


class _Feature(_Open):
    properties: _Properties
    geometry: _Geometry | None = None


class _Collection(_Open):
    features: list[_Feature] = Field(max_length=MAX_FEATURES)


class _Point(_Open):
    coordinates: Annotated[list[float], Field(min_length=2, max_length=3)]


@dataclass(frozen=True)
class RouteGraph:
    network: nx.DiGraph
    """Nodes by id with their `xy`, and straight edges with their `length`."""
    path: Path

    def xy(self, node: int) -> tuple[float, float]:
        if node not in self.network:
            raise InputError(f"the route graph has no node {node}", self.path)
        return self.network.nodes[node]["xy"]

    def way(self, source: int, target: int) -> list[int]:
        """The nodes of a shortest way, without the last."""
        try:
            return nx.shortest_path(self.network, source, target, weight="length")[:-1]
        except nx.NetworkXNoPath:
            raise InputError(f"no edges lead from node {source} to node {target}", self.path) from None

    def tour(self, random: np.random.Generator) -> list[int]:
        """A random loop over every edge of the largest part in which all nodes reach each other."""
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
    """Edge ids are not read: real files repeat them."""
    try:
        data = json.loads(read_text(path, MAX_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error.msg}", path, error.lineno, error.colno) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a number that is too long", path) from None
    network = nx.DiGraph()
    edges = []
    for index, feature in enumerate(validate(_Collection, data, path).features):
        about, where = feature.properties, f"features.{index}"
        if feature.geometry and feature.geometry.type.lower() == "point":
            if about.id is None or about.id in network:
                raise InputError(f"{where}: each node needs an id of its own, and this has {about.id}", path)
            point = validate(_Point, {"coordinates": feature.geometry.coordinates}, f"{path}, {where}")
            network.add_node(about.id, xy=tuple(point.coordinates[:2]))
        elif about.startid is None or about.endid is None:
            raise InputError(f"{where} is neither a Point nor an edge with startid and endid", path)
        else:
            edges.append((where, about.startid, about.endid))
    if not network:
        raise InputError("the route graph has no nodes", path)
    for where, *ends in edges:
        for end in ends:
            if end not in network:
                raise InputError(f"{where} is an edge to node {end}, which the file does not have", path)
        network.add_edge(*ends, length=math.dist(*(network.nodes[end]["xy"] for end in ends)))
    return RouteGraph(network, path)
