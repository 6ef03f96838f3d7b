"""One monitor interval on each link of a batch. Units are packets and seconds.

Packets leave a first-in, first-out queue, so they reach the far end and return in the order sent. One ring of packets
with three cursors therefore stands in for an event heap.
"""

import numpy as np
from numba import njit

LINK = np.dtype(
    [
        ("bandwidth", "f8"),
        ("delay", "f8"),
        ("queue", "f8"),
        ("loss", "f8"),
        ("random", "u8"),
        ("now", "f8"),
        ("backlog", "f8"),  # seconds of queued work, as of `drained`
        ("drained", "f8"),
        ("interval", "f8"),  # the next interval's nominal length
        ("ring", "i8"),  # where this link's ring starts in the pool of packets
        ("capacity", "i8"),  # a power of two
        ("sent", "i8"),
        ("arrived", "i8"),
        ("returned", "i8"),
    ]
)
SENDER = np.dtype(
    [
        ("rate", "f8"),
        ("next_send", "f8"),
        ("lowest_latency", "f8"),
        ("sent", "i8"),  # this and the rest describe the last interval
        ("acknowledged", "i8"),
        ("lost", "i8"),
        ("throughput", "f8"),
        ("latency", "f8"),
        ("loss", "f8"),
        ("reward", "f8"),
    ]
)
PACKET = np.dtype([("arrival", "f8"), ("round_trip", "f8"), ("sender", "i4"), ("lost", "?")], align=True)

HISTORY = 10
FEATURES = 3
MAX_SEND_RATIO = 1000.0


@njit(cache=True, inline="always")
def _uniform(link: np.void) -> float:
    """A 64-bit linear congruential generator (Knuth's MMIX), read from its top bits."""
    link["random"] = link["random"] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(link["random"] >> np.uint64(11)) * 2.0**-53


@njit(cache=True, inline="always")
def _send(link: np.void, packet: np.void) -> None:
    backlog = max(0.0, link["backlog"] - (link["now"] - link["drained"]))
    service = 1.0 / link["bandwidth"]
    packet["arrival"] = link["now"] + link["delay"] + backlog
    packet["round_trip"] = 2.0 * link["delay"] + backlog
    packet["lost"] = _uniform(link) < link["loss"] or backlog + service > link["queue"] / link["bandwidth"]
    link["backlog"] = backlog if packet["lost"] else backlog + service
    link["drained"] = link["now"]


@njit(cache=True)
def _run(link: np.void, senders: np.ndarray, pool: np.ndarray, totals: np.ndarray) -> None:
    """Process events up to the first at or past the nominal end. totals[s, n] sums sender s's first n round trips."""
    ring = pool[link["ring"] : link["ring"] + link["capacity"]]
    wrap = link["capacity"] - 1
    for sender in senders:
        sender["sent"] = sender["acknowledged"] = sender["lost"] = 0
    end = link["now"] + link["interval"]
    while link["now"] < end:
        first = 0
        for index in range(1, len(senders)):
            if senders[index]["next_send"] < senders[first]["next_send"]:
                first = index
        sending = senders[first]["next_send"]
        arriving = ring[link["arrived"] & wrap]["arrival"] if link["arrived"] < link["sent"] else np.inf
        oldest = ring[link["returned"] & wrap]
        returning = oldest["arrival"] + link["delay"] if link["returned"] < link["arrived"] else np.inf
        link["now"] = min(sending, arriving, returning)
        if returning == link["now"]:
            link["returned"] += 1
            owner = senders[oldest["sender"]]
            if oldest["lost"]:
                owner["lost"] += 1
            else:
                count = owner["acknowledged"]
                totals[oldest["sender"], count + 1] = totals[oldest["sender"], count] + oldest["round_trip"]
                owner["acknowledged"] = count + 1
        elif arriving == link["now"]:
            link["arrived"] += 1
        else:
            packet = ring[link["sent"] & wrap]
            _send(link, packet)
            packet["sender"] = first
            link["sent"] += 1
            senders[first]["sent"] += 1
            senders[first]["next_send"] = sending + 1.0 / senders[first]["rate"]


@njit(cache=True)
def _measure(sender: np.void, totals: np.ndarray, elapsed: float, history: np.ndarray) -> None:
    """Work out the sender's reward for the interval, and append its three features to the history."""
    count, half = sender["acknowledged"], sender["acknowledged"] // 2
    throughput = (count - 1) / elapsed
    latency = totals[count] / count if count else 0.0
    loss = sender["lost"] / (sender["lost"] + count) if sender["lost"] else 0.0
    sender["throughput"], sender["latency"], sender["loss"] = throughput, latency, loss
    sender["reward"] = 0.001 * (10.0 * throughput - 1000.0 * latency - 2000.0 * loss)
    if 0.0 < latency < sender["lowest_latency"]:
        sender["lowest_latency"] = latency

    for index in range(len(history) - FEATURES):
        history[index] = history[index + FEATURES]
    growth = (totals[count] - totals[half]) / (count - half) - totals[half] / half if half else 0.0
    send_rate = sender["sent"] / elapsed
    history[-3] = growth / elapsed
    history[-2] = latency / sender["lowest_latency"] if sender["lowest_latency"] < np.inf else 1.0
    history[-1] = send_rate / throughput if throughput > 0.0 and send_rate < MAX_SEND_RATIO * throughput else 1.0


@njit(cache=True)
def warm_up(links: np.ndarray, senders: np.ndarray, slots: np.ndarray, pool: np.ndarray, totals: np.ndarray) -> None:
    """Two intervals that leave only their packets and queue behind."""
    for slot in slots:
        for _ in range(2):
            _run(links[slot], senders[slot], pool, totals)


@njit(cache=True)
def advance(links: np.ndarray, senders: np.ndarray, pool: np.ndarray, totals: np.ndarray, history: np.ndarray) -> None:
    for slot in range(len(links)):
        link = links[slot]
        start = link["now"]
        _run(link, senders[slot], pool, totals)
        count, total = 0, 0.0
        for index, sender in enumerate(senders[slot]):
            _measure(sender, totals[index], link["now"] - start, history[slot, index])
            count += sender["acknowledged"]
            total += totals[index, sender["acknowledged"]]
        if count:
            link["interval"] = 0.5 * total / count
