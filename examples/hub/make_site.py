"""Draw a 30 by 17 m parcel hub as Nav2 would have it: a map, a keep-out mask, a speed mask and a route graph.

python examples/hub/make_site.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

RESOLUTION = 0.05
LEFT, BOTTOM, RIGHT, TOP = -0.3, -0.3, 30.3, 17.3
OCCUPIED, UNEXPLORED, FREE = 0, 205, 254

# Boxes are left, bottom, right and top in metres.
FLOOR = (0.0, 0.0, 30.0, 17.0)
WALLS = [
    (5.0, 0.0, 5.2, 2.0),
    (5.0, 3.4, 5.2, 12.6),
    (5.0, 14.0, 5.2, 17.0),
    (0.0, 7.9, 1.8, 8.1),
    (3.0, 7.9, 5.0, 8.1),
]
RACKS = [(left, bottom, left + 3.2, bottom + 0.9) for left in (10.2, 17.8) for bottom in (4.6, 7.5, 10.4)]
BENCHES = [(left, 16.2, left + 2.4, 17.0) for left in (10.0, 13.6, 17.2, 20.8)]
FURNITURE = [(0.0, 15.0, 1.0, 17.0), (1.6, 10.2, 3.2, 11.0), (0.0, 5.0, 0.7, 7.0), (28.6, 13.0, 30.0, 14.2)]
PILLARS = [(26.0, bottom, 26.4, bottom + 0.4) for bottom in (5.4, 10.2)]

DOCK_EDGE = (28.8, 0.0, 30.0, 11.0)
"""A drop that no scanner sees, so the robot is kept out."""
PACKING_AREA = (9.4, 14.7, 23.8, 17.0)
"""Where the robot drives at half speed."""

NODES = dict(enumerate((x, y) for y in (2.4, 13.3) for x in (8.0, 15.6, 23.4)))
LANES = [(0, 1), (1, 2), (2, 5), (5, 4), (4, 3), (3, 0), (1, 4)]
"""They are one-way."""


def write_image(folder: Path, name: str, ground: int, boxes: list[tuple[tuple[float, ...], int]], keys: str) -> None:
    pixels = np.full((round((TOP - BOTTOM) / RESOLUTION), round((RIGHT - LEFT) / RESOLUTION)), ground, np.uint8)
    for box, grey in boxes:
        left, bottom, right, top = np.rint(np.subtract(box, (LEFT, BOTTOM) * 2) / RESOLUTION).astype(int)
        pixels[bottom:top, left:right] = grey
    Image.fromarray(pixels[::-1]).save(folder / f"{name}.png")
    frame = f"resolution: {RESOLUTION}\norigin: [{LEFT}, {BOTTOM}, 0.0]\nnegate: 0\n"
    (folder / f"{name}.yaml").write_text(f"image: {name}.png\n{frame}{keys}")


def route_graph() -> str:
    def feature(properties: dict, kind: str, coordinates: object) -> str:
        geometry = {"type": kind, "coordinates": coordinates}
        return json.dumps({"type": "Feature", "properties": properties, "geometry": geometry})

    features = [feature({"id": node}, "Point", xy) for node, xy in NODES.items()]
    for number, (start, end) in enumerate(LANES, 100):
        ends = {"id": number, "startid": start, "endid": end}
        features.append(feature(ends, "LineString", [NODES[start], NODES[end]]))
    return '{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "]}\n"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    trinary = "mode: trinary\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    solid = [(box, OCCUPIED) for box in WALLS + RACKS + BENCHES + FURNITURE + PILLARS]
    boxes = [((-0.15, -0.15, 30.15, 17.15), OCCUPIED), (FLOOR, FREE), *solid]
    write_image(folder, "hub", UNEXPLORED, boxes, trinary)
    # The same site after a pallet stack has been put in an aisle.
    write_image(folder, "hub_edited", UNEXPLORED, [*boxes, ((11.2, 5.5, 12.4, 7.5), OCCUPIED)], trinary)
    write_image(folder, "keepout", FREE, [(DOCK_EDGE, OCCUPIED)], trinary)
    write_image(folder, "speed", 255, [(PACKING_AREA, 127)], "mode: scale\noccupied_thresh: 1.0\nfree_thresh: 0.0\n")
    (folder / "lanes.geojson").write_text(route_graph())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
