"""Images and route graphs against what Nav2 makes of them."""

import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

from rooms.errors import InputError
from rooms.floorplans.occupancy import read_occupancy
from rooms.floorplans.routes import read_route_graph


def read(path, **options):
    return read_occupancy(path, path.parent.joinpath, **options)


def banded(floor, band, dtype=np.uint8):
    """40 x 40 pixels, of which four columns are the band and 1,440 are floor."""
    return np.array([[floor] * 18 + [band] * 4 + [floor] * 18] * 40, dtype)


@pytest.mark.parametrize("colour", [(255, 140, 255), (255, 255, 60)], ids=["dark by luma", "dark by mean"])
@pytest.mark.parametrize("palette", [False, True])
def test_a_colour_is_blocked_if_its_luma_or_its_mean_blocks(ros, colour, palette):
    image = Image.fromarray(banded((254,) * 3, colour))
    counts = read(ros(image.quantize(2) if palette else image)).counts()
    assert counts == {"free_pixels": 1440, "occupied_pixels": 0, "unknown_pixels": 160}


@pytest.mark.parametrize("free_thresh", [0.196, 0.25])
@pytest.mark.parametrize(("name", "mode", "quality"), [("a.jpg", "L", 75), ("a.jpg", "RGB", 30), ("a.webp", "RGB", 60)])
def test_unexplored_space_stays_blocked_under_lossy_compression(ros, tmp_path, name, mode, quality, free_thresh):
    pixels = banded(254, 205)
    Image.fromarray(pixels).convert(mode).save(tmp_path / name, quality=quality)
    assert (read(ros(None, name, free_thresh=free_thresh)).free == (pixels == 254)).all()


@pytest.mark.parametrize("name", ["a.png", "a.pgm", "a.tiff"])
@pytest.mark.parametrize("word", [205 * 257, 205 * 256, 205 * 256 + 255])
def test_grey_205_in_16_bits_is_unexplored(ros, name, word):
    path = ros(banded(254 * 257, word, np.int32 if name == "a.pgm" else np.uint16), name, free_thresh=0.25)
    assert read(path).counts()["free_pixels"] == 1440
    assert read(path, enter_unexplored=True).counts()["free_pixels"] == 1600


def test_unexplored_space_in_a_negated_image(ros):
    assert read(ros(255 - banded(254, 205), negate=1, free_thresh=0.25)).counts()["free_pixels"] == 1440


def png(depth, colour_type, row, transparent):
    """One row of two pixels, in forms that Pillow does not write."""
    header = struct.pack(">IIBBBBB", 2, 1, depth, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"tRNS" + transparent, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    "data",
    [
        png(8, 0, b"\xfe\xff", b"\0\xff"),
        png(4, 0, b"\xef", b"\0\x0f"),
        png(16, 0, b"\xfe\xfe\xff\xff", b"\xff\xff"),
        png(8, 2, b"\xfe" * 3 + b"\xff" * 3, b"\0\xff" * 3),
        png(16, 2, b"\xfe" * 6 + b"\xff\x00" * 3, b"\xff\x00" * 3),
    ],
    ids=["grey 8", "grey 4", "grey 16", "colour 8", "colour 16"],
)
def test_a_transparent_colour_is_unknown(ros, tmp_path, data):
    (tmp_path / "a.png").write_bytes(data)
    assert read(ros(None, "a.png")).values.tolist() == [[0, -1]]


def test_mode_scale_rounds_to_whole_percents(ros):
    path = ros(np.array([[255, 254, 253, 205, 102, 1, 0]], np.uint8), mode="scale", free_thresh=0, occupied_thresh=1)
    grid = read(path)
    assert grid.values.tolist() == [[0, 0, 1, 20, 60, 100, 100]]
    assert grid.counts() == {"free_pixels": 2, "occupied_pixels": 2, "unknown_pixels": 3}


@pytest.mark.parametrize("space", ["\t", "\xa0"])
def test_other_spaces_after_a_key(ros, space):
    path = ros(banded(254, 0))
    path.write_text(path.read_text().replace(": ", f":{space}"), encoding="utf-8")
    assert read(path).counts()["free_pixels"] == 1440


def test_mode_raw_keeps_the_values(ros):
    assert read(ros(np.array([[0, 37, 100, 101]], np.uint8), mode="raw")).values.tolist() == [[0, 37, 100, -1]]


@pytest.mark.parametrize("named", ["/another/computer/site.png", r"C:\maps\site.png", "Site.PNG", "site.pgm"])
def test_a_missing_image_names_the_one_beside_the_yaml(ros, named):
    ros(banded(254, 0), "site.png")
    with pytest.raises(InputError, match="does not exist; site.png lies beside the YAML.*`image: site.png`"):
        read(ros(None, named))


def test_a_large_image_takes_few_bytes_a_pixel_and_leaves_pillows_limit_alone(ros, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    path = ros(np.full((4000, 6000), 254, np.uint8), "a.pgm")
    tracemalloc.start()
    try:
        grid = read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert grid.free.all()
    assert peak < 3 * 24_000_000
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.fixture
def triangle(tmp_path):
    """Read a graph in which 0 to 1 is 4 m directly, and 5.7 m by node 2."""

    def feature(shape, coordinates, **properties):
        return {"properties": properties, "geometry": {"type": shape, "coordinates": coordinates}}

    def make(direct=None, node=None, more=()):
        features = [feature("Point", xy, id=id, **node or {}) for id, xy in enumerate([(0, 0), (4, 0), (2, 2)])]
        features += [feature("LineString", None, startid=a, endid=b) for a, b in ((0, 2), (2, 1))]
        features += [feature("MultiLineString", None, startid=0, endid=1, **direct or {}), *more]
        (tmp_path / "a.geojson").write_text(json.dumps({"features": features}))
        return read_route_graph(tmp_path / "a.geojson")

    return make


def test_only_a_fixed_cost_replaces_the_length(triangle):
    assert triangle({"cost": 6, "overridable": False}).way(0, 1) == [0, 2]
    assert triangle({"cost": 5, "overridable": False}).way(0, 1) == [0]
    assert triangle({"cost": 1000, "overridable": True}).way(0, 1) == triangle({"cost": 1000}).way(0, 1) == [0]
    with pytest.raises(InputError, match="features.5: .*needs a cost above 0"):
        triangle({"overridable": False})


def test_of_two_edges_between_the_same_nodes_the_cheaper_counts(triangle):
    dear = {"startid": 0, "endid": 1, "cost": 1000, "overridable": False}
    assert triangle(more=[{"properties": dear, "geometry": {"type": "LineString"}}]).way(0, 1) == [0]


@pytest.mark.parametrize("properties", [{}, None, {"id": "zone", "startid": 1, "endid": 0}])
def test_other_shapes_are_skipped(triangle, properties):
    network = triangle(more=[{"properties": properties, "geometry": {"type": "Polygon"}}]).network
    assert set(network.edges) == {(0, 1), (0, 2), (2, 1)}


def test_a_node_in_another_frame_is_refused(triangle):
    assert triangle(node={"frame": "map"}).xy(2) == (2, 2)
    with pytest.raises(InputError, match="node 0 is in the frame 'odom'"):
        triangle(node={"frame": "odom"})
