"""Laying a roadmap over the floor, and finding costs to go on it."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from rooms.errors import InputError
from rooms.robot import chart, floor, kinematics
from rooms.robot.chart import ARRIVED, NEIGHBOURS, NODE, NONE, PINCH, REACH, SIDE, WAY, linked
from rooms.robot.compiling import helper, share
from rooms.robot.floor import Floor, leeway_at, line_is_clear, speed_share
from rooms.robot.settings import RobotSettings

share(floor, chart, kinematics)

CELL = 0.4
"""Metres. A small robot gets smaller cells, so that no cell has room for it on both sides of a wall."""
MAX_NODES = 1_000_000
COMFORT = 0.75
"""The metres beyond its margin from which a wall adds nothing to a route's cost."""
TIGHT = 0.1
"""The metres beyond its margin within which the robot can only creep."""
NEAR_WALL_PACE, TIGHT_PACE = 1.75, 6.0
"""What a metre costs more at the margin, on each of those two counts."""
_HIDDEN, _SLOWEST = 1.2, 12.0
"""The weight of the time that hidden floor adds to a metre, and the most of it that counts."""
_NEAR_LINKS = sum(1 << link for link in NEIGHBOURS)


class Roadmap(NamedTuple):
    cell: float
    own: np.ndarray
    """int32 [rows, columns]: each cell's node, or `NONE`."""
    nodes: np.ndarray
    roomiest: np.ndarray
    """[rows, columns, 2]: x and y of each cell's best point, whether or not that is a node."""

    def ends(self, links: range | tuple[int, ...] = range(SIDE * SIDE)) -> tuple[np.ndarray, np.ndarray]:
        """The two nodes of every clear link of these numbers."""
        nodes, pairs = self.nodes, []
        for link in links:
            near = np.flatnonzero(nodes["links"] >> link & 1).astype(np.int32)
            far = self.own[nodes["row"][near] + link // SIDE - REACH, nodes["column"][near] + link % SIDE - REACH]
            pairs.append((near, far))
        near, far = map(np.concatenate, zip(*pairs, strict=True))
        return near, far

    def components(self, rooms: np.ndarray | None = None) -> np.ndarray:
        """Each node's connected component, counting only the links within the same of `rooms` [nodes]."""
        near, far = self.ends(NEIGHBOURS)
        kept = slice(None) if rooms is None else rooms[near] == rooms[far]
        edges = np.ones(len(near), bool)[kept], (near[kept], far[kept])
        return sparse.csgraph.connected_components(sparse.coo_array(edges, (len(self.nodes),) * 2), directed=False)[1]

    def only(self, kept: np.ndarray) -> "Roadmap":
        """The roadmap of the nodes that the mask `kept` selects."""
        own = np.append(np.where(kept, np.cumsum(kept) - 1, NONE), NONE).astype(np.int32)[self.own]
        nodes = self.nodes[kept]
        for link in range(SIDE * SIDE):
            near = np.flatnonzero(nodes["links"] >> link & 1)
            far = own[nodes["row"][near] + link // SIDE - REACH, nodes["column"][near] + link % SIDE - REACH]
            nodes["links"][near[far == NONE]] ^= 1 << link
        return self._replace(own=own, nodes=nodes)

    def near(self, floor: Floor, x: float, y: float, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """The nodes around a point that a straight line joins to it, nearest first, and their distances."""
        row, column = int((y - floor.bottom) / self.cell), int((x - floor.left) / self.cell)
        around = self.own[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
        around = around[around != NONE]
        found = around[[line_is_clear(floor, x, y, *self.xy(node), margin) for node in around]]
        distances = np.hypot(self.nodes["x"][found] - x, self.nodes["y"][found] - y)
        return found[distances.argsort()], np.sort(distances)

    def xy(self, node: int) -> tuple[float, float]:
        return float(self.nodes["x"][node]), float(self.nodes["y"][node])

    def homes(self, floor: Floor) -> np.ndarray:
        """`Chart.home`."""
        home = self.own.copy()
        _find_homes(floor, home, self.own, self.nodes, self.roomiest)
        return home

    def ways(
        self, seeds: np.ndarray, costs: np.ndarray, paces: np.ndarray, members: np.ndarray | None = None
    ) -> np.ndarray:
        """The `WAY` of every node to `seeds`, which have these `costs` to go, if a metre costs `paces` [nodes].

        With `members`, the nodes of one room by rank, it is of those alone, and the seeds lie outside it.
        """
        room = NONE if members is None else int(self.nodes["room"][members[0]])
        found = np.empty(len(self.nodes if members is None else members), WAY)
        found["cost"], found["link"] = np.inf, ARRIVED
        _dijkstra(found, self.own, self.nodes, paces, seeds.astype(np.int64), costs.astype(np.float64), room)
        return found


def lay_roadmap(floor: Floor, settings: RobotSettings) -> Roadmap:
    """A node in every cell that has room for the robot, with its links. Rooms are still to be assigned."""
    pixels = max(int(min(CELL, 1.35 * settings.robot_radius) / floor.resolution + 1e-6), 1)
    shape = tuple(-(-side // pixels) for side in floor.leeway.shape)
    margin, roomiest, leeways = settings.wall_margin, np.empty((*shape, 2)), np.empty(shape)
    _find_roomiest(floor, pixels, margin, roomiest, leeways)
    rows, columns = np.nonzero(leeways >= margin)
    if len(rows) > MAX_NODES:
        area = MAX_NODES * (pixels * floor.resolution) ** 2
        raise InputError(f"the site has more free floor than the limit of {area:,.0f} square metres for this robot")
    own = np.full(shape, NONE, np.int32)
    own[rows, columns] = np.arange(len(rows))
    nodes = np.zeros(len(rows), NODE)
    nodes["row"], nodes["column"], (nodes["x"], nodes["y"]) = rows, columns, roomiest[rows, columns].T
    nodes["leeway"] = leeways[rows, columns]
    spare = nodes["leeway"] - margin
    crowding = NEAR_WALL_PACE * (1 - spare / COMFORT).clip(0) ** 3 + TIGHT_PACE * (1 - spare / TIGHT).clip(0) ** 2
    nodes["pace"] = slowness(floor, nodes) + crowding
    _link(floor, own, nodes, margin)
    return Roadmap(pixels * floor.resolution, own, nodes, roomiest)


def mark_pockets(roadmap: Roadmap, floor: Floor, passages: Floor, margin: float) -> None:
    """Move nodes out of pockets where they can be, set `passage` and `pinched`, and add the pace of hidden floor.

    The links between neighbours stay, so that no setting of the shield changes the rooms.
    """
    nodes = roadmap.nodes
    _leave_pockets(floor, passages, roadmap.own, nodes, round(roadmap.cell / floor.resolution), margin)
    _pinch(passages, roadmap.own, nodes, margin)
    depth = (1 - (nodes["passage"] - margin) / TIGHT).clip(0) ** 2 * (nodes["passage"] < nodes["leeway"] - 0.01)
    slower = (slowness(passages, nodes) - slowness(floor, nodes)).clip(0, _SLOWEST)
    nodes["pace"] += TIGHT_PACE * depth + _HIDDEN * slower


def slowness(floor: Floor, nodes: np.ndarray) -> np.ndarray:
    """[nodes]: the top speed over the speed mask's limit."""
    rows, columns = (nodes["y"] - floor.bottom) / floor.resolution, (nodes["x"] - floor.left) / floor.resolution
    return 100 / floor.percent[rows.astype(int), columns.astype(int)].clip(1)


@helper
def _ridge(floor: Floor, x: float, y: float, leeway: float) -> tuple[float, float, float]:
    """How steeply the leeway falls on both sides of a point, which is 1 midway between facing walls; and the crest."""
    step, steepest, crest_x, crest_y = 2 * floor.resolution, 0.0, x, y
    for turn in range(8):
        cos, sin = math.cos(turn * math.pi / 8), math.sin(turn * math.pi / 8)
        one = leeway - leeway_at(floor, x + step * cos, y + step * sin)
        other = leeway - leeway_at(floor, x - step * cos, y - step * sin)
        if min(one, other) > 0 and one + other > 2 * step * steepest:
            shift = step * (other - one) / (2 * max(one, other))
            steepest, crest_x, crest_y = (one + other) / (2 * step), x + shift * cos, y + shift * sin
    return steepest, crest_x, crest_y


@njit(cache=True)
def _find_roomiest(floor: Floor, pixels: int, margin: float, roomiest: np.ndarray, leeways: np.ndarray) -> None:
    """Each cell's best point and its leeway.

    The throat of a narrow gap comes first, since every route through it needs that. Next comes the middle of an aisle
    or of the approach to a door, and then a point near the cell's centre that is clear of walls.
    """
    size, table = floor.resolution, floor.leeway
    for row in range(leeways.shape[0]):
        for column in range(leeways.shape[1]):
            middle_x, middle_y = floor.left + (column + 0.5) * pixels * size, floor.bottom + (row + 0.5) * pixels * size
            best_x, best_y, best, inset = middle_x, middle_y, -math.inf, pixels * size / 2 - 1e-6
            if leeway_at(floor, middle_x, middle_y) < margin + COMFORT:
                for i in range(row * pixels, min((row + 1) * pixels, table.shape[0])):
                    for j in range(column * pixels, min((column + 1) * pixels, table.shape[1])):
                        x, y, leeway = floor.left + (j + 0.5) * size, floor.bottom + (i + 0.5) * size, table[i, j]
                        off_centre = math.hypot(x - middle_x, y - middle_y)
                        score = min(leeway, margin + 2 * TIGHT) - 0.1 * off_centre
                        if leeway >= margin:
                            score += 1
                            steepness, crest_x, crest_y = _ridge(floor, x, y, leeway)
                            is_throat = steepness > 0.7 and leeway < margin + 2 * TIGHT
                            if is_throat or (steepness > 0.3 and leeway > margin + TIGHT):
                                score = 200 - leeway - 0.01 * off_centre if is_throat else 100 - off_centre
                                crest_x = min(max(crest_x, middle_x - inset), middle_x + inset)
                                crest_y = min(max(crest_y, middle_y - inset), middle_y + inset)
                                if leeway_at(floor, crest_x, crest_y) >= max(margin, leeway - 0.005):
                                    x, y = crest_x, crest_y
                        if score > best:
                            best_x, best_y, best = x, y, score
            roomiest[row, column, 0], roomiest[row, column, 1] = best_x, best_y
            leeways[row, column] = leeway_at(floor, best_x, best_y) + 1e-6


@njit(cache=True)
def _link(floor: Floor, own: np.ndarray, nodes: np.ndarray, margin: float) -> None:
    """A link is charged by its ends, so a long one must keep their speed limit, and nearly their leeway."""
    for node in nodes:
        for link in range(ARRIVED + 1, SIDE * SIDE):
            up, right = link // SIDE - REACH, link % SIDE - REACH
            row, column = node.row + up, node.column + right
            if row < own.shape[0] and 0 <= column < own.shape[1] and own[row, column] != NONE:
                other, least = nodes[own[row, column]], margin - 0.01
                if max(up, abs(right)) > 1:
                    halfway = speed_share(floor, (node.x + other.x) / 2, (node.y + other.y) / 2)
                    if not speed_share(floor, node.x, node.y) == halfway == speed_share(floor, other.x, other.y):
                        continue
                    ends = min(node.leeway, other.leeway, margin + COMFORT)
                    least += 0.9 * (ends - margin)
                if line_is_clear(floor, node.x, node.y, other.x, other.y, least):
                    node.links |= 1 << link
                    other.links |= 1 << (2 * ARRIVED - link)


@njit(cache=True)
def _leave_pockets(
    floor: Floor, passages: Floor, own: np.ndarray, nodes: np.ndarray, pixels: int, margin: float
) -> None:
    """Move each node that is in or by a pocket to the roomiest pixel of its cell, if its neighbours stay linked."""
    for number, node in enumerate(nodes):
        x, y, best = node.x, node.y, leeway_at(passages, node.x, node.y) + 0.02
        if best > min(node.leeway, margin + TIGHT):
            continue
        for i in range(node.row * pixels, min((node.row + 1) * pixels, floor.leeway.shape[0])):
            for j in range(node.column * pixels, min((node.column + 1) * pixels, floor.leeway.shape[1])):
                if passages.leeway[i, j] > max(best, margin):
                    at_x, at_y = floor.left + (j + 0.5) * floor.resolution, floor.bottom + (i + 0.5) * floor.resolution
                    if not _broken_links(floor, own, nodes, number, at_x, at_y, margin) & _NEAR_LINKS:
                        x, y, best = at_x, at_y, passages.leeway[i, j]
        if x != node.x or y != node.y:
            broken = _broken_links(floor, own, nodes, number, x, y, margin)
            for link in range(SIDE * SIDE):
                if broken >> link & 1:
                    nodes[linked(own, nodes, number, link)].links ^= 1 << (2 * ARRIVED - link)
            node.x, node.y, node.links = x, y, node.links ^ broken


@helper
def _broken_links(
    floor: Floor, own: np.ndarray, nodes: np.ndarray, number: int, x: float, y: float, margin: float
) -> int:
    """The bits of the links that a node would lose at (x, y)."""
    broken = 0
    for link in range(SIDE * SIDE):
        if nodes[number]["links"] >> link & 1:
            other = nodes[linked(own, nodes, number, link)]
            if not line_is_clear(floor, x, y, other["x"], other["y"], margin - 0.01):
                broken |= 1 << link
    return broken


@njit(cache=True)
def _pinch(passages: Floor, own: np.ndarray, nodes: np.ndarray, margin: float) -> None:
    for node in nodes:
        node.passage = leeway_at(passages, node.x, node.y)
    for number, node in enumerate(nodes):
        for link in range(ARRIVED + 1, SIDE * SIDE):
            if node.links >> link & 1:
                other = nodes[linked(own, nodes, number, link)]
                ends = min(node.passage, other.passage, margin + COMFORT)
                is_long = max(link // SIDE - REACH, abs(link % SIDE - REACH)) > 1
                least = min(ends, margin) - 0.02 + is_long * 0.8 * max(ends - margin, 0.0)
                if not line_is_clear(passages, node.x, node.y, other.x, other.y, least):
                    node.pinched |= 1 << link
                    other.pinched |= 1 << (2 * ARRIVED - link)


@njit(cache=True)
def _find_homes(floor: Floor, home: np.ndarray, own: np.ndarray, nodes: np.ndarray, roomiest: np.ndarray) -> None:
    for row in range(own.shape[0]):
        for column in range(own.shape[1]):
            x, y, nearest = roomiest[row, column, 0], roomiest[row, column, 1], math.inf
            leeway = leeway_at(floor, x, y)
            if own[row, column] != NONE or leeway == 0:
                continue
            for i in range(max(row - REACH, 0), min(row + REACH + 1, own.shape[0])):
                for j in range(max(column - REACH, 0), min(column + REACH + 1, own.shape[1])):
                    if own[i, j] != NONE:
                        node = nodes[own[i, j]]
                        distance = math.hypot(node.x - x, node.y - y)
                        if distance < nearest and line_is_clear(floor, x, y, node.x, node.y, 0.7 * leeway):
                            home[row, column], nearest = own[i, j], distance


@njit(cache=True)
def _dijkstra(
    ways: np.ndarray, own: np.ndarray, nodes: np.ndarray, paces: np.ndarray, seeds: np.ndarray, costs: np.ndarray,
    room: int,
) -> None:  # fmt: skip
    heap = [(math.inf, NONE)]
    for index in range(len(seeds)):
        heapq.heappush(heap, (np.float64(np.float32(costs[index])), seeds[index]))
        if room == NONE:
            ways[seeds[index]].cost = costs[index]
    while len(heap) > 1:
        cost, number = heapq.heappop(heap)
        node = nodes[number]
        if (room == NONE or node.room == room) and cost > ways[number if room == NONE else node.rank].cost:
            continue
        for link in range(SIDE * SIDE):
            if node.links >> link & 1:
                before = linked(own, nodes, number, link)
                other = nodes[before]
                if room == NONE or other.room == room:
                    way = ways[before if room == NONE else other.rank]
                    if way.cost > cost:
                        length = math.sqrt((other.x - node.x) ** 2 + (other.y - node.y) ** 2)
                        # The tenth of a millimetre decides ties for the longer link.
                        extra = 1e-4 + PINCH * (node.pinched >> link & 1)
                        total = np.float32(cost + length * (paces[number] + paces[before]) / 2 + extra)
                        if total < way.cost:
                            way.cost, way.link = total, 2 * ARRIVED - link
                            heapq.heappush(heap, (np.float64(total), np.int64(before)))  # type: ignore[misc]
