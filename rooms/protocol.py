"""What a world must offer, and the optional protocols that it may add.

A `World` is an immutable description that can be pickled and sent to a worker. Its `Simulator` runs a batch of
episodes, one in each slot. Test for an optional protocol with `isinstance`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rooms.graph import RoomGraph

if TYPE_CHECKING:
    from gymnasium import spaces

NONE = -1
"""As a target, it leaves a slot idle. As an exit passed, it says that the crossing goes on or failed."""

AT_FAULT = -(2**63)
"""The sign bit of `Step.broken`, which no rule of conduct uses. In a `Physical` world, the agent caused this hit."""

Observation = dict[str, np.ndarray]
"""Arrays with one row per slot. The keys of `World.observation_space` are what a policy sees."""

MOVES = "moves"
"""Optional key, for symmetry: [slot, a] is the world's action for the policy's action a."""

ALLOWED = "allowed"
"""Optional key, for shields: [slot, a] says whether the policy may take its action a."""

CLOCK = "clock"
"""Optional key, for time limits: int32 [slot], the steps taken so far in this attempt at the room."""

PACKED = "packed"
"""In place of an observation's only binary key: its bits at eight to a byte, lowest first. See `Streamlined`."""

Sharing = Literal["all", "direction", "exit"]
"""Which exits share a policy. "all" needs observations that tell the target; the others need `Enterable`."""


class Step(NamedTuple):
    """What one step did, with one entry per slot. Idle slots have `NONE`, False and 0."""

    exit: np.ndarray
    """int32: the exit passed, which ends the crossing, or `NONE`. Always `NONE` when `failed`."""
    hit: np.ndarray
    """bool: a bad state, such as a collision, cost a life."""
    timeout: np.ndarray
    """bool: the room's step limit cost a life. Every crossing must end within a bounded number of steps."""
    failed: np.ndarray
    """bool: no life is left. The slot must be reset or left idle."""
    broken: np.ndarray
    """int64: bit i says that rule of conduct i was broken (see `Ruled`). See also `AT_FAULT`."""
    reward: np.ndarray
    """float32, for training only: shaping, on a scale where losing a life costs 1. The trainer adds that cost."""

    @classmethod
    def quiet(cls, size: int) -> "Step":
        """A step in which nothing happened, to be filled in."""
        hit, timeout, failed = np.zeros((3, size), np.bool_)
        exit = np.full(size, NONE, np.int32)
        return cls(exit, hit, timeout, failed, np.zeros(size, np.int64), np.zeros(size, np.float32))


class Simulator(Protocol):
    """A batch of episodes. An episode depends on its seed, actions and targets, never on its slot or neighbours.

    The arrays that it returns belong to the caller.
    """

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Begin an episode in each of `slots` [n] from int64 `seeds` [n], and return the starts' exits, int32 [n]."""

    def observe(self, targets: np.ndarray) -> Observation:
        """The observations for `targets` [slot], which are exits. It changes nothing. Idle rows are arbitrary."""

    def step(self, actions: np.ndarray, targets: np.ndarray) -> Step:
        """Take `actions` [slot], numbered as the world's, in every slot whose entry in `targets` is not `NONE`."""

    def close(self) -> None: ...


class World(Protocol):
    """An immutable description of an environment that is divided into rooms."""

    @property
    def graph(self) -> RoomGraph: ...

    @property
    def observation_space(self) -> "spaces.Dict":
        """One slot's observation: MultiBinary (uint8), flat float32 Box, or uint8 Box images (height, width, depth)."""

    @property
    def actions(self) -> tuple[str, ...]:
        """The actions' names."""

    @property
    def sharing(self) -> Sharing:
        """The widest sharing of policies that the observations allow."""

    def fingerprint(self) -> str:
        """A hash of the map and of every rule that bears on an episode."""

    def simulator(self, size: int) -> Simulator:
        """A new simulator of `size` slots, none of which has been reset."""


@runtime_checkable
class Enterable(Protocol):
    """A simulator that can begin an episode at any entrance."""

    def reset_at(self, slots: np.ndarray, seeds: np.ndarray, entrances: np.ndarray) -> None:
        """Begin an episode in each of `slots` [n] from `seeds` [n], just after the exits `entrances` [n]."""


@runtime_checkable
class Streamlined(Protocol):
    """A simulator that can leave out work that its caller has no use for. Wrappers do not forward this."""

    def observe_packed(self, targets: np.ndarray) -> Observation:
        """As `observe`, with `PACKED` in place of the binary key. Any thread may call it."""

    def skip_rewards(self) -> None:
        """From now on `Step.reward` need not be right."""


