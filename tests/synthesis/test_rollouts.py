"""The controller, and the running of episodes."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest

from latent.policies import Policies, ScriptedPolicy
from rooms.errors import InputError
from rooms.protocol import MOVES, NONE
from rooms.seeds import Purpose, episode_seeds
from synthesis.controller import Controller
from synthesis.logic.goals import compile_goal
from synthesis.planning.solving import best_plan
from synthesis.settings import PlannerSettings, SamplingSettings
from synthesis.simulation.records import Ending
from synthesis.simulation.rollouts import crossing_limit, replay, run_episodes, run_legs
from tests.synthesis.tabular import (
    HIT,
    ONE,
    TIMEOUT,
    TWO,
    TablePolicy,
    TabularWorld,
    corridors,
    exact_estimates,
    graph_of,
    random_world,
    true_value,
)

LINE = graph_of(">s", "s>t", "t>s", "t>pit", "t>goal", delay=1, trap=["t>s"])
RING = graph_of(">s", ">t", "s>t", "t>s", "s>u", "t>u", "t>t", "u>goal", delay=1, key=["t>t"])
SAMPLING = SamplingSettings()
CELL = {"cell": np.zeros(1)}


def plan_for(world, policies=ONE, spec="F goal", deadline=None):
    goal = compile_goal(spec, world.graph, deadline)
    return best_plan(*exact_estimates(world, policies), goal, PlannerSettings())


def seeds(count):
    return episode_seeds(0, Purpose.SHOW, count)


def assert_same(one, other):
    for table in ("episodes", "crossings", "traces"):
        np.testing.assert_equal(tuple(getattr(one, table)), tuple(getattr(other, table)))


def test_one_episode_goes_by_names():
    controller = Controller(plan_for(corridors(LINE)), ONE)
    controller.reset()
    assert (controller.target, controller.act(CELL)) == ("s>t", 0)
    assert controller.act(CELL | {MOVES: np.array([3, 2])}) == 3
    controller.advance(None)
    controller.advance("s>t")
    assert controller.target == "t>goal"
    controller.advance("t>goal")
    assert (controller.target, controller.succeeded.all(), controller.elapsed[0]) == (None, True, 4)
    with pytest.raises(InputError, match="reset"):
        controller.act(CELL)
    with pytest.raises(InputError, match="no exit or start named 'nowhere'"):
        controller.reset("nowhere")


def test_a_batch_knows_how_each_episode_ended():
    controller = Controller(plan_for(corridors(LINE), spec="!trap U goal"), ONE)
    controller.reset(np.zeros(5, int))
    controller.advance(["s>t"] * 5)
    controller.advance(["t>goal", "t>pit", "t>s", None, None], np.array([0, 0, 0, 1, 0], bool))
    assert controller.ending.tolist() == [Ending.SUCCESS, Ending.OFF_PLAN, Ending.VIOLATED, Ending.HIT, NONE]
    assert controller.off_plan.tolist() == [False, True, False, False, False]
    assert controller.targets.tolist() == [NONE] * 4 + [4]


def test_a_controller_needs_its_start_and_its_policies():
    plan = plan_for(corridors(RING))
    with pytest.raises(InputError, match="several starts"):
        Controller(plan, ONE).reset()
    with pytest.raises(InputError, match="policy 'all'"):
        Controller(plan, TWO)


def test_loading_a_controller_needs_neither_storm_nor_torch():
    code = "import sys, synthesis.controller, synthesis.plan; assert not {'stormpy', 'torch', 'scipy'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("spec", "deadline"), [("F goal", None), ("F(key & F goal)", None), ("F goal", 6)])
def test_episodes_succeed_as_often_as_they_should(spec, deadline):
    world = random_world(RING, 1)
    plan = plan_for(world, TWO, spec, deadline)
    episodes = run_episodes(world, TWO, plan, seeds(20_000), SamplingSettings(chunk=20_000, slots=4096)).episodes
    success = episodes.ending == Ending.SUCCESS
    assert success.mean() == pytest.approx(true_value(world, TWO, plan), abs=0.012)
    assert (success * 0.8**episodes.elapsed).mean() == pytest.approx(true_value(world, TWO, plan, 0.8), abs=0.004)


def test_crossings_record_what_happened():
    outcomes = {("s>t", "t>goal"): {"t>goal": 0.4, HIT: 0.3, TIMEOUT: 0.3}}
    world = replace(corridors(LINE, outcomes, steps=3), lives=2)
    sample = run_episodes(world, ONE, plan_for(corridors(LINE)), seeds(200), SAMPLING, traces=True)
    crossings, second = sample.crossings, sample.crossings.entrance == 1
    assert crossings.episode.tolist() == np.repeat(np.arange(200), 2).tolist()
    assert crossings.began.tolist() == [0, 4] * 200
    lost = crossings.hits + crossings.timeouts
    assert np.array_equal(crossings.exit == NONE, lost == 2)
    assert np.array_equal(crossings.steps, 3 * np.minimum(lost + 1, 2))
    assert np.array_equal(sample.episodes.hits, crossings.hits[second])
    assert sample.traces.code.tolist() == [
        code for steps in crossings.steps[second] for code in [0, 1, 2, 3, 4, 5, 3, 4, 5][: 3 + steps]
    ]
    last = np.cumsum(crossings.steps)[second] - 1
    assert np.array_equal(sample.episodes.ending == Ending.TIMEOUT, sample.traces.timeout[last])
    assert set(sample.episodes.ending) == {Ending.SUCCESS, Ending.HIT, Ending.TIMEOUT}


def test_an_episode_does_not_depend_on_slots_or_chunks():
    world = random_world(RING, 2)
    plan = plan_for(world, TWO)
    samples = [
        run_episodes(world, TWO, plan, seeds(60), SamplingSettings(slots=slots, chunk=chunk), traces=True)
        for slots, chunk in ((60, 60), (1, 60), (7, 25))
    ]
    assert_same(samples[0], samples[1])
    assert_same(samples[0], samples[2])


def toss(observation, random):
    return random.integers(2, size=len(observation["cell"]))


def test_any_number_of_workers_gives_the_same_episodes():
    world, policies = random_world(RING, 2), Policies.single(ScriptedPolicy("toss", toss, 1))
    plan, progress = plan_for(world), []

    def run(**options):
        return run_episodes(world, policies, plan, seeds(200), SamplingSettings(chunk=50), traces=True, **options)

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        apart = run(executor=processes)
    with ThreadPoolExecutor(3) as threads:
        assert_same(apart, run(executor=threads))
    assert_same(apart, run(watch=lambda *done: progress.append(done)))
    assert progress == [(50, 200), (100, 200), (150, 200), (200, 200)]
    openings = apart.traces.action[
        (np.cumsum(apart.crossings.steps) - apart.crossings.steps)[apart.crossings.began == 0]
    ]
    assert len({tuple(chunk) for chunk in openings.reshape(4, 50)}) == 4


def test_an_episode_that_goes_round_in_circles_ends():
    plan = plan_for(corridors(LINE))
    sample = run_episodes(corridors(LINE, {("s>t", "t>goal"): {"t>s": 1}}), ONE, plan, seeds(2), SAMPLING)
    assert sample.episodes.ending.tolist() == [Ending.CUT] * 2
    assert len(sample.crossings.exit) == 2 * crossing_limit(plan)


def test_episodes_that_are_over_at_the_start_are_all_counted():
    world = corridors(graph_of(">goal", ">s", "s>goal"))
    sample = run_episodes(world, ONE, plan_for(world), seeds(50), SamplingSettings(slots=2))
    assert (sample.episodes.ending == Ending.SUCCESS).all()
    assert 10 < len(sample.crossings.exit) == sample.episodes.start.sum() < 40


class Broken(TablePolicy):
    def decide(self, observation):
        raise ZeroDivisionError


@dataclass(frozen=True)
class Dear(TabularWorld):
    max_slots: int = 3


def test_simulators_are_small_where_slots_are_dear_and_are_always_closed():
    world = Dear(**vars(corridors(LINE)))
    run_episodes(world, ONE, plan_for(world), seeds(10), SAMPLING)
    with pytest.raises(ZeroDivisionError):
        run_episodes(world, Policies.single(Broken()), plan_for(world), seeds(10), SAMPLING)
    assert [(len(simulator.cell), simulator.closed) for simulator in world.opened] == [(3, True)] * 2


def test_single_crossings_take_the_legs_asked_for():
    entrances, targets = np.array([1, 0, 1]), np.array([3, 1, 4])
    sample = run_legs(corridors(LINE), ONE, entrances, targets, np.zeros(3, int), seeds(3), SamplingSettings(chunk=2))
    assert (sample.crossings.entrance.tolist(), sample.crossings.exit.tolist()) == ([1, 0, 1], [3, 1, 4])


def test_a_replay_shows_every_step():
    world, shown = corridors(LINE, steps=2), []
    replay(
        world,
        ONE,
        plan_for(world),
        seeds(1),
        lambda _, targets, step: shown.append((targets[0], step and step.exit[0])),
    )
    assert shown == [(1, None), (1, NONE), (1, 1), (4, NONE), (4, 4)]
