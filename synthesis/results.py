"""What verification, prediction and certification report, as plain data. Rooms and exits go by name."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Leg:
    """One choice of the planner: having come in by `entrance`, aim for `target` with `policy`."""

    room: str
    entrance: str
    target: str
    policy: str


@dataclass(frozen=True)
class Figures:
    """How a leg's crossings end: the chance of reaching the target, and that chance discounted by the steps taken."""

    probability: float
    value: float


@dataclass(frozen=True)
class RoomCheck:
    """One leg, verified. What needs held-out crossings is None where there were none."""

    leg: Leg
    crossings: int
    """How many the chain was refitted to."""
    refitted: Figures
    """From the latent chain refitted from counts: whole crossings, with the real lives and step limit."""
    learned: Figures | None
    """From the crossing model, for whole crossings. In a run of 0.1.0 it is what `stepwise` is now."""
    held_out: int
    measured: Figures | None
    first_life: Figures | None
    """As `measured`, where losing any life fails: the figure to hold `stepwise` against."""
    gap: tuple[float, float] | None
    """A confidence interval on the learned value minus the true one."""
    transition_loss: float | None
    loss_bound: float | None
    """A PAC upper bound on the transition loss, for a policy that acts on its bits alone."""
    timeouts: float
    """The share of crossings in which the step limit cost a life."""
    loop: tuple[int, ...]
    """The cycle of codes that those crossings go round, if any."""
    probability_gap: tuple[float, float] | None = None
    """As `gap`, for the chance of the target. The two hold together."""
    stepwise: Figures | None = None
    """From the transition network between codes, which knows no room and ends with the first life."""


@dataclass(frozen=True)
class PredictionErrors:
    """Held-out mean squared errors of predicting how a crossing ends from one step's code, action, or neither."""

    bits: float
    action: float
    random_code: float
    constant: float


@dataclass(frozen=True)
class PolicyCheck:
    """One policy's latent model, over all the rooms that it was sampled in. A gap of 1 or more is vacuous.

    A policy that does not act on its bits alone gets no PAC bounds: they are None, and `vacuous` is true.
    """

    policy: str
    model: str
    """What gives the latent transitions: "learned", or "counts" for a policy with no network for them."""
    codes: int
    """Distinct codes seen."""
    samples: int
    """Independent samples behind the bounds."""
    transition_loss: float
    loss_bound: float | None
    average_gap: float | None
    start_gap: float | None
    vacuous: bool
    outcome: PredictionErrors
    """Of whether the target is reached with no further life lost."""
    value: PredictionErrors
    """Of that outcome, discounted by the steps that are left."""
    information: float | None = None
    """The bits that a code tells of the next latent state, on held-out steps. A collapsed code scores 0."""


@dataclass(frozen=True)
class Skill:
    """The crossing model on held-out crossings. It is judged on what happened, so a collapsed code gains nothing."""

    crossings: int
    classes: int
    value_error: float
    """The mean over crossings of the distance between the leg's learned value and its measured one."""
    log_loss: float
    """Of how a crossing ends, in nats."""
    without_class: float
    """The same where the risk class at the entrance is not read."""
    constant: float
    """The same for the plain frequencies of the endings, which know neither leg nor class."""


@dataclass(frozen=True)
class Verification:
    rooms: tuple[RoomCheck, ...]
    policies: tuple[PolicyCheck, ...]
    legs: int
    """How many legs the map has, sampled or not."""
    confidence: float
    """Of each interval and bound on its own."""
    steps: int
    skill: Skill | None = None


@dataclass(frozen=True)
class LegFigures:
    leg: Leg
    probability: float
    """Of leaving by the target. Leaving by another exit is no failure: the plan goes on from there."""
    value: float
    crossings: int
    """How many crossings the figures rest on; 0 where they are the prior's."""
    failure: float | None = None
    """The chance that a crossing loses the episode; None in a result stored without it."""


@dataclass(frozen=True)
class Cost:
    """The probability that an episode of the plan is lost on this leg."""

    leg: Leg
    loss: float


@dataclass(frozen=True)
class Predicted:
    """What the stitched latent models say about a frozen plan. These are estimates."""

    probability: float
    value: float
    optimum: float
    """The best probability of any plan in the stitched MDP."""
    route: tuple[LegFigures, ...]
    """The legs from the likeliest start when every target is reached."""
    costs: tuple[Cost, ...]
    """Greatest first."""
    weakest: str | None
    """The room that costs the plan most; None if no room costs anything."""
    legs: tuple[LegFigures, ...] = ()
    """Every leg that the plan is predicted to take at all."""
    steps: int = 0
    """The simulator steps that verifying and planning took."""


@dataclass(frozen=True)
class Gap:
    """Confidence intervals on the predicted figures minus the true ones. They hold together."""

    probability: tuple[float, float]
    value: tuple[float, float]
    episodes: int
    confidence: float

    @property
    def bounds(self) -> Figures:
        """The most by which each prediction can be off, either way."""
        return Figures(max(map(abs, self.probability)), max(map(abs, self.value)))


@dataclass(frozen=True)
class Pac:
    """The PAC bound lifted to the planner, from held-out episodes of the frozen controller."""

    transition_loss: float
    entrance_loss: float
    summed_loss: float
    """The mean of an episode's entrance loss plus its discounted step losses."""
    value_gap: float
    """An upper bound on the gap between the latent and the true value."""
    vacuous: bool
    episodes: int
    confidence: float


