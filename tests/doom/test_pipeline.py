"""Doom through the same commands as every other world, with a few updates."""

import os
import signal
from pathlib import Path

import pytest
import torch
from PIL import Image

import roomwise
from latent.networks import FrameEncoder
from rooms.doom.engine import DoomEngine

TINY = Path(__file__).parents[1] / "tiny-doom.toml"
HALL = "########\n#..##..#\n#I.XX..G\n########\n"


@pytest.mark.parametrize("shape", [(5, 5, 1), (7, 7, 3), (45, 60, 3), (5, 2000, 2)])
def test_the_encoder_learns_where_a_bright_pixel_is(shape):
    torch.manual_seed(0)
    frames = torch.zeros(3, *shape, dtype=torch.uint8)
    frames[0, 0, 0] = frames[1, -1, -1] = frames[2, 2, 2] = 255
    encoder = FrameEncoder(shape, 3)
    optimiser = torch.optim.Adam(encoder.parameters(), 3e-3)
    for _ in range(15):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(encoder(frames), torch.arange(3)).backward()
        optimiser.step()
    assert encoder(frames).argmax(1).tolist() == [0, 1, 2]


def test_a_run_on_ones_own_map_certifies_and_films_and_counts_crashes_as_failures(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hall.txt").write_text(HALL)
    world = {"name": "doom", "monsters": 0, "spawn_tics": 0, "room_steps": 40}
    options = {"workers": 1, "progress": False, "episodes": 4}
    result = roomwise.run("hall.txt", "run", config=TINY, world=world, steps=1000, **options)
    assert result.measured.probability > 0
    assert 0 < result.certified.probability < result.measured.probability

    assert cli("play", "run", "--out", "run/film.gif").status == 0
    with Image.open("run/film.gif") as film:
        assert film.n_frames > 5

    act = DoomEngine.act

    def crash(engine, action):
        os.kill(engine.sandbox.pid, signal.SIGKILL)
        return act(engine, action)

    monkeypatch.setattr(DoomEngine, "act", crash)
    result = roomwise.certify("run", **options | {"episodes": 2})
    assert (result.measured.episodes, result.measured.probability, result.certified.collision) == (2, 0, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hall.txt", "run"]
