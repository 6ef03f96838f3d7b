import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from rooms.errors import InputError
from rooms.floorplans.formats import read_movingai
from rooms.floorplans.occupancy import OccupancyGrid
from rooms.floorplans.plan import MapFrame
from rooms.floorplans.ros import free_cells, read_ros
from rooms.floorplans.world import describe
from rooms.grid.layout import WALL


def read(path, **options):
    return read_ros(path, path.parent.joinpath, **options)


def free(plan):
    return (plan.cells != WALL).astype(int).tolist()


@pytest.mark.parametrize(
    ("name", "width", "height", "cells"),
    [
        ("room-32-32-4", 32, 32, 682),
        ("room-64-64-8", 64, 64, 3232),
        ("room-64-64-16", 64, 64, 3646),
        ("warehouse-10-20-10-2-1", 161, 63, 5699),
        ("maze-32-32-4", 32, 32, 790),
    ],
)
def test_movingai_samples_keep_every_free_cell(samples, floor, name, width, height, cells):
    about = describe(floor(samples / "movingai" / f"{name}.map"))
    assert (about["width"], about["height"], about["free_cells"]) == (width, height, cells)


def test_ros_samples_have_their_known_counts(samples):
    depot = read(samples / "ros" / "depot.yaml")
    assert depot.counts["free_pixels"] == 170_587
    assert "8,894 pixels of grey 205" in depot.notes[-1]
    assert read(samples / "ros" / "depot.yaml", enter_unexplored=True).counts["free_pixels"] == 179_481
    sandbox = read(samples / "ros" / "tb3_sandbox.yaml", enter_unexplored=True).counts
    assert (sandbox["free_pixels"], sandbox["unknown_pixels"]) == (7903, 138_683)


def test_g_and_s_are_terrain(movingai, floor):
    path = movingai(".GS.", "@OTW")
    assert free(read_movingai(path)) == [[1, 1, 1, 1], [0, 0, 0, 0]]
    assert floor(path, start=(0, 0), goal=(0, 3)).layout.all_places() == {"goal": [(0, 3)]}


@pytest.mark.parametrize(
    "text",
    [
        "height 2\nwidth 3\nmap\n.@.\n..T",
        "\ufefftype octile\r\nheight 2\r\nwidth 3\r\nmap\r\n.@.\r\n..T\r\n",
        "\nTYPE octile \nWidth\t3\nHEIGHT  2\n\nMap\n.@.  \n\n..t\n\n\n",
    ],
)
def test_a_map_as_people_save_it(tmp_path, text):
    (tmp_path / "a.map").write_bytes(text.encode())
    assert free(read_movingai(tmp_path / "a.map")) == [[1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("height 3\nwidth 2\nmap\n..\n..", "line 1: the header says height 3, but 2 rows follow"),
        ("height 2\nwidth 2\nmap\n..\n...", "line 5: the header says width 2, but this row has 3"),
        ("height 1\nwidth 3\nmap\n.é.", "line 4, column 2: unknown symbol 'é'"),
        ("height 1\nwidth 2\n..", "line 3: expected type, height, width or map"),
        ("height 1\nmap\n..", "no width"),
        ("height two\nwidth 2\nmap\n..", "height needs a number"),
        ("height 1\nheight 1\nwidth 2\nmap\n..", "height twice"),
        ("height 1\nwidth 30001\nmap\n.", "limit is .* 30,000 a side"),
        ("height 1\nwidth 2\nmap\n@@", "no free cell"),
    ],
)
def test_bad_maps_name_the_cause(tmp_path, text, message):
    (tmp_path / "a.map").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_movingai(tmp_path / "a.map")


GREYS = np.array([[255, 206, 205, 204, 90, 89, 0]], np.uint8)


@pytest.mark.parametrize(
    ("pixels", "keys", "wanted"),
    [
        (GREYS, {}, [1, 1, 0, 0, 0, 0, 0]),
        (GREYS, {"image": "plan.pgm", "mode": "Scale"}, [1, 1, 0, 0, 0, 0, 0]),
        (GREYS, {"free_thresh": 0.2}, [1, 1, 0, 1, 0, 0, 0]),
        (255 - GREYS, {"negate": 1}, [1, 1, 0, 0, 0, 0, 0]),
        (255 - GREYS, {"negate": "true"}, [1, 1, 0, 0, 0, 0, 0]),
        (GREYS.astype(np.uint16) * 257, {}, [1, 1, 0, 0, 0, 0, 0]),
        (Image.fromarray(GREYS).convert("P"), {}, [1, 1, 0, 0, 0, 0, 0]),
        (np.array([[0, 19, 20, 100, 255]], np.uint8), {"mode": "raw"}, [1, 1, 0, 0, 0]),
        (np.array([[[255, 255, 255, 255], [255, 255, 255, 254], [255, 255, 0, 255]]], np.uint8), {}, [1, 0, 0]),
    ],
)
def test_which_pixels_are_free(ros, pixels, keys, wanted):
    assert free(read(ros(pixels, **keys))) == [wanted]


