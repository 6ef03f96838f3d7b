import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation

import roomwise
from latent.external.fitting import open_policies
from latent.external.policies import ExternalPolicySettings
from latent.team import Team
from rooms.registry import Source


def recalling(observation, memory):
    memory["cue"] = observation[0] or memory.get("cue", 0)
    return int(memory["cue"] > 0)


def recalling_all(observations, memory):
    return [recalling(*each) for each in zip(observations, memory, strict=True)]


class Recaller:
    def reset(self):
        self.cue = 0

    def __call__(self, observation):
        self.cue = observation[0] or self.cue
        return int(self.cue > 0)


def opened(world, **keys):
    return open_policies({"mine": ExternalPolicySettings(**keys)}, Source(), world)[0]


def successes(world, policy, episodes=40, slots=7):
    """Episodes of the two rooms in a few slots, each of which begins at a step of its own and is then reused."""
    simulator, team = world.simulator(slots), Team([policy], slots)
    names = [exit.name for exit in world.graph.exits]
    first, second = names.index("first:east"), names.index("second:east")
    targets, begun, won = np.full(slots, -1), 0, 0
    while begun < episodes or (targets >= 0).any():
        if begun < episodes and (idle := np.flatnonzero(targets < 0)[:1]).size:
            simulator.reset(idle, np.array([begun]))
            team.begin(idle)
            targets[idle], begun = first, begun + 1
        decision = team.decide(simulator.observe(targets), np.zeros(slots, int), targets >= 0)
        step = simulator.step(decision.actions, targets)
        team.pass_exit(np.flatnonzero(step.exit >= 0))
        won += (step.exit == second).sum()
        targets = np.where(step.failed | (step.exit == second), -1, np.where(step.exit == first, second, targets))
    return won


@pytest.fixture
def cues(envs, ledges):
    return ledges(envs.Cue, rooms={"first": {}, "second": {"arguments": {"dark": True}}})


@pytest.mark.parametrize(
    "keys",
    [
        {"source": recalling},
        {"source": recalling_all, "batched": True},
        {"source": Recaller},
        {"source": lambda frames: int(frames.sum() > 0), "frames": 6},
    ],
)
def test_each_episode_has_its_own_memory_through_doors(cues, keys):
    assert successes(cues, opened(cues, **keys)) == 40
    assert 10 < successes(cues, opened(cues, **keys, forget=True)) < 30


@pytest.mark.parametrize("way", ["wrapped", "loaded", "gymnasium"])
def test_a_model_sees_the_stack_that_it_was_trained_on(envs, ledges, way):
    sb3 = pytest.importorskip("stable_baselines3")
    wrappers = sb3.common.vec_env
    stacked = wrappers.DummyVecEnv([lambda: FrameStackObservation(envs.Drift(), 3)])
    if way != "gymnasium":
        stacked = wrappers.VecFrameStack(wrappers.DummyVecEnv([envs.Drift]), 3)
    model, world = sb3.PPO("MlpPolicy", stacked, seed=0), ledges(lambda: East(envs.Drift()))
    policy = opened(world, source=model) if way == "wrapped" else opened(world, source=model.policy, frames=3)
    seen, memories = stacked.reset(), np.full(1, None, object)
    for _ in range(4):
        expected = model.predict(seen, deterministic=True)[0]
        assert policy(world.observation([seen.ravel()[-2:]]), memories) == pytest.approx(expected, rel=1e-5)
        seen, _, done, _ = stacked.step(expected)
        memories[done] = None


class East(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, info | {"exit": info["exit"] and "east", "carry": None}


def test_the_compositional_method_empties_memory_at_each_door(envs, ledges, tiny):
    def counting(observation, memory):
        memory["steps"] = memory.get("steps", 0) + 1
        return 1 if memory["steps"] <= 3 else 2

    world = ledges(envs.Ledge, independent=True)
    options = {"config": tiny, "workers": 1, "progress": False, "training": {"steps": 100, "slots": 8, "batch": 8}}
    options["compositional"] = {"stock": 0, "steps": 500}
    result = roomwise.run(world, policies={"mine": counting}, **options)
    assert result.certified.method == "compositional" and result.measured.probability == 1
    keeping = {"mine": {"source": counting, "forget": False}}
    with pytest.raises(roomwise.InputError, match="keeps its memory through doors"):
        roomwise.run(world, policies=keeping, **options)
    assert roomwise.run(world, policies=keeping, method="rollouts", episodes=60, **options).measured.probability < 0.8


def test_stacked_frames_show_the_learner_the_cue(envs, ledges):
    world = ledges(envs.Cue, {"frames": 3})
    simulator, targets = world.simulator(8), np.zeros(8, int)
    simulator.reset(np.arange(8), np.arange(8))
    first = simulator.observe(targets)["observation"]
    for _ in range(2):
        simulator.step(np.zeros(8, int), targets)
    assert set(first[:, 0]) == {-1, 1} and (simulator.observe(targets)["observation"] == first * [1, 0, 0]).all()
    assert world.fingerprint() != ledges(envs.Cue).fingerprint()
