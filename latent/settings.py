"""The settings of learning: the tables [training], [rainbow], [sb3] and [latent] of a config."""

from typing import Literal

from pydantic import Field, PositiveInt

from rooms.config import Settings
from rooms.protocol import Sharing


class TrainingSettings(Settings):
    steps: int = Field(4_000_000, ge=1, le=10**10)
    """The training budget, in simulator steps over all policies."""
    seconds: float | None = Field(None, gt=0)
    """A cap on training time. A run that it cuts short does not repeat from its seed."""
    sharing: Sharing | None = None
    """Which exits share a policy; by default as many as the world allows."""
    slots: int = Field(1024, ge=1, le=65_536)
    """Parallel environments: the episodes that run side by side."""
    batch: int = Field(1024, ge=2, le=65_536)
    """The minibatch size of the learner."""
    reuse: float = Field(2.0, gt=0, le=1024)
    """The replay ratio: samples learned from per simulator step."""
    buffer: int = Field(500_000, ge=100, le=10**8)
    """The capacity of the replay buffer, in steps."""
    discount: float = Field(0.97, gt=0, lt=1)
    """The discount factor γ of the returns that are learned."""
    exit_reward: float = Field(0.3, ge=0, le=1)
    """The reward for reaching the target. Passing another exit costs this times `life_cost`."""
    life_cost: float = Field(1.0, ge=0, le=1)
    """The penalty for a lost life. With 0 and an `exit_reward` of 1, a value is a discounted probability of success."""
    through_doors: bool = True
    """Whether a crossing's value includes the next one's, so that a policy minds the state in which it leaves."""
    through_wrong_doors: bool = True
    """Whether that holds for a door other than the target. Among tiny rooms, it can pay a policy to avoid the last."""
    crossings: int = Field(10, ge=1)
    """A training episode is cut after this many crossings."""
    truncate: bool = False
    """Whether running out of steps on the last life bootstraps, at no cost. It suits observations with no clock.

    The simulator must show a failed slot's last observation.
    """
    clock: bool = False
    """Whether the network also reads the steps taken in the room, where the world counts them."""
    table: int = Field(0, ge=0, le=2**20)
    """Discrete observations get a table in place of a network, if states times actions is at most this."""
    hold: int = Field(0, ge=0, le=10_000)
    """Temporally extended ε-greedy: the most steps for which a random action is held. 0 turns it off."""
    novelty: float = Field(0.0, ge=0, le=1)
    """Count-based optimism while success is rare: the value of an observation seen once, as a share of an exit's."""
    hint_after: int = Field(0, ge=0)
    """After this many steps with no success, the environment's own reward guides the search. 0 means never."""
    early_stop: bool = False
    """Keep the best policy tried, and stop once it never fails, no longer improves, or nothing has ever succeeded."""
    practice: bool = True
    """Also train in the worlds that the world offers for practice."""
    route: float = Field(0.0, ge=0, le=0.9)
    """The share of the slots that only head for the goal of the given world, by the fewest rooms."""
    patience: float = Field(0.3, ge=0, le=0.9)
    """The share of the steps for teaching a copy of each policy to wait, where the world says that this can pay.

    The planner chooses between the two for each crossing. A share of under 500,000 steps goes to the first policy.
    """
    caution: float = Field(3.0, ge=0, le=10_000)
    """Where the world searches ahead, the value that a frozen policy takes off an action per unit of risk found."""
    advice: float = Field(1.0, ge=0)
    """The weight of the imitation loss, where the world has a teacher (an expert policy). With 0 it is never asked."""
    follow: float = Field(0.2, ge=0, le=1)
    """The share of training over which the chance of following that teacher falls from 1 to 0."""
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")
    """The torch device to train on: `cpu`, `cuda` or `cuda:N`."""


