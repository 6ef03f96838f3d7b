"""The shipped Gymnasium environments against Gymnasium's own vectorisation."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from roomwise.envs import AURORA, GRID, WATER_TANK

ALL = [GRID, AURORA, WATER_TANK]
ARGUMENTS = {GRID: {"map": "crowded-9", "miss_chance": 0.3, "slip": 0.2}, AURORA: {}}
MODES = {GRID: AutoresetMode.NEXT_STEP, AURORA: AutoresetMode.SAME_STEP}


@pytest.mark.parametrize("name", ALL)
def test_render_mode_is_none_or_the_type_error_that_stable_baselines3_expects(name):
    assert gymnasium.make(name, render_mode=None).render_mode is None
    assert gymnasium.make_vec(name, 2, render_mode=None).render_mode is None
    with pytest.warns(UserWarning, match="render_mode"), pytest.raises(TypeError, match="does not render"):
        gymnasium.make(name, render_mode="rgb_array")


@pytest.mark.parametrize("name", ALL)
def test_stable_baselines3_takes_the_name(name):
    ppo = pytest.importorskip("stable_baselines3").PPO
    assert ppo("MlpPolicy", name, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8).num_timesteps == 8


@pytest.mark.parametrize("name", ALL)
def test_no_two_environments_share_metadata(name):
    for make in (gymnasium.make, gymnasium.make_vec):
        make(name).unwrapped.metadata["autoreset_mode"] = AutoresetMode.DISABLED
        assert make(name).unwrapped.metadata.get("autoreset_mode") != AutoresetMode.DISABLED


@pytest.mark.parametrize("name", [GRID, AURORA])
@pytest.mark.parametrize("seed", [7, [5, 9, 5], (5, 9, 5), np.array([5, 9, 5])], ids=str)
def test_seeds_and_masks_act_as_in_a_sync_vector_env(name, seed):
    keywords = {"max_episode_steps": 6, **ARGUMENTS[name]}
    ours = gymnasium.make_vec(name, 3, **keywords)
    theirs = gymnasium.make_vec(name, 3, "sync", {"autoreset_mode": MODES[name]}, **keywords)
    assert (ours.reset(seed=seed)[0] == theirs.reset(seed=np.asarray(seed).tolist())[0]).all()
    ours.action_space.seed(0)
    for step in range(20):
        if step in (3, 10):
            mask, seeds = np.array([step == 3, True, False]), [None, 11, 12]
            both = [envs.reset(seed=seeds, options={"reset_mask": mask})[0] for envs in (ours, theirs)]
            assert (both[0] == both[1]).all()
        actions = ours.action_space.sample()
        for one, other in zip(ours.step(actions)[:4], theirs.step(actions)[:4], strict=True):
            assert one == pytest.approx(other)


@pytest.mark.parametrize("name", [GRID, AURORA])
def test_bad_seeds_and_masks_name_the_cause(name):
    envs = gymnasium.make_vec(name, 2)
    with pytest.raises(ValueError, match="one for each of the 2"):
        envs.reset(seed=[1, 2, 3])
    with pytest.raises(ValueError, match="2 booleans"):
        envs.reset(options={"reset_mask": np.array([0, 1])})


@pytest.mark.parametrize("name", [GRID, AURORA])
def test_the_first_reset_starts_every_sub_environment(name):
    masked, _ = gymnasium.make_vec(name, 2).reset(seed=3, options={"reset_mask": np.array([True, False])})
    assert (masked == gymnasium.make_vec(name, 2).reset(seed=3)[0]).all()


def test_the_senders_of_a_link_are_reset_together():
    envs = gymnasium.make_vec(AURORA, 4, senders=2)
    first, _ = envs.reset(seed=[1, 1, 2, 2])
    later = envs.step(np.ones((4, 1)))[0]
    again, _ = envs.reset(seed=[1, 1, 2, 2], options={"reset_mask": np.array([True, True, False, False])})
    assert (again == np.concatenate([first[:2], later[2:]])).all()
    with pytest.raises(ValueError, match="reset together"):
        envs.reset(options={"reset_mask": np.array([True, False, False, False])})
