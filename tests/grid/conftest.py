import numpy as np
import pytest

from rooms.grid.layout import parse_layout
from rooms.grid.rules import GridRules
from rooms.grid.world import GridWorld


class Play:
    """A batch of episodes on a small map, all given the same moves. No cherry appears unless the rules say so."""

    def __init__(self, text, target="goal", size=1, vehicles=(), **rules):
        layout = parse_layout("\n".join(line.strip() for line in text.strip().splitlines()))
        self.world = GridWorld(layout, GridRules(**{"cherry_chance": 0, **rules}), vehicles)
        self.simulator, self.size = self.world.simulator(size), size
        self.simulator.reset(np.arange(size), np.arange(size))
        self.aim(target)

    def exit(self, prefix):
        return next(index for index, exit in enumerate(self.world.graph.exits) if exit.name.startswith(prefix))

    def aim(self, prefix):
        self.targets = np.full(self.size, self.exit(prefix))

    def go(self, moves):
        """Moves are r, d, l and u. Returns the last step."""
        for move in moves:
            step = self.simulator.step(np.full(self.size, "rdlu".index(move)), self.targets)
        return step

    def where(self, kind, slot=0):
        return [(sprite.row, sprite.column) for sprite in self.simulator.sprites(slot) if sprite.kind == kind]

    def shares(self, kind):
        """How often the first thing of a kind is on each cell."""
        cells = [self.where(kind, slot)[0] for slot in range(self.size)]
        return {cell: cells.count(cell) / self.size for cell in set(cells)}

    def observe(self):
        return self.simulator.observe(self.targets)


@pytest.fixture
def play():
    return Play
