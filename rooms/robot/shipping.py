"""What an export of a wheeled robot carries besides its policy and its plan."""

from pathlib import Path

import numpy as np

from rooms import robot
from rooms.robot import driver, features, lanes, lookahead, onboard
from rooms.robot.simulator import tables_of
from rooms.robot.site import Site
from rooms.robot.tours import Tours


def onboard_files(site: Site, tours: Tours | None) -> tuple[dict[str, np.ndarray], list[Path]]:
    """The arrays that `roomwise_pilot.Robot` reads, and the source files that it runs."""
    arrays = onboard.pack(tables_of(site)) | {
        "destination": site.destination,
        "next_place": tours.next_place if tours else np.zeros((0, 0), np.int64),
        "by_destination": np.array(tours is None or tours.by_destination),
    }
    modules = {robot, onboard, features, lookahead, lanes, *driver.MODULES}
    return arrays, sorted(Path(str(module.__file__)) for module in modules)
