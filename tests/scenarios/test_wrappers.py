from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rooms.tasks import AURORA, WATER_TANK
from roomwise.scenarios import (
    Classified,
    Program,
    Scenario,
    ScenarioError,
    ScenarioWrapper,
    Sensor,
    VectorScenarioWrapper,
    every_event,
    read_program,
    scenario,
    sync,
)


class Counter(gymnasium.Env):
    """It shows the steps taken, pays `reward` for each, and ends after `length`."""

    observation_space, action_space = spaces.Box(0, 10**6, (1,)), spaces.Discrete(2)

    def __init__(self, reward=1.0, length=3):
        self.reward, self.length = reward, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        return np.full(1, self.count, np.float32), self.reward, False, self.count == self.length, {}


def no_repeat():
    blocked = ()
    while True:
        event = yield sync(wait=["0", "1"], block=blocked)
        blocked = "1" if event == "1" else ()


NO_REPEAT = Program([scenario(no_repeat)])


def rewards_of(env, actions):
    env.reset(seed=0)
    return [env.step(action)[1] for action in actions]


@pytest.mark.parametrize(
    ("reward", "settings", "expected"),
    [
        (2.0, {"alpha": 0.5, "delta": 3}, -2.0),
        (-10.0, {"alpha": 0, "delta": 4.5}, -10.0),
        (-10.0, {"alpha": 0, "delta": 4.5, "capped": False}, -4.5),
    ],
)
def test_the_papers_penalty(reward, settings, expected):
    env = ScenarioWrapper(Counter(reward), NO_REPEAT, mode="fixed", **settings)
    assert rewards_of(env, [1, 1, 0]) == [reward, expected, reward]


def test_penalties_are_graded_and_requests_earn():
    def eager():
        while True:
            yield sync(request="1")

    parts = [Scenario("mild", no_repeat, 0.5), Scenario("harsh", no_repeat, 2), Scenario("eager", eager, reward=0.25)]
    assert rewards_of(ScenarioWrapper(Counter(), Program(parts), mode="fixed"), [0, 1, 1]) == [1, 1.25, -1.5]


def test_the_tuned_penalty_follows_the_excess_and_stays_positive():
    env = ScenarioWrapper(Counter(-4.0, 1000), NO_REPEAT, rate=0.25, gain=0.1)
    rewards = rewards_of(env, [0, 0, 1, 1, 1, 0])
    assert rewards == pytest.approx([-4, -4, -4, -4.3, -4.6, -4]) and env.penalty.value == pytest.approx(0.5)
    rewards_of(env, [0] * 20)
    assert env.penalty.value == 0


def test_the_tuned_penalty_brings_a_learner_to_the_stated_rate():
    """The learner's odds of a violation fall with its price, and the rate of 5% needs a price of 1 + ln 19."""

    def never():
        yield sync(block="1")

    envs = SyncVectorEnv([lambda: Counter(length=10**6)] * 4)
    env, random = (
        VectorScenarioWrapper(envs, Program([scenario(never)]), rate=0.05, gain=0.03),
        np.random.default_rng(0),
    )
    env.reset(seed=0)
    prices = []
    for _ in range(2000):
        env.step((random.random(4) < 1 / (1 + np.exp(env.penalty.value - 1))).astype(int))
        prices.append(env.penalty.value)
    assert np.mean(prices[1000:]) == pytest.approx(1 + np.log(19), abs=0.25)


def test_the_observation_shows_what_is_blocked_and_the_state():
    env = ScenarioWrapper(Counter(), NO_REPEAT)
    assert env.reset()[0].tolist() == [0, 0, 0, 0, 0, 1, 0]
    observation = env.step(1)[0]
    assert observation.tolist() == [1, 0, 1, 0, 0, 0, 1] and observation in env.observation_space
    assert env.action_masks().tolist() == [True, False]
    assert ScenarioWrapper(Counter(), NO_REPEAT, observe=False).reset()[0].shape == (1,)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_other_observations_become_a_dict(name):
    env = VectorScenarioWrapper(gymnasium.make_vec(name, 3), NO_REPEAT)
    env.reset(seed=0)
    assert env.step(np.ones(3, int))[0] in env.observation_space


def test_a_sensor_starts_the_refill_and_the_shield_prefers_what_is_requested():
    env = ScenarioWrapper(gymnasium.make(WATER_TANK), "water-tank", mode="shield")
    observation, _ = env.reset(seed=0)
    while observation[0] >= 0.4:
        assert not observation[5:8].any()
        observation = env.step(0)[0]
    assert observation[5:8].tolist() == [0, 1, 1]
    assert [env.step(2)[4]["action"] for _ in range(4)] == [1, 2, 1, 2]


