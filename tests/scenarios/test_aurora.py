import heapq
import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from benchmarks.aurora import hand_written
from rooms.errors import InputError
from rooms.tasks import AURORA, WATER_TANK
from rooms.tasks.aurora import Link, Network


def run(links, policy, steps=400):
    """The senders' records [step, link, sender]."""
    network, records = Network(len(links), len(links[0].rates)), []
    network.reset(np.arange(len(links)), links)
    for _ in range(steps):
        network.step(policy(network.observe()))
        records.append(network.senders.copy())
    return np.array(records)


def keep(observations):
    return np.zeros(observations.shape[:2])


@pytest.mark.parametrize(
    ("link", "rate", "throughput", "latency", "loss", "total", "slack"),
    [
        ((200, 0.1, 50, 0), 100, 90.31, 0.2000, 0, 281.5, 0.01),
        ((200, 0.1, 50, 0), 300, 195.51, 0.4428, 0.3333, 339.0, 0.01),
        ((100, 0.05, 2, 0), 150, 81.76, 0.1059, 0.3321, 20.0, 0.03),
        ((100, 0.05, 1000, 0), 120, 99.80, 10.086, 0.1667, -3331.7, 0.01),
        ((400, 0.25, 100, 0.03), 300, 286.9, 0.5000, 0.0303, 923, 0.01),
    ],
)
def test_figures_of_auroras_own_simulator(link, rate, throughput, latency, loss, total, slack):
    records = run([Link(*link, (rate,), seed) for seed in range(8)], keep)
    assert records["throughput"][100:].mean() == pytest.approx(throughput, rel=slack)
    assert records["latency"][100:].mean() == pytest.approx(latency, rel=slack)
    assert records["loss"][100:].mean() == pytest.approx(loss, abs=0.005)
    assert records["reward"].sum(0).mean() == pytest.approx(total, abs=4)


def with_a_heap(link, actions):
    """Each step's reward and three features, from an event heap as in Aurora. It has no random loss."""
    rate, now, backlog, drained, length, lowest = link.rates[0], 0.0, 0.0, 0.0, 3 * link.delay, np.inf
    heap, order, latest = [(1 / rate, 0, "send", 0.0, False)], itertools.count(1), 0.0
    for action in (None, None, *actions):
        if action is not None:
            rate = np.clip(rate * (1 + 0.025 * action) if action >= 0 else rate / (1 - 0.025 * action), 40, 1000)
        start, sent, lost, trips = now, 0, 0, []
        while now < start + length:
            now, _, kind, trip, dropped = heapq.heappop(heap)
            if kind == "send":
                backlog, drained, sent = max(0, backlog - (now - drained)), now, sent + 1
                full = backlog + 1 / link.bandwidth > link.queue / link.bandwidth
                # A lost packet ties with the next one. Rounding must not let that one overtake it.
                latest = max(latest, now + link.delay + backlog)
                heapq.heappush(heap, (latest, next(order), "arrive", 2 * link.delay + backlog, full))
                heapq.heappush(heap, (now + 1 / rate, next(order), "send", 0.0, False))
                backlog += 0 if full else 1 / link.bandwidth
            elif kind == "arrive":
                heapq.heappush(heap, (now + link.delay, next(order), "return", trip, dropped))
            else:
                lost, trips = lost + dropped, trips + [trip] * (not dropped)
        if action is not None:
            # Events often fall exactly on an interval's end, so the sum must round as the simulator's does.
            elapsed, half, latency = now - start, len(trips) // 2, np.cumsum(trips)[-1] / len(trips)
            throughput, lowest, length = (len(trips) - 1) / elapsed, min(lowest, latency), latency / 2
            reward = 0.001 * (10 * throughput - 1000 * latency - 2000 * lost / (lost + len(trips)))
            growth = np.mean(trips[half:]) - np.mean(trips[:half])
            yield reward, growth / elapsed, latency / lowest, sent / elapsed / throughput


@pytest.mark.parametrize("seed", range(4))
def test_the_ring_agrees_with_an_event_heap(seed):
    random = np.random.default_rng(seed)
    drawn, actions = Link.draw(random), random.normal(0.5, 4, 40)
    link = Link(drawn.bandwidth, drawn.delay, drawn.queue, 0, drawn.rates)
    env = gymnasium.make(AURORA).unwrapped
    assert env.reset(options={"link": link})[0].tolist() == [0, 1, 1] * 10
    steps = [env.step(np.array([action])) for action in actions]
    ours = [(reward, *observation[-3:]) for observation, reward, *_ in steps]
    np.testing.assert_allclose(ours, list(with_a_heap(link, actions)), rtol=1e-5, atol=1e-6)
    assert (steps[-1][0][:-3] == steps[-2][0][3:]).all()


def test_two_senders_share_the_bandwidth():
    links = [Link(300, 0.5, 20, 0, rates) for rates in ((90.0, 170.0), (130.0, 290.0))]
    light, heavy = run(links, keep)[100:]["throughput"].mean(0)
    assert light == pytest.approx([90, 170], abs=3)
    assert heavy.sum() == pytest.approx(300, abs=5) and 50 < heavy[0] < 130


def test_the_fullest_link_fits_its_ring():
    records = run([Link(100, 0.5, 2981, 0, (1000.0,))], keep, 12)[-1, 0, 0]
    assert records["latency"] == pytest.approx(1 + 29.8, abs=0.02) and records["loss"] == pytest.approx(0.9, abs=0.01)


def test_resetting_one_link_leaves_its_neighbour_alone():
    random = np.random.default_rng(0)
    kept, network = Link.draw(random), Network(2)
    network.reset(np.arange(2), [Link.draw(random), kept])
    rewards = []
    for _ in range(60):
        network.reset(np.arange(1), [Link.draw(random)])
        rewards.append(network.step(hand_written(network.observe()))[1, 0])
    assert rewards == run([kept], hand_written, 60)["reward"].ravel().tolist()


def test_the_batch_repeats_single_environments_across_a_reset():
    native = gymnasium.make_vec(AURORA, 2)
    singles = gymnasium.make_vec(AURORA, 2, "sync", {"autoreset_mode": native.metadata["autoreset_mode"]})
    observations = native.reset(seed=5)[0]
    assert (observations == singles.reset(seed=5)[0]).all()
    for step in range(1, 411):
        ours, theirs = (env.step(hand_written(observations)) for env in (native, singles))
        assert all((one == other).all() for one, other in zip(ours[:4], theirs[:4], strict=True))
        assert ours[3].all() == (step == 400)
        assert step != 400 or (ours[4]["final_obs"] == np.stack(theirs[4]["final_obs"])).all()
        observations = ours[0]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", [AURORA, WATER_TANK])
def test_gymnasium_accepts_the_tasks(name):
    check_env(gymnasium.make(name).unwrapped)


@pytest.mark.parametrize("link", [(0, 0.1, 5, 0, (50,)), (100, 0.1, 5, 2, (50,)), (1, 0.1, 10**9, 0, (50,))])
def test_a_bad_link_is_refused(link):
    with pytest.raises(InputError, match="link"):
        Link(*link)
