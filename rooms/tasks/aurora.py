"""Aurora's congestion-control task (Jay et al., ICML 2019): choose a sending rate for an unknown link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rooms.environments import Seeds, env_metadata, reseed, reset_mask
from rooms.errors import InputError
from rooms.tasks import aurora_kernel as kernel

EPISODE_STEPS = 400
OBSERVATION_SIZE = kernel.HISTORY * kernel.FEATURES
MIN_RATE, MAX_RATE = 40.0, 1000.0
RATE_STEP = 0.025
MAX_RING = 2**22

MAX_ACTION = 1000.0
"""Enough to go from the lowest rate to the highest in one step, so the bound takes nothing away."""


@dataclass(frozen=True)
class Link:
    """One episode's conditions, in packets and seconds."""

    bandwidth: float
    delay: float
    """One way."""
    queue: int
    loss: float
    rates: tuple[float, ...]
    """Each sender's starting rate."""
    seed: int = 0
    """Decides which packets are lost at random."""

    def __post_init__(self) -> None:
        if not all(0 < value < math.inf for value in (self.bandwidth, self.delay, self.queue, *self.rates)):
            raise InputError("a link's bandwidth, delay, queue and rates must be positive and finite")
        if not 0 <= self.loss <= 1:
            raise InputError(f"a link's loss is a probability, not {self.loss}")
        if self.packets > MAX_RING:
            raise InputError(f"this link could hold {self.packets:,} packets, over the limit of {MAX_RING:,}")

    @classmethod
    def draw(cls, random: np.random.Generator, senders: int = 1) -> "Link":
        """A link from Aurora's training distribution."""
        bandwidth, delay, log_queue, loss = random.uniform((100, 0.05, 0, 0), (500, 0.5, 8, 0.05)).tolist()
        seed = int(random.integers(2**63))
        rates = bandwidth * random.uniform(0.3, 1.5, senders)
        return cls(bandwidth, delay, 1 + int(math.exp(log_queue)), loss, tuple(rates.tolist()), seed)

    @property
    def packets(self) -> int:
        """A bound on the packets in flight, and on those that return in one interval."""
        seconds = 3 * self.delay + self.queue / self.bandwidth
        rate = max(self.bandwidth, sum(max(rate, MAX_RATE) for rate in self.rates))
        return math.ceil(seconds * rate) + 2 * len(self.rates) + 2


class Network:
    """A batch of links. `senders` is a record array [slot, sender] of rates and the last interval's measurements."""

    def __init__(self, size: int, senders: int = 1) -> None:
        self.links = np.zeros(size, kernel.LINK)
        self.senders = np.zeros((size, senders), kernel.SENDER)
        self._history = np.zeros((size, senders, OBSERVATION_SIZE), np.float32)
        self._pool = np.empty(0, kernel.PACKET)
        self._used = 0
        self._totals = np.zeros((senders, 1))

    def reset(self, slots: np.ndarray, links: Sequence[Link]) -> None:
        self.links[slots] = 0
        for field in ("bandwidth", "delay", "queue", "loss"):
            self.links[field][slots] = [getattr(link, field) for link in links]
        self.links["random"][slots] = [np.random.SeedSequence(link.seed).generate_state(1, "u8")[0] for link in links]
        self.links["interval"][slots] = 3 * self.links["delay"][slots]
        self._allocate(slots, np.array([1 << link.packets.bit_length() for link in links]))
        self.senders["rate"][slots] = [link.rates for link in links]
        self.senders["next_send"][slots] = 1 / self.senders["rate"][slots]
        self.senders["lowest_latency"][slots] = np.inf
        self._history[slots] = np.tile([0, 1, 1], kernel.HISTORY)
        kernel.warm_up(self.links, self.senders, slots, self._pool, self._totals)

    def observe(self) -> np.ndarray:
        """float32 [slot, sender, 30]: latency gradient, latency ratio and send ratio of ten intervals, oldest first."""
        return self._history.copy()

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Change each sender's rate, run one interval, and return the rewards [slot, sender]."""
        change = RATE_STEP * np.asarray(actions, np.float64).reshape(self.senders.shape)
        if np.isnan(change).any():
            raise ValueError("an action is NaN")
        rates, factor = self.senders["rate"], 1 + np.abs(change)
        self.senders["rate"] = np.where(change >= 0, rates * factor, rates / factor).clip(MIN_RATE, MAX_RATE)
        kernel.advance(self.links, self.senders, self._pool, self._totals, self._history)
        return self.senders["reward"].copy()

    def _allocate(self, slots: np.ndarray, capacities: np.ndarray) -> None:
        """Give each slot a new ring. Rings differ a hundredfold in size, so they share a pool."""
        if self._used + capacities.sum() > len(self._pool):
            live = self.links["capacity"]
            rings = [self._pool[start : start + size] for start, size in zip(self.links["ring"], live, strict=True)]
            self._used = int(live.sum())
            self._pool = np.empty(2 * self._used + int(capacities.sum()), kernel.PACKET)
            np.concatenate(rings, out=self._pool[: self._used])
            self.links["ring"] = live.cumsum() - live
        self.links["capacity"][slots] = capacities
        self.links["ring"][slots] = self._used + capacities.cumsum() - capacities
        self._used += int(capacities.sum())
        if capacities.max() > self._totals.shape[1]:
            self._totals = np.zeros((len(self._totals), capacities.max()))


