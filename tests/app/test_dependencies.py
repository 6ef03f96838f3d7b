"""A short job through each dependency. .ci/lowest runs this file on the lowest versions that pyproject.toml allows."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from PIL import Image

import roomwise

ROS = "image: floor.png\nresolution: 0.1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"


def test_a_run_is_reported_and_exported(cli, run_copy, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert cli("show", run_copy, "--json").json["certified"]["probability"] >= 0
    (run_copy / "report.html").unlink(missing_ok=True)
    assert cli("report", run_copy).status == 0 and "<svg" in (run_copy / "report.html").read_text()
    assert cli("export", run_copy, "--format", "onnx", "--out", tmp_path / "policy.onnx").status == 0
    assert onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_outputs()
    with np.load(next(tmp_path.glob("policy*.npz"))) as arrays:
        assert arrays.files and "allow_pickle" not in arrays.files


@pytest.mark.parametrize("words", [["run"], ["export", "run", "--format", "onnx"]])
def test_a_missing_option_is_named(cli, words):
    ended = cli(*words)
    assert ended.status == 2 and "--out" in ended.err


def test_help_is_shown(cli):
    ended = cli("run", "--help")
    assert ended.status == 0 and "--out" in ended.out


def test_a_floor_plan_is_read_and_cut(tmp_path):
    pixels = np.pad(np.full((40, 81), 254, np.uint8), 2)
    pixels[:16, 42] = pixels[28:, 42] = 0
    Image.fromarray(pixels).save(tmp_path / "floor.png")
    (tmp_path / "floor.yaml").write_text(ROS)
    assert "rooms: " in str(roomwise.map(tmp_path / "floor.yaml", world="floorplan"))


def test_each_vector_environment_keeps_its_own_autoreset_mode():
    made = [SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")], autoreset_mode=mode) for mode in AutoresetMode]
    assert [envs.metadata["autoreset_mode"] for envs in made] == list(AutoresetMode)


def test_a_cluster_performs_a_task(cluster):
    with roomwise.pool(scheduler=cluster.scheduler_address) as pool:
        assert pool.submit(sum, [1, 2]).result() == 3
