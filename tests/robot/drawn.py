"""Small ROS maps, drawn from boxes in metres."""

import numpy as np
from PIL import Image

from rooms.registry import Source
from rooms.robot.settings import RobotSettings
from rooms.robot.site import build_site


def pixels(size, boxes=(), resolution=0.05, grey=0):
    """Greys with row 0 at the bottom. A box is left, bottom, right and top."""
    image = np.full(np.rint(np.divide(size[::-1], resolution)).astype(int), 254, np.uint8)
    for box in boxes:
        left, bottom, right, top = np.rint(np.divide(box, resolution)).astype(int)
        image[bottom:top, left:right] = grey
    return image


def save(folder, name, image, resolution=0.05, origin=(0, 0, 0), mode="trinary"):
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image[::-1]).save(folder / f"{name}.png")
    low, high = (0, 1) if mode == "scale" else (0.196, 0.65)
    (folder / f"{name}.yaml").write_text(
        f"image: {name}.png\nresolution: {resolution}\norigin: {list(origin)}\nnegate: 0\nmode: {mode}\n"
        f"occupied_thresh: {high}\nfree_thresh: {low}\n"
    )
    return folder / f"{name}.yaml"


def settings_with(places, **settings):
    return RobotSettings(places={name: {"xy": xy} for name, xy in places.items()}, **settings)


def site_of(folder, image, places, resolution=0.05, origin=(0, 0, 0), **settings):
    return build_site(Source(save(folder, "map", image, resolution, origin), folder), settings_with(places, **settings))