@runtime_checkable
class Touching(Protocol):
    """A simulator in which the agent can be hit on a place, which it has then touched but not reached."""

    def touched(self) -> np.ndarray:
        """int32 [slot]: the exit of the place on which the last step's hit happened, or `NONE`."""


@runtime_checkable
class Overruling(Protocol):
    """A simulator in which a step may hold a forced move after the action, or a wait in its place."""

    def moves_made(self) -> np.ndarray:
        """[slot, 2]: the last step's action, or `NONE` if the agent waited, and then its forced move, or `NONE`."""


@runtime_checkable
class Limited(Protocol):
    """A world that knows which crossings its step limit rules out."""

    def overlong(self) -> Mapping[tuple[int, int], str]:
        """The cause, for each entrance and target between which no agent can get in time."""


@runtime_checkable
class Walkable(Protocol):
    """A world that knows how quick a crossing can be, so that a deadline which no agent can meet is refused."""

    def fewest_steps(self, entrance: int, target: int) -> int:
        """A lower bound on the steps from `entrance` to any exit `target` of its room, less the exit's `delay`."""


class LegDescriptions(NamedTuple):
    """What is known of n legs with no simulation."""

    features: np.ndarray
    """float32 [n, d], of the order of 1. A column means the same on every map of this type of world."""
    steps: np.ndarray
    """[n]: the length of the shortest walk, at least 1."""
    lane: np.ndarray
    """[n]: the lane of the target in which that walk ends."""


@runtime_checkable
class Described(Protocol):
    """A world that can describe its legs, so that a room which was never simulated has a latent model.

    A wide door is many entrances, its *lanes*: where the agent comes in decides what the next leg costs.
    Its simulator must take a new target in the middle of a crossing, which a plan may ask for in such a world alone.
    """

    def lanes(self) -> np.ndarray:
        """[exit]: how many lanes each has, at least 1."""

    def describe_legs(self, entrances: np.ndarray, targets: np.ndarray, lanes: np.ndarray) -> LegDescriptions:
        """The legs from `lanes` [n] of `entrances` [n] to `targets` [n], in time linear in n and in the map."""


@runtime_checkable
class Advising(Protocol):
    """A simulator with a teacher (a scripted expert), for training only. It may use privileged information."""

    def advise(self, targets: np.ndarray) -> np.ndarray:
        """The world's action that the teacher would take in each slot, or `NONE`."""


@runtime_checkable
class Hinting(Protocol):
    """A simulator with a reward of its own that is not used as shaping, but may show the way to an exit."""

    def hints(self) -> np.ndarray:
        """float32 [slot]: that reward for the last step, in any unit."""


@runtime_checkable
class Practising(Protocol):
    """A world that offers other worlds to train in (domain randomisation), with the same spaces."""

    def practice(self, seed: int) -> Sequence[World]:
        """The worlds among which training divides its slots evenly. Those with this world's graph stand for it."""


@runtime_checkable
class Varied(Protocol):
    """A `Described` world that can make up other maps, from which the latent model learns what descriptions mean."""

    def variant(self, seed: int) -> World | None:
        """Hundreds of new rooms with these rules and spaces, and from each start a way to a "goal"; or None."""


@runtime_checkable
class Patient(Protocol):
    """A world in which waiting can pay, so that a second policy is trained without time pressure."""

    def patient(self) -> World | None:
        """This world with shaping that does not hurry the agent, or None if waiting gains nothing here."""


class Risks(NamedTuple):
    """The last bits of a binary observation, as findings of a search against the policy's actions."""

    key: str
    table: np.ndarray
    """float32 [bits, action]: about the chance of losing a life that each bit adds. They begin on a whole byte."""
    dawdling: np.ndarray | float = 0.0
    """The same for bits that tell of lost time alone. Under rules of conduct these do not count."""


@runtime_checkable
class Searching(Protocol):
    """A world whose observation holds what a short look-ahead found, so that a frozen policy can veto actions."""

    def risks(self) -> Risks | None: ...


