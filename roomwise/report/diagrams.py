"""Each room's latent chain, cut down to what can be drawn."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rooms.protocol import NONE
from roomwise.report.risk import Risks
from synthesis.chains import LatentChain
from synthesis.plan import Plan
from synthesis.results import Leg, RoomCheck, Verification
from synthesis.survey import Survey

MOST_ROOMS = 64
LEAST_CHANCE = 0.1
"""A transition between codes that is less likely is not drawn."""
_MOST_CODES = 9
_ENTRANCE, _CENTRE, _RADII = (40.0, 190.0), (335.0, 190.0), (195.0, 150.0)
_ENDS = {"target": (675.0, 95.0), "other exit": (675.0, 190.0), "failure": (675.0, 285.0)}


class Node(NamedTuple):
    x: float
    y: float
    radius: float
    name: str
    kind: str
    share: float = 0.0
    """Of the steps."""
    stays: float = 0.0


class Edge(NamedTuple):
    source: Node
    end: Node
    chance: float

    def curve(self) -> list[float]:
        """Its start, control and end points. It bends, so that two opposite edges keep apart."""
        start, end = complex(self.source.x, self.source.y), complex(self.end.x, self.end.y)
        control = (start + end) / 2 + 0.1j * (end - start)
        start += (control - start) / abs(control - start) * self.source.radius
        end += (control - end) / abs(control - end) * (self.end.radius + 7)
        return [round(part, 1) for point in (start, control, end) for part in (point.real, point.imag)]


@dataclass(frozen=True)
class Diagram:
    leg: Leg
    planned: bool
    crossings: int
    codes: int
    nodes: list[Node]
    edges: list[Edge]
    check: RoomCheck | None


def diagrams(survey: Survey, plan: Plan, risks: Risks, verification: Verification | None) -> list[Diagram]:
    """One for each sampled room: of the leg that the plan takes there, or else of the leg sampled most."""
    legs = survey.legs(plan)
    numbers = {name: index for index, name in enumerate(plan.policies)}
    planned = legs.along((taken.entrance, taken.target, numbers[taken.leg.policy]) for taken in risks.legs)
    sampled = np.unique(survey.chains.states.leg)
    others = sampled[np.argsort(-survey.crossings[sampled], kind="stable")]
    chosen: dict[int, int] = {}
    for leg in [*planned[np.isin(planned, sampled)].tolist(), *others.tolist()]:
        chosen.setdefault(plan.graph.exits[legs.target[leg]].room, leg)
    checks = {check.leg: check for check in verification.rooms} if verification else {}
    found = []
    for leg in list(chosen.values())[:MOST_ROOMS]:
        chain, name = survey.chains.chain(leg), legs.named(leg)
        nodes, edges = lay_out(chain, int(legs.target[leg]))
        codes = len(np.unique(chain.codes))
        found.append(Diagram(name, leg in planned, int(survey.crossings[leg]), codes, nodes, edges, checks.get(name)))
    return found


def lay_out(chain: LatentChain, target: int) -> tuple[list[Node], list[Edge]]:
    """The commonest codes in a ring, with the rest as one. States are merged by weighing them by their visits."""
    codes, code_of = np.unique(chain.codes, return_inverse=True)
    order = np.argsort(-np.bincount(code_of, chain.visits), kind="stable")
    group = np.minimum(np.argsort(order), _MOST_CODES)[code_of]
    names = [f"{code:x}" for code in codes[order[:_MOST_CODES]].tolist()] + ["rest"] * (len(codes) > _MOST_CODES)
    visits = np.bincount(group, chain.visits)
    states = np.arange(len(group))
    mean = sparse.csr_array((chain.visits / visits[group], (group, states)))
    inner = (mean @ chain.matrix @ sparse.csr_array((np.ones(len(group)), (states, group)))).toarray()
    kinds = [chain.exits == target, ~np.isin(chain.exits, (target, NONE)), chain.exits == NONE]
    ends = mean @ chain.outcomes @ np.transpose(kinds)

    ring = []
    for index, name in enumerate(names):
        angle, share = math.pi + 2 * math.pi * (index + 0.5) / len(names), visits[index] / visits.sum()
        x, y = _CENTRE[0] + _RADII[0] * math.cos(angle), _CENTRE[1] + _RADII[1] * math.sin(angle)
        kind = "rest" if index == _MOST_CODES else "code"
        ring.append(Node(round(x), round(y), round(16 + 20 * math.sqrt(share)), name, kind, share, inner[index, index]))
    entrance = Node(*_ENTRANCE, 33, "entrance", "entrance")
    outcomes = [Node(*point, 35, name, name) for name, point in _ENDS.items()]
    edges = [Edge(entrance, *found) for found in zip(ring, np.bincount(group, chain.entrance), strict=True)]
    edges += [Edge(ring[one], ring[other], inner[one, other]) for one, other in np.argwhere(inner) if one != other]
    edges = [edge for edge in edges if edge.chance >= LEAST_CHANCE]
    # Every way to an ending is kept: the rare ones are what a reviewer looks for.
    edges += [Edge(ring[one], outcomes[end], ends[one, end]) for one, end in np.argwhere(ends)]
    return [entrance, *ring, *(node for node, column in zip(outcomes, ends.T, strict=True) if column.any())], edges
