"""From a ROS map's pixels to cells and rooms."""

import math

import numpy as np
import pytest

from rooms.errors import InputError
from rooms.floorplans import plan as plans
from rooms.floorplans.formats import cut_text
from rooms.floorplans.world import describe
from rooms.grid.layout import WALL

ENDS = {"start_xy": (1, 2), "goal_xy": (7, 2)}


def halls(*doors):
    """8 x 4 m in 0.05 m pixels, with evenly spaced walls. Each has a door, given as its first row and its width."""
    pixels = np.full((80, 160), 254, np.uint8)
    for number, (first, width) in enumerate(doors, 1):
        column = 160 * number // (len(doors) + 1)
        pixels[:, column - 1 : column + 2] = 0
        pixels[first : first + width, column - 1 : column + 2] = 254
    return pixels


def clearance(world, pixels):
    """The least metres from a free cell's centre to a wall pixel's."""
    walls = (np.argwhere(pixels[::-1] == 0)[:, ::-1] + 0.5) * 0.05
    centres = world.plan.frame.to_metres(np.argwhere(world.plan.cells != WALL))
    return np.linalg.norm(centres[:, None] - walls, axis=2).min()


@pytest.mark.parametrize("first", range(30, 35))
@pytest.mark.parametrize("settings", [ENDS, ENDS | {"cell_size": 0.25}, {}])
def test_a_narrow_door_is_found_wherever_the_cells_fall(ros, floor, first, settings):
    pixels = halls((first, 16))
    world = floor(ros(pixels, resolution=0.05), robot_radius=0.3, **settings)
    assert (len(world.graph.rooms), world.graph.doors, world.plan.frame.cell_size) == (2, 1, 0.25)
    assert clearance(world, pixels) >= 0.3


def test_doors_that_no_one_shift_serves_get_smaller_cells(ros, floor):
    pixels = halls((10, 14), (42, 14))
    path = ros(pixels, resolution=0.05)
    world = floor(path, robot_radius=0.3, **ENDS)
    assert world.plan.frame.cell_size < 0.25
    assert clearance(world, pixels) >= 0.3
    assert "close a passage that the robot fits through" in world.plan.notes[0]
    with pytest.raises(InputError, match=f"set cell_size = {world.plan.frame.cell_size}"):
        floor(path, robot_radius=0.3, cell_size=0.25, **ENDS)


def test_a_door_narrower_than_the_robot_stays_shut(ros, floor):
    with pytest.raises(InputError, match="no way leads"):
        floor(ros(halls((32, 11)), resolution=0.05), robot_radius=0.3, **ENDS)


def test_the_cells_can_be_held_to_the_origin(ros, floor):
    with pytest.raises(InputError, match="no way leads"):
        floor(ros(halls((32, 16)), resolution=0.05), robot_radius=0.3, fit_cells=False, **ENDS)


def test_pockets_are_no_rooms_unless_one_is_used(ros, floor):
    pixels = np.full((20, 32), 205, np.uint8)
    pixels[1:19, 1:19] = 254
    for top in (1, 6, 11, 16):
        pixels[top : top + 3, 25:28] = 254
    path = ros(pixels)
    assert len(floor(path).graph.rooms) == 1
    assert "left out: 4, of 2.2 square metres" in floor(path).plan.notes[1]
    assert len(floor(path, keep_pockets=True).graph.rooms) == 5
    assert len(floor(path, start=(1, 25), goal=(3, 27)).graph.rooms) == 2
    with pytest.raises(InputError, match="no way leads"):
        floor(path, start=(5, 5), goal=(3, 27))


def test_a_yaw_is_neither_applied_nor_ignored_unasked(ros, floor, tmp_path):
    path = ros(np.full((8, 8), 254, np.uint8), origin=[0, 0, math.pi / 2])
    assert "x" not in describe(floor(path))["points"]["start"]
    (cut := tmp_path / "plan.cut").write_text(cut_text(floor(path).plan))
    for file in (path, cut):
        with pytest.raises(InputError, match="the start is in metres, but .* yaw.*apply_yaw=false"):
            floor(file, start_xy=(0.1, 0.6))
        ignored = describe(floor(file, start_xy=(0.1, 0.6), apply_yaw=False))["points"]["start"]
        assert ignored == {"row": 5, "column": 0, "x": 0.125, "y": 0.625}
        applied = describe(floor(file, start_xy=(-0.1, 0.6), apply_yaw=True))["points"]["start"]
        assert applied == {"row": 7, "column": 2, "x": -0.125, "y": 0.625}


def test_a_long_image_is_read(ros, floor):
    about = describe(floor(ros(np.full((40, 4200), 254, np.uint8), resolution=0.05)))
    assert (about["width"], about["height"], about["free_pixels"]) == (840, 8, 168_000)


def test_the_limit_is_on_the_cells_that_the_free_space_spans(ros, floor, monkeypatch):
    monkeypatch.setattr(plans, "MAX_CELLS", 1000)
    pixels = np.full((100, 100), 205, np.uint8)
    pixels[10:20, 40:60] = 254
    about = describe(floor(ros(pixels), start_xy=(10.1, 20.1)))
    assert about["points"]["start"] == {"row": 9, "column": 0, "x": 10.125, "y": 20.125}
    pixels[99, 0] = 254
    with pytest.raises(InputError, match="free space spans 60 x 90 cells of 0.25 m.*set cell_size"):
        floor(ros(pixels))


@pytest.mark.parametrize("image", ["plan.pgm", "plan.PNG"])
def test_an_image_given_as_the_map_needs_its_yaml(ros, cli, tmp_path, image):
    ros(halls(), image)
    ended = cli("map", tmp_path / image)
    assert ended.status == 2
    assert "needs its ROS map YAML" in ended.err
    assert "plan.yaml" in ended.err
