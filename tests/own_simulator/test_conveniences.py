import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation

from rooms.errors import InputError
from rooms.gym.observations import Codec
from rooms.gym.world import WORLD


@pytest.mark.parametrize("frames", [1, 2])
def test_text_is_dropped_with_a_note(envs, ledges, frames):
    def talking():
        space = spaces.Dict(mission=spaces.Text(9), **envs.Ledge.observation_space)
        return TransformObservation(envs.Ledge(), lambda seen: seen | {"mission": "go east"}, space)

    world = ledges(talking, {"frames": frames})
    assert list(world.observation_space) == ["observation/cell", "observation/wind"]
    assert "observation['mission'] is text" in WORLD.describe(world)["notes"][0]


def test_stacked_images_become_channels_and_back():
    space = spaces.Box(0, 255, (2, 5, 4, 3), np.uint8, seed=0)
    codec, frames = Codec(space), space.sample()
    encoded = codec.encode([frames])
    assert (encoded["observation"][0] == np.concatenate(frames, 2)).all() and (codec.decode(encoded) == frames).all()


def test_actions_can_be_named(envs, ledges):
    assert ledges(envs.Ledge, actions=["west", "east", "leap"]).actions == ("west", "east", "leap")
    with pytest.raises(InputError, match="List 3"):
        ledges(envs.Ledge, actions=["west", "east"])


class Idle(gymnasium.Env):
    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


@pytest.mark.parametrize(("own", "asked", "binding"), [(None, None, 200), (250, None, 250), (30, 50, 30), (50, 30, 30)])
def test_the_step_limit_that_binds_is_the_one_stated(ledges, own, asked, binding):
    world = ledges(lambda: TimeLimit(Idle(), own) if own else Idle(), {"room_steps": asked})
    simulator, zero, steps = world.simulator(1), np.zeros(1, int), 1
    simulator.reset(zero, zero)
    while not simulator.step(zero, zero).timeout[0]:
        steps += 1
    assert steps == binding and WORLD.step_limit(world).startswith(f"{binding} steps for each life")


def test_labels_are_read_from_the_info(envs, ledges):
    simulator, zero = ledges(envs.Cue, labels=["wet", "lit"]).simulator(1), np.zeros(1, int)
    simulator.reset(zero, zero)
    simulator.observe(zero)
    assert simulator.labels() == 2
    simulator.step(zero, zero)
    assert simulator.labels() == 0
    simulator = ledges(envs.Cue, labels=["wet"]).simulator(1)
    simulator.reset(zero, zero)
    with pytest.raises(InputError, match="unknown label 'lit'"):
        simulator.observe(zero)
