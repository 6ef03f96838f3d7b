"""What verification needs of a policy, and what training needs of a learner and a latent model."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rooms.protocol import Observation

if TYPE_CHECKING:
    from gymnasium import spaces
    from torch import Tensor, nn

    from latent.settings import LearningSettings


class Label(IntEnum):
    """The atomic propositions of a latent state, one bit each. A step that has one ends a segment of a crossing."""

    GOAL = 0
    """The target was reached."""
    BAD = 1
    """A life was lost."""
    RESET = 2
    """Another exit was passed."""


class Decision(NamedTuple):
    """What a policy makes of a batch of n observations."""

    codes: np.ndarray
    """int64 [n]: the latent state's bits besides the labels, as a number below 2 ** bits."""
    actions: np.ndarray
    """int64 [n]: the policy's actions, before `MOVES` is applied. Continuous actions are floats [n, size]."""


class RoomPolicy(Protocol):
    """A frozen policy with its latent model. It can be pickled."""

    @property
    def bits(self) -> int: ...

    @property
    def on_bits(self) -> bool:
        """Whether the action is a function of the code alone. The PAC bounds need that."""

    def decide(self, observation: Observation) -> Decision: ...

    def predict(self, codes: np.ndarray) -> np.ndarray | None:
        """The learned transition distribution under this policy, or None if it has none.

        Row i gives the chance of going from `codes[i]` to each of `codes` and then to each `Label`.
        What a row lacks of 1 goes to codes that were not listed.
        """

    def fingerprint(self) -> str:
        """A hash of all that its decisions depend on."""


def class_shift(policy: RoomPolicy) -> int:
    """A code shifted right by this is its risk class, which is 0 unless the policy has `risk_bits`, its top ones."""
    return policy.bits - getattr(policy, "risk_bits", 0)


@runtime_checkable
class Recurrent(Protocol):
    """A policy that may remember earlier steps of an episode. A `latent.team.Team` keeps its memories."""

    @property
    def forgets(self) -> bool:
        """Whether it begins each crossing with an empty memory, as the compositional certificate needs."""

    def recall(self, observation: Observation, memories: np.ndarray) -> Decision:
        """As `decide`. `memories` [n] has an object for each row, at first None, and is updated in place."""