def test_grey_205_needs_the_threshold_and_the_option(ros):
    assert free(read(ros(GREYS), enter_unexplored=True))[0][2] == 0
    plan = read(ros(GREYS, free_thresh=0.25), enter_unexplored=True)
    assert free(plan)[0][2] == 1
    assert plan.counts == {"free_pixels": 4, "occupied_pixels": 2, "unknown_pixels": 1}


def test_rows_flip_and_the_yaw_is_applied(ros):
    pixels = np.full((2, 3), 254, np.uint8)
    upright = read(ros(pixels, resolution=1, origin=[10, 20, 0])).frame
    assert upright.to_metres([(0, 0), (1, 2)]) == pytest.approx(np.array([(10.5, 21.5), (12.5, 20.5)]))
    turned = read(ros(pixels, resolution=1, origin=[10, 20, math.pi / 2]), apply_yaw=True).frame
    assert turned.to_metres([(0, 0), (1, 2)]) == pytest.approx(np.array([(8.5, 20.5), (9.5, 22.5)]))
    assert turned.to_grid((8.5, 20.5)) == pytest.approx((0, 0), abs=1e-9)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(1, 5), st.floats(0, 6))
def test_cells_and_the_moves_between_them_keep_the_radius(seed, size, radius):
    pixels = np.random.default_rng(seed).random((31, 40)) > 0.01
    cells = free_cells(OccupancyGrid(np.where(pixels, 0, 100).astype(np.int8), 1, (0, 0, 0)), size, radius)
    frame = MapFrame(size, (0, 0, 0), len(cells))
    blocked = MapFrame(1, (-1, -1, 0), 33).to_metres(np.argwhere(~np.pad(pixels, 1)))

    def clearance(positions):
        return np.linalg.norm(frame.to_metres(positions)[:, None] - blocked, axis=2).min(1)

    moves = [np.argwhere(cells[1:] & cells[:-1]) + (0.5, 0), np.argwhere(cells[:, 1:] & cells[:, :-1]) + (0, 0.5)]
    assert (clearance(np.concatenate([np.argwhere(cells), *moves])) > max(radius, size / 2) - 1e-6).all()
    inside = np.argwhere(~cells)
    inside = inside[(frame.to_metres(inside) < (40, 31)).all(1)]
    assert (clearance(inside) < math.hypot(max(radius, size / 2), size / 2) + 1e-6).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resolution": None}, "resolution is missing"),
        ({"resolution": "0,05"}, "resolution should be a valid number"),
        ({"origin": "[0, 0"}, "line 4.*not valid YAML"),
        ({"origin": "[" * 5000}, "not valid YAML"),
        ({"origin": "[0, .nan, 0]"}, "origin.*finite"),
        ({"origin": "[0, 0, -nan]"}, "yaw is -nan.*write 0"),
        ({"origin": "[0, 0, .nan]"}, "yaw is nan.*write 0"),
        ({"origin": "!!python/object/apply:os.getcwd []"}, "not valid YAML"),
        ({"mode": "binary"}, "mode should be"),
        ({"free_thresh": 0.7}, "below occupied_thresh"),
    ],
)
def test_bad_yaml_names_the_cause(ros, keys, message):
    with pytest.raises(InputError, match=message):
        read(ros(GREYS, **keys))


def test_bad_images_name_the_cause(ros, tmp_path):
    with pytest.raises(InputError, match="plan.yaml: its image .*gone.pgm does not exist"):
        read(ros(None, "gone.pgm"))
    (tmp_path / "short.pgm").write_bytes(b"P5\n# a comment\n8 8\n255\n...")
    with pytest.raises(InputError, match="short.pgm: cannot read the image"):
        read(ros(None, "short.pgm"))
    with pytest.raises(InputError, match="no 0.25 m cell is free for a robot of radius 2 m"):
        read(ros(GREYS), robot_radius=2)
    with pytest.raises(InputError, match="no 0.25 m cell is free"):
        read(ros(0 * GREYS))
    with pytest.raises(InputError, match="finer than"):
        read(ros(GREYS), cell_size=0.1)


@pytest.mark.parametrize("side", [23_000, 100_000])
def test_a_large_image_is_refused_before_it_is_decoded(ros, tmp_path, monkeypatch, side):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: pytest.fail("it was decoded"))
    (tmp_path / "huge.pgm").write_text(f"P5\n{side} {side}\n255\n.")
    with pytest.raises(InputError, match="limit is 500,000,000 pixels"):
        read(ros(None, "huge.pgm"))


def test_the_command_line_reads_any_ending_and_saves_a_cut(movingai, tmp_path, cli):
    path = movingai(*["...@..."] * 2, ".......", *["...@..."] * 2).rename(tmp_path / "PLAN.MAP")
    facts = cli("map", path, "--json", "--save-cut", tmp_path / "plan.CUT").json
    assert [facts[key] for key in ("rooms", "doors", "width", "height", "free_cells")] == [2, 1, 7, 5, 31]
    assert cli("map", tmp_path / "plan.CUT", "--json").json == facts
    ended = cli("run", path, "--start", "0,3", "--out", tmp_path / "run")
    assert (ended.status, (tmp_path / "run").exists()) == (2, False)
    assert "PLAN.MAP: the start 0,3 (row,column from 0) is inside a wall" in ended.err
