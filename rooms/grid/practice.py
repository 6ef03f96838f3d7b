"""Generated maps to train in, more dangerous than most real ones."""

import numpy as np

from rooms.grid.generator import generate
from rooms.grid.layout import Layout


def practice_layouts(layout: Layout, seed: int) -> list[Layout]:
    seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
    return [generate(4, 4, seed=one, crowding=0.022, clutter=0.05) for one in seeds]