Reflex = Callable[[Observation, np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]
"""It takes a batch of n observations, which may be `PACKED`, and `rows` [k], `actions`, `classed` and `codes` [n].

It writes those rows' actions, and where they are `classed` (bool) their codes, in which all but the risk class is 0.
"""


def reflex_of(policy: Any, slots: int) -> Reflex | None:
    """A quick way to a policy's unshielded actions and risk classes, if it has one. It serves one thread."""
    return policy.reflex(slots) if hasattr(type(policy), "reflex") else None


@runtime_checkable
class Randomised(Protocol):
    """A policy that draws random numbers. Each chunk of episodes reseeds it, so that chunks are independent."""

    def reseed(self, seed: int) -> None: ...


Inputs = dict[str, "Tensor"]
"""A batch of observations as `latent.inputs.pack` prepares them."""


class Batch(NamedTuple):
    """A minibatch of n replayed n-step transitions. `later` is the observation to bootstrap from; tensors are [n]."""

    inputs: Inputs
    actions: "Tensor"
    returns: "Tensor"
    """The discounted rewards of up to n steps."""
    discounts: "Tensor"
    """What the value of `later` is multiplied by; 0 after a terminal step."""
    later: Inputs
    weights: "Tensor"
    """Importance-sampling weights of prioritised replay, with mean 1."""
    advice: "Tensor"
    """The action of the world's teacher, or -1."""


class Learner(Protocol):
    """A reinforcement learner on the full observations, such as DQN."""

    @property
    def actor(self) -> "nn.Module":
        """The network to deploy. It maps `Inputs` to features [n, width] and action scores [n, actions]."""

    def explore(self, inputs: Inputs, progress: float) -> "Tensor":
        """Action scores [n, actions] whose argmax is taken while training. `progress` runs from 0 to 1."""

    def learn(self, batch: Batch, progress: float) -> "Tensor":
        """Take one gradient step, and return each sample's absolute TD error [n], which sets its priority."""


@runtime_checkable
class Counting(Protocol):
    """A learner that sees each transition once in place of replayed minibatches, and does all its own exploring."""

    @property
    def actor(self) -> "nn.Module": ...

    def explore(self, inputs: Inputs, progress: float) -> "Tensor": ...

    def count(self, batch: Batch, timeouts: "Tensor") -> None:
        """Take in one step of every slot. `timeouts` [n] says in which of them the time ran out."""

    def solve(self) -> None:
        """Bring `actor` up to date with all that was counted."""


class LatentBatch(NamedTuple):
    """n single transitions, with observations as the actor's features [n, width] and scores [n, actions]."""

    features: "Tensor"
    scores: "Tensor"
    actions: "Tensor"
    rewards: "Tensor"
    labels: "Tensor"
    """The `Label` that the step ended in, or -1."""
    next_features: "Tensor"
    next_scores: "Tensor"
    observations: "Tensor"
    """The observation flattened to floats, for reconstruction."""


class LatentModel(Protocol):
    """Maps the actor's output to a few bits, and models how they change. It is a `torch.nn.Module`."""

    bits: int

    def encode(self, features: "Tensor", scores: "Tensor") -> "Tensor":
        """The int64 codes [n], from the actor's features [n, width] and scores [n, actions]."""

    def table(self) -> "Tensor":
        """The action for every code, as [2 ** bits]. This is the deployed policy."""

    def predict(self, codes: "Tensor") -> "Tensor | None":
        """As `RoomPolicy.predict`."""

    def learn(self, batch: LatentBatch, progress: float) -> dict[str, float]:
        """Take one gradient step, and return its losses by name. `progress` runs from 0 to 1."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Any) -> Any: ...


@runtime_checkable
class ActorAware(Protocol):
    """Optional for a latent model whose table follows the actor."""

    encodes_action: bool
    """Whether the code holds the actor's best action. A shield then acts through the code, so PAC bounds still hold."""

    def tabulate(self, actor: "nn.Module") -> None:
        """Complete `table()` from the frozen actor."""


@runtime_checkable
class Refitting(Protocol):
    """Optional for a latent model whose transitions are fitted last, once the policy and the encoder are frozen."""

    def fit_transitions(
        self, codes: "Tensor", actions: "Tensor", labels: "Tensor", next_codes: "Tensor", held_out: "Tensor"
    ) -> None:
        """Fit to n steps, whose tensors are all [n], until the likelihood of those `held_out` stops rising."""


@runtime_checkable
class ActionModelling(Protocol):
    """Optional for a latent model that is an MDP, and so can be exported with its actions."""

    def transitions(self, codes: "Tensor", actions: "Tensor") -> "Tensor":
        """As `predict`, where `codes[i]` takes `actions[i]` in place of the policy's action."""


@runtime_checkable
class FeatureScoring(Protocol):
    """Optional for an actor whose scores depend on its features alone, as `latent.policy = "direct"` needs."""

    def score_features(self, features: "Tensor") -> "Tensor":
        """Action scores [n, actions] from features [n, width]."""


@dataclass(frozen=True)
class Task:
    """What a learner or a latent model is built for."""

    space: "spaces.Dict"
    actions: int
    settings: "LearningSettings"
    advised: bool = False
    """Whether batches carry a teacher's advice."""
    clocked: bool = False
    """Whether the actor reads `CLOCK` among its inputs."""
    choices: tuple[int, ...] = ()
    """Where a table is to be learned, the sizes of the one-hot groups that make up an observation, in order."""


LearnerFactory = Callable[[Task], Learner | Counting]

ModelFactory = Callable[[Task, int], LatentModel]
"""Its second argument is the width of the actor's features."""