@dataclass(frozen=True)
class Failures:
    """How many episodes ended badly in a room, by cause."""

    room: str
    hit: int
    timeout: int
    other: int
    """The goal was violated, the deadline passed, or the plan had no way on."""
    endings: dict[str, int] = field(default_factory=dict)
    """The same episodes by their way of ending, such as "hit" or "late". Empty in a result stored without it."""
    examples: dict[str, int] = field(default_factory=dict)
    """For each of those ways, the seed of the first episode that ended so in this room."""

    @property
    def total(self) -> int:
        return self.hit + self.timeout + self.other


@dataclass(frozen=True)
class TripFigures:
    """How the episodes of one trip ended, in a world in metres and seconds. The six counts add up to `episodes`."""

    name: str
    metres: float
    """The length of the shortest path."""
    deadline: float
    """Seconds."""
    episodes: int
    arrived: int
    """In time and untouched, with the goal met."""
    at_fault: int
    struck: int
    late: int
    violated: int
    """The robot touched a place that the goal forbids."""
    cut: int
    """Stopped for going round in circles. The bounds count these as late, as struck and, without proof, as at fault."""
    median_seconds: float | None
    """Of the arrivals, each rounded up to a whole step, as are the next two. None if there was no arrival."""
    p95_seconds: float | None
    longest_seconds: float | None


@dataclass(frozen=True)
class Driving:
    """What the controller did in a world in metres and seconds."""

    overall: TripFigures
    """Its length and deadline are means over the episodes."""
    trips: tuple[TripFigures, ...]
    seconds: float
    """The time on trips in all, however they ended, with each rounded down to a whole step."""
    seconds_per_metre: float | None
    """The time that the arrivals took, over the length of their shortest paths."""
    times: tuple[tuple[float, int], ...]
    """Each duration in seconds, with the number of arrivals that took it."""
    examples: dict[str, tuple[int, ...]]
    """For each count of `TripFigures`, the seeds of the first episodes that ended so."""

    @property
    def worst_first(self) -> list[TripFigures]:
        """The trips by the share of their episodes that failed, and then by their length."""
        return sorted(self.trips, key=lambda one: ((one.arrived - one.episodes) / max(one.episodes, 1), -one.metres))


@dataclass(frozen=True)
class Measured:
    """What the frozen controller did in fresh episodes."""

    probability: float
    value: float
    episodes: int
    successes: int
    timeouts: int
    """Episodes ended by a room's step limit, by the deadline, or by a plan that went round in circles."""
    collisions: int
    """Episodes with any hit, fatal or not."""
    steps: int
    compliant: int | None = None
    """Successes with no rule of conduct broken; None in a world without rules."""
    violations: dict[str, int] | None = None
    """For each rule, the episodes that broke it."""
    legs: tuple[LegFigures, ...] = ()
    failures: tuple[Failures, ...] = ()
    examples: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For each way of ending, such as "success" or "hit", the seeds of the first episodes that ended so."""
    driving: Driving | None = None
    """None unless the world is in metres and seconds."""
    cut_unharmed: int = 0
    """Episodes cut short with no hit so far, as they went round in circles. The bound on collisions counts them."""

    @property
    def wins(self) -> int:
        """The episodes that count toward a target: under rules of conduct, the successes with no rule broken."""
        return self.successes if self.compliant is None else self.compliant


@dataclass(frozen=True)
class Certificate:
    """Bounds on true probabilities.

    At the stated confidence they hold together, and with those of every attempt made at that confidence or a higher.
    """

    probability: float
    """A lower bound on the chance of success."""
    collision: float
    """An upper bound on the chance of any hit."""
    confidence: float
    method: str
    attempt: int
    delta: float
    """The part of the error budget 1 - confidence that this certificate spent."""
    controller: str
    """A hash of the plan, its goal and the policies."""
    world: str
    """A hash of the map and the rules."""
    assumptions: tuple[str, ...]
    compliant: float | None = None
    """A lower bound on the chance of success with no rule of conduct broken."""
    steps: int = 0
    """Simulator steps that were sampled for it."""
    looks: tuple[int, ...] = ()
    """The numbers of episodes at which it could have stopped, which share `delta` equally. Empty means one."""
    at_fault: float | None = None
    """An upper bound on the chance that a trip ends in a contact which the robot caused.

    It and the fields below are None unless the world is in metres and seconds. Chances are averages over the trips.
    """
    at_fault_proved: bool | None = None
    """Whether `at_fault` is 0 by proof. Otherwise it is statistical, as the others are."""
    struck: float | None = None
    """An upper bound on the chance that a trip ends in any other contact."""
    late: float | None = None
    """An upper bound on the chance that a trip reaches its deadline untouched, without arriving."""
    worst_trip: float | None = None
    """A lower bound on the chance of success that holds for every single trip, and not only on average."""
    mean_seconds: float | None = None
    """A lower bound on the mean duration of a trip, however it ends."""
    strikes_per_hour: float | None = None
    """An upper bound on the long-run rate per hour on trips: `struck` over `mean_seconds`. None if that is 0."""
    faults_per_hour: float | None = None
    """The same for `at_fault`."""

    @property
    def bound(self) -> float:
        """What a target is held against: under rules of conduct, success counts only with no rule broken."""
        return self.probability if self.compliant is None else self.compliant

    def meets(self, target: float | None) -> bool:
        """Whether the target, if there is one, is certified."""
        return target is None or self.bound >= target


def joint_confidence(certificates: Iterable[Certificate]) -> float:
    """The confidence with which certificates of one run all hold.

    Attempt k spends (1 - its confidence) / (k (k + 1)), so together they spend at most 1 - the lowest confidence.
    """
    return min(certificate.confidence for certificate in certificates)
