"""GIFs, map pictures, notebooks, and the footage behind them."""

import base64
import io
import re
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageSequence

import roomwise
from benchmarks import report as benchmark
from roomwise.report.drawing import PLAN
from roomwise.report.footage import FOOTAGE, Footage
from roomwise.report.page import map_html
from roomwise.report.picture import map_picture
from roomwise.report.recording import _FrameBuffer
from roomwise.report.scene import build_scene
from tests.report.corridor import HOSTILE, PIT, ROW, Corridor, FilmedCorridor, Hall, MappedCorridor, SketchedWalker


def agent_columns(path):
    """Where the agent's colour is in each frame, on the corridor's row and clear of the start."""
    columns = []
    with Image.open(path) as gif:
        scale = gif.width / 25
        for frame in ImageSequence.Iterator(gif):
            row = np.asarray(frame.convert("RGB"))[round((ROW + 0.9) * scale)].astype(int)
            blue = np.flatnonzero(abs(row - ImageColor.getrgb(PLAN)).max(axis=1) < 12)
            columns.append(round(np.median(blue) / scale - 0.5))
    return columns


def test_play_writes_each_step_of_an_episode_and_needs_no_code(cli, corridor_copy):
    assert cli("play", corridor_copy, "--json").json == {"animation": str(corridor_copy / "episode.gif")}
    assert agent_columns(corridor_copy / "episode.gif") == list(range(25))
    assert agent_columns(roomwise.play(corridor_copy, failed=True)) == list(range(PIT + 1))


def test_a_seed_plays_a_new_episode_and_repeats(run_copy, tmp_path):
    first, again, other = (
        roomwise.play(run_copy, tmp_path / f"{n}.gif", seed=seed) for n, seed in enumerate((1, 1, 2))
    )
    assert first.read_bytes() == again.read_bytes() != other.read_bytes()


def test_a_gif_shows_the_camera(synthesized):
    with Image.open(roomwise.play(synthesized(FilmedCorridor()).path)) as gif:
        greys = [frame.convert("L").getpixel((350, 135)) for frame in ImageSequence.Iterator(gif)]
    assert greys == pytest.approx(range(0, 250, 10), abs=16)


def test_play_refuses_with_the_cause(cli, corridor_copy, synthesized, tmp_path):
    def refusal(*words):
        ended = cli("play", *words)
        assert ended.status == 2
        return ended.err

    (tmp_path / "mine.gif").write_text("mine")
    assert "--force" in refusal(corridor_copy, "--out", tmp_path / "mine.gif")
    assert (tmp_path / "mine.gif").read_text() == "mine"
    assert "must end in .gif" in refusal(corridor_copy, "--out", tmp_path / "film.mp4")
    assert "--seed" in refusal(corridor_copy, "--seed", -1)
    assert "no such run folder" in refusal(tmp_path / "nowhere")
    assert "no failed episode" in refusal(synthesized(Corridor(danger=False)).path, "--failed")
    (corridor_copy / "policies.safetensors").write_bytes(b"other")
    assert "stale" in refusal(corridor_copy)


def test_damaged_footage_is_shot_again_or_said_to_be_missing(corridor_run, corridor_copy):
    (corridor_copy / FOOTAGE).write_text("{")
    assert "could not be loaded: " in roomwise.report(corridor_copy).read_text("utf-8")
    roomwise.report(roomwise.Run(corridor_copy, world=MappedCorridor(HOSTILE)))
    again, first = ((folder / "report.html").read_text("utf-8") for folder in (corridor_copy, corridor_run))
    assert again.replace(str(corridor_copy), str(corridor_run)) == first


def test_a_new_certificate_gets_its_own_footage(corridor_copy):
    run = roomwise.Run(corridor_copy, world=MappedCorridor(HOSTILE))
    result = roomwise.certify(run, workers=1, progress=False)
    assert run.parse(FOOTAGE, Footage.model_validate_json).replays[0].seed == result.measured.examples["success"][0]


def test_the_benchmark_runs(tiny_run):
    (row,) = benchmark.measure(Namespace(kinds=tiny_run, quick=True))["maps"]
    assert row["rooms"] == 1 and row["page_kilobytes"] > 20


def test_a_long_episode_is_thinned_but_keeps_its_events():
    buffer, walker, quiet = _FrameBuffer(10_001), SketchedWalker(Corridor(), 1), roomwise.Step.quiet(1)
    buffer.watch(walker, 0, 1, None)
    for step in range(1, 10_002):
        late = np.array([step in (777, 10_001)])
        buffer.watch(walker, 0, 1, quiet._replace(timeout=late))
    assert 750 <= len(buffer.frames) <= 1562 and np.diff([frame.step for frame in buffer.frames]).max() == 8
    assert [frame.step for frame in buffer.frames if frame.event] == [777, 10_001]
    assert [frame.step for frame in buffer.frames[-60:]] == list(range(9942, 10_002))


def test_neighbouring_rooms_differ_in_a_map_s_picture():
    picture = map_picture(MappedCorridor())
    row = np.asarray(picture)[picture.height // 5]
    first, middle, last = (tuple(row[picture.width * share // 6]) for share in (1, 3, 5))
    assert first != middle != last and min(first + middle + last) > 180


@pytest.mark.parametrize("side", [1, 2, 5, 30])
def test_rooms_without_positions_are_laid_out_apart(side):
    from scipy.spatial.distance import pdist

    graph = Hall(side).graph
    scene = build_scene(replace(graph, rooms=tuple(replace(room, position=None) for room in graph.rooms)))
    assert (pdist(scene.rooms) > 0.62 * scene.span).all()
    corner = np.array(scene.view[:2])
    assert ((scene.exits > corner) & (scene.exits < corner + scene.view[2:])).all()


def test_maps_and_results_draw_themselves_in_a_notebook(synthesized, corridor_run):
    stored = synthesized(MappedCorridor(HOSTILE), spec="F goal")
    unsaved = roomwise.synthesize(Corridor(), corridor_run, workers=1, progress=False)
    for html in (map_html(MappedCorridor(HOSTILE)), stored._repr_html_(), unsaved._repr_html_()):
        (data,) = re.findall(r'base64,([^"]+)', html)
        assert Image.open(io.BytesIO(base64.b64decode(data))).width >= 600 and "<script" not in html
    assert "at least 46.2%" in stored._repr_html_()
