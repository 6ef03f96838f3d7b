from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rooms.errors import InputError

ID = "roomwise.envs:roomwise/Grid-v0"
CLASSIC = Path(__file__).parents[3] / "shared" / "maps" / "classic"


def test_the_environment_passes_gymnasiums_checker():
    check_env(gymnasium.make(ID, lives=2).unwrapped)


def test_the_step_after_an_episode_only_resets(tmp_path):
    (tmp_path / "map.txt").write_text("I.X.G")
    envs = gymnasium.make_vec(ID, 2, map=tmp_path / "map.txt", cherry_chance=0, progress_reward=0)
    assert envs.metadata["autoreset_mode"] == gymnasium.vector.AutoresetMode.NEXT_STEP
    first, _ = envs.reset(seed=0)
    steps = [envs.step(np.zeros(2, int)) for _ in range(4)]
    assert [step[1][0] for step in steps] == pytest.approx([0, 0.3, 0.3, 0])
    assert [step[2][0] for step in steps] == [False, False, True, False]
    assert (steps[3][0] == first).all()
    assert all(step[0] in envs.observation_space for step in steps)


def test_the_vector_environment_keeps_a_time_limit():
    envs = gymnasium.make_vec(ID, 3, max_episode_steps=2)
    envs.reset(seed=0)
    assert [envs.step(np.zeros(3, int))[3].all() for _ in range(5)] == [False, True, False, False, True]


def test_a_map_with_no_goal_is_refused(tmp_path):
    (tmp_path / "map.txt").write_text("I.X..")
    with pytest.raises(InputError, match="needs a goal"):
        gymnasium.make(ID, map=tmp_path / "map.txt")


@pytest.mark.skipif(not CLASSIC.exists(), reason="the paper's maps are not part of the project")
@pytest.mark.parametrize(
    ("script", "lives", "expected"), [("shortest", 1, 0.02), ("shortest", 3, 0.86), ("dodger", 1, 0.94)]
)
def test_the_baselines_score_as_on_an_independent_simulator(script, lives, expected):
    envs = gymnasium.make_vec(ID, 500, map=CLASSIC / "rooms-9.txt", lives=lives)
    act, random = envs.world.baselines()[script], np.random.default_rng(0)
    observations, _ = envs.reset(seed=0)
    over, won = np.zeros((2, 500), bool)
    while not over.all():
        observations, rewards, ended, _, _ = envs.step(act({"view": observations}, random))
        won |= ended & ~over & (rewards > 0)
        over |= ended
    assert won.mean() == pytest.approx(expected, abs=0.07)