class RainbowSettings(Settings):
    name: str = "rainbow"
    """The learner: "rainbow" or `file.py:factory`."""
    width: int = Field(128, ge=4, le=4096)
    """Units in each hidden layer of the Q-network."""
    layers: int = Field(2, ge=1, le=16)
    """Hidden layers of the Q-network."""
    bitmap: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """Channels, rows and columns, where a binary observation begins with a bitmap. A convolution then reads that."""
    normalise: bool = False
    """Standardise numbers by their running mean and variance, and read images of up to 1,024 values as numbers."""
    rate: float = Field(5e-3, gt=0, le=1)
    """Adam's initial learning rate. It decays linearly to 2% of this."""
    target_rate: float = Field(0.1, gt=0, le=1)
    """Polyak τ: how far the target network moves toward the online one at each update."""
    epsilon: float = Field(0.002, ge=0, le=1)
    """The ε of ε-greedy exploration once the first tenth of training is over."""
    temperature: float = Field(0.035, ge=0)
    """Boltzmann exploration: the slots' temperatures run from 0 up to this, in units of value."""
    gap: float = Field(0.7, ge=0, lt=1)
    """The α of advantage learning: an action's TD target is lowered by this share of its action gap."""
    double: bool = False
    """Double DQN: the online network picks the next action, and the target network evaluates it."""
    dueling: bool = True
    """A dueling head: Q is a state value plus centred advantages."""
    n_step: int = Field(1, ge=1, le=32)
    """The n of n-step returns."""
    prioritised: bool = True
    """Prioritised replay: transitions are drawn by their TD error."""
    distributional: bool = True
    """Learn a categorical distribution of returns (C51) in place of their mean."""
    atoms: int = Field(16, ge=2, le=256)
    """Atoms of the return distribution."""
    values: tuple[float, float] = (-1.3, 1.4)
    """The support of the return distribution: its lowest and highest return (V_min, V_max)."""
    noisy: bool = False
    """Noisy networks: learned noise on the weights of the last layer while training."""
    trust: float = Field(0.1, ge=0)
    """Where the world has a teacher, the value that an action gains per unit of log-odds that the teacher takes it."""


class Sb3Settings(Settings):
    width: int = Field(64, ge=4, le=4096)
    """Units in each of the two hidden layers of a policy with continuous actions."""
    rate: float = Field(1e-3, gt=0, le=1)
    """Adam's learning rate. It falls to 0 over the last fifth of training."""
    discount: float = Field(0.99, gt=0, lt=1)
    """The discount factor γ."""


class LatentSettings(Settings):
    name: str = "wae"
    """The latent model: "wae" or `file.py:factory`."""
    bits: int = Field(14, ge=5, le=18)
    """The size of a latent state, its three labels included."""
    policy: Literal["taught", "distilled", "direct"] = "taught"
    """How the bits come to decide the action.

    "taught": the first bits hold the full-precision head's choice. "distilled": all bits are learned, and a head on
    them imitates it. "direct": there is no full-precision head, and Rainbow learns on the bits.
    """
    width: int = Field(64, ge=4, le=1024)
    """Units in each hidden layer of the latent model's networks."""
    rate: float = Field(3e-3, gt=0, le=1)
    """Adam's initial learning rate for the latent model. It decays linearly to 2% of this."""
    batch: int = Field(256, ge=2, le=65_536)
    """The minibatch size of the latent model."""
    every: int = Field(8, ge=1)
    """Updates of the learner for each update of the latent model."""
    reconstruction: float = Field(1.0, ge=0)
    """The weight of the losses for reconstructing observation, reward and value."""
    wasserstein: float = Field(0.1, ge=0)
    """The weight of the two Wasserstein regularisers."""
    transition_critic: bool = False
    """Estimate the transition regulariser with a second critic, as the paper does, and not in closed form."""
    walks: float = Field(0.3, ge=0, le=100)
    """The most steps of the frozen policies to fit the crossing model to, as a share of the training steps."""
    classes: int = Field(6, ge=1, le=16)
    """The risk classes that the code tells apart at an entrance. Their bits come on top of `bits`."""


class LearningSettings(Settings):
    training: TrainingSettings = TrainingSettings()
    rainbow: RainbowSettings = RainbowSettings()
    sb3: Sb3Settings = Sb3Settings()
    latent: LatentSettings = LatentSettings()
