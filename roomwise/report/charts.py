"""The data and layout of the page's learning curves, tables and latent-chain diagrams."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latent.policies import Point
from rooms.protocol import NONE
from roomwise.report.drawing import FAILURE, TIMEOUT
from roomwise.report.risk import PlannedLeg, RiskMap, crossings_by_room, failure_chance
from roomwise.report.wording import ENDINGS
from synthesis.intervals import lower_bound, upper_bound
from synthesis.plan import Plan
from synthesis.results import Leg, Measured, RoomCheck, Verification
from synthesis.simulation.records import Ending
from synthesis.verification.chains import LatentChain, LegModels

MAX_ROWS = 60
MAX_OPEN_ROWS = 30
"""A longer list is folded away until it is clicked or printed."""
MAX_KEY_COLUMNS = 3
"""A sweep of more keys has them in one column."""
CAUSES = {
    "hit": (ENDINGS[Ending.HIT], FAILURE),
    "timeout": (ENDINGS[Ending.TIMEOUT], TIMEOUT),
    "late": (ENDINGS[Ending.LATE], "#b9770e"),
    "other": ("Other", "#8b95a5"),
}
"""The columns of the table of failures, each with its heading and colour."""
_MAX_POINTS, _MAX_LINES, _MAX_BARS = 120, 8, 60
_INTERVAL = 0.95
_TITLES = {
    "success": "Crossings that succeed",
    "trial": "The frozen policy, with no exploration",
    "error": "The learner’s error",
}
"""The learner's own charts. The others are the latent model's."""
MAX_ROOMS = 64
MIN_EDGE_PROBABILITY = 0.1
"""A transition between codes that is less likely is not drawn."""
_MAX_CODES = 9
_ENTRANCE, _CENTRE, _RADII = (40.0, 190.0), (335.0, 190.0), (195.0, 150.0)
_ENDS = {"target": (675.0, 95.0), "other exit": (675.0, 190.0), "failure": (675.0, 285.0)}


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers, from at or below `low` to at or above `high`."""
    reach = (high - low) or abs(high) or 1.0
    power = 10.0 ** math.floor(math.log10(reach / 4))
    stride = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor * 4 >= reach * (1 - 1e-9))
    first = math.floor(low / stride + 1e-9)
    return [stride * index for index in range(first, max(first + 1, math.ceil(high / stride - 1e-9)) + 1)]


@dataclass(frozen=True)
class CurveChart:
    title: str
    across: dict[float, float]
    """The ticks of the steps, each with its share of the axis."""
    up: list[float]
    lines: dict[str, list[tuple[float, float]]]
    """Each policy's points, as shares of the two axes."""

    @property
    def latent(self) -> bool:
        return self.title not in _TITLES.values()


def learning_charts(curves: Sequence[Point]) -> list[CurveChart]:
    """A chart for each figure that training recorded, against steps."""
    policies = list(dict.fromkeys(str(point["policy"]) for point in curves))[:_MAX_LINES]
    series: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: {name: [] for name in policies})
    for point in curves:
        for name, value in point.items():
            drawable = (
                name not in ("steps", "seconds", "budget") and not isinstance(value, str) and math.isfinite(value)
            )
            if drawable and point["policy"] in policies:
                series[name][str(point["policy"])].append((float(point["steps"]), float(value)))
    return [_chart(name, lines) for name, lines in series.items()]