def _spaces() -> tuple[spaces.Box, spaces.Box]:
    largest = float(np.finfo(np.float32).max)
    return spaces.Box(-largest, largest, (OBSERVATION_SIZE,)), spaces.Box(-MAX_ACTION, MAX_ACTION, (1,))


def _measurements(network: Network) -> dict[str, np.ndarray]:
    return {field: network.senders[field].flatten() for field in ("rate", "throughput", "latency", "loss")}


class AuroraEnv(gymnasium.Env):
    """`reset(options={"link": Link(...)})` fixes the link, which is otherwise drawn from the seed."""

    def __init__(self, render_mode: str | None = None) -> None:
        self.metadata = env_metadata(render_mode)
        self.observation_space, self.action_space = _spaces()
        self._network = Network(1)
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._network.reset(np.arange(1), [(options or {}).get("link") or Link.draw(self.np_random)])
        self._steps = 0
        return self._network.observe()[0, 0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = self._network.step(action).item()
        self._steps += 1
        info = {field: values.item() for field, values in _measurements(self._network).items()}
        return self._network.observe()[0, 0], reward, False, self._steps >= EPISODE_STEPS, info


class AuroraVectorEnv(VectorEnv):
    """Each run of `senders` neighbouring sub-environments shares one link. Link i is drawn from `seed + i`."""

    def __init__(
        self, num_envs: int, senders: int = 1, max_episode_steps: int = EPISODE_STEPS, render_mode: str | None = None
    ) -> None:
        self.metadata = env_metadata(render_mode, autoreset_mode=AutoresetMode.SAME_STEP)
        if senders < 1 or num_envs % senders:
            raise ValueError(f"{num_envs} sub-environments do not divide into links of {senders} senders")
        self.num_envs, self._senders, self._limit = num_envs, senders, max_episode_steps
        self.single_observation_space, self.single_action_space = _spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._network = Network(num_envs // senders, senders)
        self._randoms = np.random.default_rng().spawn(num_envs // senders)
        self._steps = np.zeros(num_envs // senders, np.int64)
        self._started = False

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        senders = reset_mask(options, self.num_envs).reshape(-1, self._senders)
        links = senders[:, 0]
        if (senders != links[:, None]).any():
            raise ValueError("the senders of one link are reset together, so reset_mask must have all of them or none")
        links = links | (not self._started)  # every link needs a first state
        reseed(self._randoms, seed, links, self._senders)
        self._restart(links, (options or {}).get("link"))
        self._started = True
        return self._observe(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        rewards = self._network.step(actions).ravel()
        self._steps += 1
        over = self._steps >= self._limit
        truncated = over.repeat(self._senders)
        infos = _measurements(self._network)
        infos |= {f"_{key}": np.ones(self.num_envs, np.bool_) for key in infos}
        if over.any():
            infos |= {"final_obs": self._observe(), "_final_obs": truncated.copy()}
            self._restart(over)
        return self._observe(), rewards, np.zeros(self.num_envs, np.bool_), truncated, infos

    def _restart(self, links: np.ndarray, fixed: Link | None = None) -> None:
        if len(slots := np.flatnonzero(links)):
            self._network.reset(slots, [fixed or Link.draw(self._randoms[slot], self._senders) for slot in slots])
            self._steps[slots] = 0

    def _observe(self) -> np.ndarray:
        return self._network.observe().reshape(self.num_envs, -1)
