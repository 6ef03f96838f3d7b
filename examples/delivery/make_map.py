"""Draw a 24 by 14 m warehouse as a ROS map, with a Nav2 route graph for its forklifts.

python examples/delivery/make_map.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

RESOLUTION = 0.05
LEFT, BOTTOM, RIGHT, TOP = -0.5, -0.5, 24.5, 14.5
OCCUPIED, UNEXPLORED, FREE = 0, 205, 254

# Left, bottom, right and top in metres.
WALLS = [(4.0, 0.0, 4.2, 2.7), (4.0, 4.3, 4.2, 9.7), (4.0, 11.3, 4.2, 14.0), (0.0, 6.9, 4.0, 7.1)]
RACKS = [(left, bottom, left + 4.0, bottom + 1.0) for left in (9.0, 16.0) for bottom in (4.0, 9.0)]

NODES = {
    3 * row + column: (x, y) for row, y in enumerate((2.2, 7.0, 11.8)) for column, x in enumerate((7.0, 14.5, 21.7))
}
LANES = [(0, 1), (1, 2), (2, 5), (5, 8), (8, 7), (7, 6), (6, 3), (3, 0), (3, 4), (4, 5)]


def image() -> Image.Image:
    pixels = np.full((round((TOP - BOTTOM) / RESOLUTION), round((RIGHT - LEFT) / RESOLUTION)), UNEXPLORED, np.uint8)

    def fill(box: tuple[float, ...], grey: int) -> None:
        left, bottom, right, top = np.rint(np.subtract(box, (LEFT, BOTTOM) * 2) / RESOLUTION).astype(int)
        pixels[bottom:top, left:right] = grey

    fill((-0.1, -0.1, 24.1, 14.1), OCCUPIED)
    fill((0.0, 0.0, 24.0, 14.0), FREE)
    for box in WALLS + RACKS:
        fill(box, OCCUPIED)
    return Image.fromarray(pixels[::-1])


def route_graph() -> dict:
    def feature(properties: dict, kind: str, coordinates: object) -> dict:
        return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}}

    features = [feature({"id": node}, "Point", xy) for node, xy in NODES.items()]
    for number, (start, end) in enumerate(LANES + [lane[::-1] for lane in LANES], 100):
        features.append(
            feature({"id": number, "startid": start, "endid": end}, "LineString", [NODES[start], NODES[end]])
        )
    return {"type": "FeatureCollection", "features": features}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    image().save(folder / "warehouse.png")
    (folder / "warehouse.yaml").write_text(
        f"image: warehouse.png\nresolution: {RESOLUTION}\norigin: [{LEFT}, {BOTTOM}, 0.0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    (folder / "routes.geojson").write_text(
        json.dumps(route_graph()).replace('{"type": "Feature",', '\n{"type": "Feature",') + "\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