def _chart(name: str, lines: dict[str, list[tuple[float, float]]]) -> CurveChart:
    points = np.array([point for line in lines.values() for point in line])
    last = max(points[:, 0].max(), 1)
    across = {tick: tick / last for tick in ticks(0, 0.98 * last) if tick <= last}
    up = ticks(0, 1) if name in ("success", "trial") else ticks(min(0, points[:, 1].min()), points[:, 1].max())
    shares = {
        policy: [(x / last, (y - up[0]) / (up[-1] - up[0])) for x, y in line[:: -(len(line) // _MAX_POINTS + 1)]]
        for policy, line in lines.items()
    }
    return CurveChart(_TITLES.get(name, name.replace("_", " ").capitalize()), across, up, shares)


class Histogram(NamedTuple):
    across: list[float]
    up: list[float]
    width: float
    """Of a bar, in seconds. The first begins at 0."""
    counts: list[int]


def time_histogram(times: Sequence[tuple[float, int]]) -> Histogram:
    """From durations in seconds, each with its count. They are whole steps, and every bar holds equally many steps."""
    seconds, weights = np.array(times).T
    across = ticks(0, seconds.max())
    step = np.diff(seconds).min(initial=seconds.min()) or 1.0
    width = step * math.ceil(across[-1] / step / _MAX_BARS)
    counts = np.bincount((seconds / width - 1e-6).astype(int), weights).astype(int).tolist()
    return Histogram(across, ticks(0, max(*counts, 4)), width, counts)


class Comparison(NamedTuple):
    """The probability that a leg's crossing fails: predicted, and measured with its 95% confidence interval."""

    planned: PlannedLeg
    predicted: float | None
    measured: float | None
    interval: tuple[float, float] | None


def comparisons(risks: RiskMap) -> list[Comparison]:
    """The legs in order or, where they are too many, those that go wrong most."""
    legs = risks.legs
    if len(legs) > MAX_ROWS:
        legs = sorted(legs, key=_failures, reverse=True)[:MAX_ROWS]
    rows = []
    for planned in legs:
        predicted = failure_chance(planned.predicted) if planned.predicted else None
        measured = interval = None
        if planned.measured and (count := planned.measured.crossings):
            failed, tail = round(_failures(planned)), (1 - _INTERVAL) / 2
            interval = float(lower_bound(failed, count, tail)), float(upper_bound(failed, count, tail))
            measured = failed / count
        rows.append(Comparison(planned, predicted, measured, interval))
    return rows


def _failures(planned: PlannedLeg) -> float:
    if planned.measured:
        return failure_chance(planned.measured) * planned.measured.crossings
    return failure_chance(planned.predicted) if planned.predicted else 0


def comparison_axis_end(rows: list[Comparison]) -> float:
    """Where the rows' common axis ends. The wide intervals of rarely taken legs run off it."""
    main = [row for row in rows if row.planned.on_route] or rows
    highest = max((max(row.predicted or 0, row.interval[1] if row.interval else 0) for row in main), default=0)
    return min(1, ticks(0, max(highest, 1e-4))[-1])


class FailureRow(NamedTuple):
    name: str
    room: int | None
    """None for the row that sums the rooms left out."""
    crossings: int
    counts: dict[str, int]
    """The failed episodes, by each of `CAUSES`."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def cause(ending: Ending) -> str:
    name = ending.name.lower()
    return name if name in CAUSES else "other"


def failure_rows(measured: Measured, risks: RiskMap) -> list[FailureRow]:
    """The rooms in which most episodes failed, worst first, and then the rest as one."""
    numbers = {room.name: index for index, room in enumerate(risks.graph.rooms)}
    crossings = crossings_by_room(risks.legs)
    # A stored result may not count missed deadlines apart. Its examples tell whether there is any other ending.
    only_late = {name for name, seeds in measured.examples.items() if seeds} - {"success", "hit", "timeout"} == {"late"}
    rows = []
    for found in sorted(measured.failures, key=lambda found: -found.total):
        late, room = found.other if only_late else found.endings.get("late", 0), numbers[found.room]
        counts = {"hit": found.hit, "timeout": found.timeout, "late": late, "other": found.other - late}
        rows.append(FailureRow(found.room, room, crossings[room], counts))
    if len(rows) <= MAX_ROWS + 1:
        return rows
    rest = rows[MAX_ROWS:]
    counts = {name: sum(row.counts[name] for row in rest) for name in CAUSES}
    summed = FailureRow(f"{len(rest):,} other rooms", None, sum(row.crossings for row in rest), counts)
    return [*rows[:MAX_ROWS], summed]


class ChainNode(NamedTuple):
    x: float
    y: float
    radius: float
    name: str
    kind: str
    share: float = 0.0
    """Its share of the steps."""
    stays: float = 0.0


class ChainEdge(NamedTuple):
    source: ChainNode
    end: ChainNode
    chance: float

    def curve(self) -> list[float]:
        """Its start, control and end points. It bends, so that two opposite edges keep apart."""
        start, end = complex(self.source.x, self.source.y), complex(self.end.x, self.end.y)
        control = (start + end) / 2 + 0.1j * (end - start)
        start += (control - start) / abs(control - start) * self.source.radius
        end += (control - end) / abs(control - end) * (self.end.radius + 7)
        return [round(part, 1) for point in (start, control, end) for part in (point.real, point.imag)]


@dataclass(frozen=True)
class ChainDiagram:
    leg: Leg
    planned: bool
    crossings: int
    codes: int
    nodes: list[ChainNode]
    edges: list[ChainEdge]
    check: RoomCheck | None


def diagrams(models: LegModels, plan: Plan, risks: RiskMap, verification: Verification | None) -> list[ChainDiagram]:
    """One for each sampled room: of the leg that the plan takes there, or else of the leg sampled most."""
    legs = models.legs(plan)
    numbers = {name: index for index, name in enumerate(plan.policies)}
    planned = legs.along((one.entrance, one.target, numbers[one.leg.policy]) for one in risks.legs)
    sampled = np.unique(models.chains.states.leg)
    others = sampled[np.argsort(-models.crossings[sampled], kind="stable")]
    chosen: dict[int, int] = {}
    for leg in [*planned[np.isin(planned, sampled)].tolist(), *others.tolist()]:
        chosen.setdefault(plan.graph.exits[legs.target[leg]].room, leg)
    checks = {check.leg: check for check in verification.rooms} if verification else {}
    found = []
    for leg in list(chosen.values())[:MAX_ROOMS]:
        chain, name = models.chains.chain(leg), legs.named(leg)
        nodes, edges = lay_out(chain, int(legs.target[leg]))
        codes, crossings = len(np.unique(chain.codes)), int(models.crossings[leg])
        found.append(ChainDiagram(name, leg in planned, crossings, codes, nodes, edges, checks.get(name)))
    return found


def lay_out(chain: LatentChain, target: int) -> tuple[list[ChainNode], list[ChainEdge]]:
    """The commonest latent states in a ring, with the rest lumped, weighted by visits. `target` is an exit index."""
    codes, code_of = np.unique(chain.codes, return_inverse=True)
    order = np.argsort(-np.bincount(code_of, chain.visits), kind="stable")
    group = np.minimum(np.argsort(order), _MAX_CODES)[code_of]
    names = [f"{code:x}" for code in codes[order[:_MAX_CODES]].tolist()] + ["rest"] * (len(codes) > _MAX_CODES)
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
        kind, radius = "rest" if index == _MAX_CODES else "code", round(16 + 20 * math.sqrt(share))
        ring.append(ChainNode(round(x), round(y), radius, name, kind, share, inner[index, index]))
    entrance = ChainNode(*_ENTRANCE, 33, "entrance", "entrance")
    outcomes = [ChainNode(*point, 35, name, name) for name, point in _ENDS.items()]
    edges = [ChainEdge(entrance, *found) for found in zip(ring, np.bincount(group, chain.entrance), strict=True)]
    edges += [ChainEdge(ring[one], ring[other], inner[one, other]) for one, other in np.argwhere(inner) if one != other]
    edges = [edge for edge in edges if edge.chance >= MIN_EDGE_PROBABILITY]
    # Every way to an ending is kept: the rare ones are what a reviewer looks for.
    edges += [ChainEdge(ring[one], outcomes[end], ends[one, end]) for one, end in np.argwhere(ends)]
    return [entrance, *ring, *(node for node, column in zip(outcomes, ends.T, strict=True) if column.any())], edges
