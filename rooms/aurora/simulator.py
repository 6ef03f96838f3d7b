"""A batch of links, each shared by one or more senders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rooms.aurora import kernel
from rooms.errors import InputError

EPISODE_STEPS = 400
MIN_RATE, MAX_RATE = 40.0, 1000.0
RATE_STEP = 0.025
MAX_RING = 2**22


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
    """`senders` is a record array [slot, sender] of rates and of the last interval's measurements."""

    def __init__(self, size: int, senders: int = 1) -> None:
        self.links = np.zeros(size, kernel.LINK)
        self.senders = np.zeros((size, senders), kernel.SENDER)
        self._history = np.zeros((size, senders, kernel.HISTORY * kernel.FEATURES), np.float32)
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