@pytest.mark.parametrize("mode", ["auto", "shield"])
def test_tiny_actions_cannot_cheat_auroras_rule(mode):
    """Judged by the simulator's rates alone, three rises in a row are exactly the violations."""
    env, random = VectorScenarioWrapper(gymnasium.make_vec(AURORA, 16), "aurora", mode=mode), np.random.default_rng(0)
    env.reset(seed=0)
    env.step(np.full((16, 1), -1000.0))
    infos = [env.step(random.choice([-0.3, -1e-6, 1e-6, 0.2, 0.3, 1], (16, 1)))[4] for _ in range(100)]
    rises = np.diff([info["rate"] for info in infos], axis=0) > 0
    thirds = rises[2:] & rises[1:-1] & rises[:-2]
    assert (thirds == [info["violation"] for info in infos[3:]]).all()
    assert thirds.any() == (mode == "auto")
    assert not any(((info["action"] != 0) & (abs(info["action"]) < 0.25)).any() for info in infos)


def test_classified_actions_are_shielded_with_their_examples():
    def gentle():
        yield sync(block="hard")

    actions = Classified(lambda action: "hard" if abs(action[0]) > 1 else "soft", {"hard": [2.0], "soft": [0.5]})
    env = ScenarioWrapper(gymnasium.make("Pendulum-v1"), Program([scenario(gentle)], actions=actions), mode="shield")
    env.reset(seed=0)
    assert [env.step(np.array([push]))[4]["action"][0] for push in (-0.75, 1.5)] == [-0.75, 0.5]


def late():
    while True:
        yield sync(wait="Late")
        yield sync(wait=["0", "1"], block="0")


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_wrapper_repeats_single_ones_in_every_autoreset_mode(mode):
    sensor = Sensor("Late", lambda observations: observations[:, 0] >= 2)
    program, lengths = Program([scenario(no_repeat), scenario(late)], [sensor]), (2, 3, 5)
    bare = SyncVectorEnv([lambda n=n: Counter(length=n) for n in lengths], autoreset_mode=mode)
    ours = VectorScenarioWrapper(bare, program, mode="fixed")
    wrapped = [lambda n=n: ScenarioWrapper(Counter(length=n), program, mode="fixed") for n in lengths]
    theirs = SyncVectorEnv(wrapped, autoreset_mode=mode)
    assert (ours.reset(seed=0)[0] == theirs.reset(seed=0)[0]).all()
    penalised = 0
    for actions in np.random.default_rng(0).integers(2, size=(40, 3)):
        one, other = ours.step(actions), theirs.step(actions)
        assert all((a == b).all() for a, b in zip(one[:4], other[:4], strict=True))
        penalised += (one[1] != one[4]["raw_reward"]).sum()
        if mode == AutoresetMode.SAME_STEP and one[3].any():
            assert (np.stack(one[4]["final_obs"][one[3]]) == np.stack(other[4]["final_obs"][one[3]])).all()
        if mode == AutoresetMode.DISABLED and one[3].any():
            first, second = (env.reset(options={"reset_mask": one[3]})[0] for env in (ours, theirs))
            assert (first == second).all()
    assert penalised > 10


def test_a_shield_that_can_run_out_of_actions_is_refused_or_stops():
    def trap():
        yield sync(wait=["1", "Late"])
        yield sync(block=every_event)

    sensed = Program([scenario(trap)], [Sensor("Late", lambda observations: observations[:, 0] >= 1)])
    env = ScenarioWrapper(Counter(), sensed, mode="shield")
    with pytest.raises(ScenarioError, match="no action left: all are blocked, by trap"):
        rewards_of(env, [0, 0])
    with pytest.raises(ScenarioError, match="after 1: every action is blocked, by trap"):
        ScenarioWrapper(Counter(), replace(sensed, sensors=(), events=["Late"]), mode="shield")


def test_a_sensor_that_ignores_the_batch_is_named():
    program = replace(NO_REPEAT, sensors=[Sensor("Late", lambda observations: observations[0, 0] > 1)])
    with pytest.raises(ScenarioError, match="sensor Late failed.*must answer for each"):
        ScenarioWrapper(Counter(), program).reset()


def test_rules_for_other_actions_are_refused():
    with pytest.raises(ScenarioError, match=r"water_tank.py: ACTIONS names 3 actions.*Discrete\(2\)"):
        ScenarioWrapper(Counter(), read_program("water-tank"))
    with pytest.raises(ScenarioError, match="set ACTIONS to Signs"):
        ScenarioWrapper(gymnasium.make(AURORA), NO_REPEAT)


@pytest.mark.parametrize("seed", [[7, 8, 9], (7, 8, 9), (7, None, 9)])
def test_a_sequence_of_seeds_seeds_each_slots_rules(seed):
    def toss():
        for _ in range(30):
            yield sync(request=["heads", "tails"])

    def tosses(seed):
        env = VectorScenarioWrapper(SyncVectorEnv([Counter] * 3), Program([scenario(toss)], selection="random"))
        log = []
        env.referee.engine.listener = lambda slots, events: log.append(events)
        env.reset(seed=seed)
        return np.array(log).T

    assert (tosses(seed) == tosses(7)).all(1).tolist() == [one is not None for one in seed]