@runtime_checkable
class Extended(Protocol):
    """A world that has gained features since a release. They follow the older ones, from a whole byte on."""

    def earlier_shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The shape that each such binary key had. A policy that was made for it reads just those bits."""


@dataclass(frozen=True)
class Kind:
    """All that a crossing of a room depends on besides its entrance, and the room's exits in the kind's terms."""

    digest: str
    entrances: Mapping[int, str]
    """Exits that lead into the room, by a name that fixes the whole carried state."""
    exits: Mapping[int, str]
    """Exits out of the room, by a name that means the same in every room of the kind."""


@runtime_checkable
class Separable(Protocol):
    """A world whose rooms can be independent. Its simulator is `Enterable`."""

    def dependence(self) -> str | None:
        """Why a crossing depends on more than the room's kind and its entrance, or None if it does not."""

    def kind(self, room: int) -> Kind:
        """The kind of the room with this index. Rooms with equal digests are the same MDP."""


@runtime_checkable
class Ruled(Protocol):
    """A world with rules of conduct."""

    @property
    def rule_names(self) -> tuple[str, ...]:
        """The rules, in the order of the bits of `Step.broken`."""


MAX_LABELS = 8


@runtime_checkable
class Labelled(Protocol):
    """A world with labels of its own on the states within rooms, for queries. Its simulator is `Labelling`."""

    @property
    def label_names(self) -> tuple[str, ...]:
        """At most `MAX_LABELS` identifiers, and none of goal, bad, timeout, fail, done and init."""


@runtime_checkable
class Labelling(Protocol):
    """The simulator of a `Labelled` world."""

    def labels(self) -> np.ndarray:
        """int32 [slot]: bit i says that label i holds in the state that was last observed."""


@runtime_checkable
class Timed(Protocol):
    """A world whose task has a length of its own."""

    @property
    def deadline(self) -> int:
        """The steps that an episode may last, unless the user gives a deadline."""


class Journey(NamedTuple):
    """The trip that begins at one start of a `Physical` world. Starts that give the same trip have the same name."""

    name: str
    metres: float
    """The length of its shortest path."""
    deadline: float
    """Seconds, after which the simulator ends it with a time-out."""


class FaultProof(NamedTuple):
    """The case that no hit is ever `AT_FAULT`, in sentences. It stands if nothing is `broken`."""

    assumptions: tuple[str, ...]
    broken: tuple[str, ...]


@runtime_checkable
class Physical(Protocol):
    """A world in metres and seconds, where an episode is a trip that ends at its deadline or at the first hit."""

    @property
    def step_seconds(self) -> float:
        """How long a step lasts. An episode may end part of the way through its last one."""

    def journeys(self) -> Mapping[int, Journey]:
        """The trip of each start."""

    def fault_proof(self) -> FaultProof: ...


@runtime_checkable
class Driven(Protocol):
    """A world that holds a whole controller and ignores its actions, so no policy is trained for it."""

    @property
    def controller(self) -> str:
        """Its name."""


@runtime_checkable
class Costly(Protocol):
    """A world in which each parallel episode is expensive, such as one process each."""

    @property
    def max_slots(self) -> int: ...


Script = Callable[[Observation, np.random.Generator], np.ndarray]
"""A scripted policy: the policy's action for each row, before `MOVES` is applied."""


@runtime_checkable
class Scripted(Protocol):
    """A world with scripted baselines."""

    def baselines(self) -> Mapping[str, Script]: ...


class Sprite(NamedTuple):
    """A thing that moves, at a `Position`."""

    kind: str
    row: float
    column: float


@runtime_checkable
class Mapped(Protocol):
    """A world that can draw what never changes."""

    def backdrop(self) -> np.ndarray:
        """uint8 RGB, one pixel per unit of `Position`."""


@runtime_checkable
class Zoned(Protocol):
    """A `Mapped` world that can say where its rooms are."""

    def zones(self) -> np.ndarray:
        """int32, as high and wide as the backdrop: each pixel's room, or -1."""


@runtime_checkable
class Sketching(Protocol):
    """A simulator that gives positions to draw. The agent is an "agent"; a failed slot shows where it failed."""

    def sprites(self, slot: int) -> list[Sprite]: ...


class SitePlan(NamedTuple):
    """What it takes to draw a `Mapped` world in metres."""

    to_metres: np.ndarray
    """[2, 3]: the affine map from a `Position`, as (row, column, 1), to x and y in the map's frame."""
    robot_radius: float
    top_speed: float
    lanes: np.ndarray
    """[n, 2, 2]: the two ends, as x and y, of each stretch along which vehicles drive."""
    legend: Mapping[str, tuple[int, int, int]]
    """What the backdrop's colours mean."""


@runtime_checkable
class Scaled(Protocol):
    """A `Physical`, `Mapped` and `Zoned` world that is drawn in metres. Its simulator is `Tracking`."""

    def site_plan(self) -> SitePlan: ...


