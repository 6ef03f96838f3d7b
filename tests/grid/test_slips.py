import pytest

from rooms.errors import InputError
from rooms.grid.layout import parse_layout
from rooms.grid.world import WORLD
from rooms.registry import Source

ROWS = ["###########", "#I   #    #", "#    X  a #", "#########G#"]


@pytest.mark.parametrize("comment", ["# my office", "# office #", "### floor plan ###", "office", "# a", "# 3 x 4"])
@pytest.mark.parametrize("line", [1, 5])
def test_a_comment_around_the_map_is_named(comment, line):
    with pytest.raises(InputError, match=f"line {line}: .* looks like a comment"):
        parse_layout("\n".join([*ROWS[: line - 1], comment, *ROWS[line - 1 :]]))


@pytest.mark.parametrize("row", ["# kitchen", "# my office", "# the hall #", "#I   #    #  # start here"])
def test_a_comment_inside_the_map_is_named(row):
    with pytest.raises(InputError, match="line 3: .* looks like a comment"):
        parse_layout("\n".join([*ROWS[:2], row, *ROWS[2:]]))


@pytest.mark.parametrize("indent", [" ", "    ", "\t"])
@pytest.mark.parametrize("line", [1, 2, 3, 4])
def test_an_indented_line_is_named(indent, line):
    with pytest.raises(InputError, match=rf"line {line}\b"):
        parse_layout("\n".join(indent * (number == line) + row for number, row in enumerate(ROWS, 1)))


def test_a_map_that_is_indented_whole_is_named():
    with pytest.raises(InputError, match="line 1: this line and all after it are indented"):
        parse_layout("\n".join("  " + row for row in ROWS))


@pytest.mark.parametrize(
    "text",
    [
        "#######\n#I abc#\n#G#####",
        "#######\n#I ab G\n#######",
        "I ab G\n######\n######",
        "#####\n  I G\n#####",
        "  ###\n###G###\n#I    #\n#######",
        "#######\n#I   G#\n#ab####\n#cd#\n####",
        "####\n#I ##\n.#  G#\n.#####",
    ],
)
def test_places_side_by_side_and_ragged_outlines_are_maps(text):
    assert parse_layout(text).text() == parse_layout(text, stored=True).text()


def test_a_run_folders_map_reads_as_it_was_certified(tmp_path):
    (path := tmp_path / "map.txt").write_text("\n".join(["# my office", *ROWS]))
    assert len(WORLD.build(Source(path, stored=True), WORLD.settings()).graph.rooms) == 3
    with pytest.raises(InputError, match="map.txt, line 1"):
        WORLD.build(Source(path), WORLD.settings())
