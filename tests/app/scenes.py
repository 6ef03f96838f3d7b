"""Scenes to show to a stored controller. Release 0.1.0 was shown the same ones, and its actions were kept."""

from contextlib import closing

import numpy as np

from rooms.protocol import NONE


def simulated(controller, world, episodes=16):
    """Each step's actions in seeded episodes, in a world whose rules have not changed."""
    slots, actions = np.arange(episodes), []
    with closing(world.simulator(episodes)) as simulator:
        controller.reset(simulator.reset(slots, slots))
        while controller.running.any():
            running, targets = controller.running, controller.targets.copy()
            chosen = controller.act(simulator.observe(targets))
            actions.append(np.where(running, chosen, NONE).tolist())
            step = simulator.step(chosen, targets)
            controller.advance(step.exit, step.failed)
    return actions


def piloted(pilot):
    """The positions of an exported controller on trips past a forklift that it sees, parked out of its way."""
    trips = []
    for x, y in ((2.5, 3.5), (2.5, 0.5), (6.5, 3.5), (7.0, 0.5)):
        pilot.reset()
        forklift, trip = pilot.tracker.covered(x=x, y=y, yaw=0.0, length=0.8, width=0.5), [(1.0, 2.0)]
        while len(trip) < 60 and (move := pilot.step(trip[-1], {"vehicle": forklift})):
            trip.append(move.position)
        trips.append(np.round(trip, 3).tolist())
    return trips