class Moment(NamedTuple):
    """The true state of a trip, in metres, seconds and radians in the map's frame. Bodies keep their order."""

    seconds: float
    pose: np.ndarray
    """x, y and yaw."""
    speed: float
    metres: float
    """Driven so far."""
    people: np.ndarray
    """[n, 5]: x, y, vx, vy, radius."""
    attentive: np.ndarray
    """bool [n]: whether each person steers round the robot."""
    vehicles: np.ndarray
    """[n, 7]: x, y, vx, vy, yaw, length, width."""
    contact: np.ndarray
    """x and y of the point of contact, or NaN."""


@runtime_checkable
class Tracking(Protocol):
    """A simulator that gives its true state to draw. A failed slot shows the moment at which it failed."""

    def snapshot(self, slot: int) -> Moment: ...


@runtime_checkable
class Filming(Protocol):
    """A simulator with a camera."""

    def frame(self, slot: int) -> np.ndarray:
        """uint8 RGB."""


@runtime_checkable
class Deployable(Protocol):
    """A world whose observations can be computed from positions, with numpy alone."""

    def deployment(self, targets: Collection[int]) -> tuple[dict[str, np.ndarray], list[Path]]:
        """The arrays that a `Tracker` needs to aim for `targets`, and its source files, tracker.py among them."""


@runtime_checkable
class Located(Protocol):
    """A world that can give a route in the coordinates of the user's map."""

    def waypoints(self, exits: Sequence[int]) -> list[dict[str, Any]]:
        """Points along a route that begins at the start `exits[0]` and passes the other `exits` in order."""


@runtime_checkable
class Actuated(Protocol):
    """A world whose actions may be continuous. Its `actions` then name their numbers, and `step` takes [slot, size]."""

    @property
    def action_box(self) -> "spaces.Box | None":
        """The actions' bounds, or None if they are discrete."""


@runtime_checkable
class Native(Protocol):
    """A world that wraps an environment with spaces of its own."""

    @property
    def first_action(self) -> int:
        """The environment's number for the world's action 0."""

    @property
    def native_space(self) -> "spaces.Space":
        """The environment's observation space."""

    def native(self, observation: Observation) -> Any:
        """The environment's observations, as a batch that is laid out as a vector environment's are."""


@runtime_checkable
class Finite(Protocol):
    """A world whose observations hold discrete values, as one-hot bits."""

    def choices(self) -> Mapping[str, tuple[int, ...]]:
        """For each key of the observation that holds only such values, how many each of them can take, in order."""


@runtime_checkable
class Assembled(Protocol):
    """A world whose rooms come from several pieces of the user's code. Its simulator is `Enterable`."""

    def parts(self) -> Mapping[str, Sequence[int]]:
        """For each piece, by name, the entrances from which to try it."""


@runtime_checkable
class PartChecking(Protocol):
    """An `Assembled` world that has checks of its own."""

    def check_part(self, name: str) -> None:
        """Raise a `Breach` for a fault of that piece which its simulator would not show."""


WORLD_PROTOCOLS: tuple[type, ...] = (
    *(Limited, Walkable, Described, Separable, Ruled, Labelled, Timed, Physical, Driven, Costly),
    *(Practising, Varied, Patient, Searching, Extended, Scripted),
    *(Mapped, Zoned, Scaled, Deployable, Located),
    *(Actuated, Native, Finite, Assembled, PartChecking),
)
SIMULATOR_PROTOCOLS: tuple[type, ...] = (
    Enterable,
    Labelling,
    Hinting,
    Touching,
    Overruling,
    Advising,
    Sketching,
    Tracking,
    Filming,
)
"""The optional protocols, which `rooms.wrappers` forwards."""


def slots_for(world: World, wanted: int) -> int:
    """How many parallel episodes to run: `wanted`, capped by the world's `max_slots` if it has one."""
    return min(wanted, world.max_slots) if isinstance(world, Costly) else wanted


def box_of(world: World) -> "spaces.Box | None":
    """The bounds of the world's actions if they are continuous, and else None."""
    return world.action_box if isinstance(world, Actuated) else None


def world_actions(observation: Observation, actions: np.ndarray) -> np.ndarray:
    """The world's actions [slot] for a policy's `actions` [slot], undoing the observation's `MOVES` symmetry."""
    moves = observation.get(MOVES)
    return actions if moves is None else moves[np.arange(len(actions)), actions].astype(np.int64)


def row_of(batch: Any, index: Any) -> Any:
    """One observation, or any other `index`, of a batch that is laid out as a vector environment's are."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, index) for part in batch)
    return batch[index]
