"""The crossing model on a map: its inputs for legs and for sampled crossings, and its forecasts."""

from typing import TYPE_CHECKING

import numpy as np

from latent.crossings.forecast import End, Forecast, Observed, Ways
from latent.policies import Policies
from latent.protocol import class_shift
from latent.threads import one_thread
from rooms.graph import OUTSIDE
from rooms.protocol import NONE, Described, World
from synthesis.planning.lanes import LanedLegs
from synthesis.simulation.legs import Legs
from synthesis.simulation.records import Crossings, Ending, Rollouts, distinct

if TYPE_CHECKING:
    from latent.crossings.model import CrossingModel


def ways_of(world: World | None, legs: Legs, leg: np.ndarray, lane: np.ndarray | int = 0) -> Ways:
    """The model's inputs for the legs numbered `leg` [n], entered in `lane` [n] on the way from a start."""
    entrance, target, lane = legs.entrance[leg], legs.target[leg], np.broadcast_to(lane, len(leg))
    features, shortest = np.zeros((len(leg), 0), np.float32), np.ones(len(leg), np.int64)
    if isinstance(world, Described):
        rows, group = distinct(entrance, target, lane)
        described = world.describe_legs(entrance[rows], target[rows], lane[rows])
        features, shortest = described.features[group], described.steps[group]
    start = np.array([exit.room == OUTSIDE for exit in legs.graph.exits])[entrance]
    return Ways(features, shortest, legs.policy[leg], leg, start, np.zeros_like(start))


def on_map(model: "CrossingModel", world: World, ways: Ways) -> Ways:
    """`ways` without the legs' numbers, unless the model's embeddings are of this world."""
    return ways if model.home == world.fingerprint() else ways._replace(leg=np.full(len(ways.leg), -1))


def suits(model: "CrossingModel | None", world: World, legs: Legs) -> bool:
    """Whether there is a model, and it reads what this world says of a leg."""
    return model is not None and model.features == ways_of(world, legs, np.zeros(1, np.int64)).features.shape[1]


def stored_model(world: World, legs: Legs, policies: Policies) -> "CrossingModel | None":
    """The policies' model as it applies to this map with no sample, or None if they have none that suits it."""
    model = policies.model
    return model.moved(world.fingerprint()) if model and suits(model, world, legs) else None


def forecast(model: "CrossingModel", world: World, legs: Legs, leg: np.ndarray, lane: np.ndarray | int = 0) -> Forecast:
    """What the model says of the legs numbered `leg` [n], entered in `lane` [n]."""
    with one_thread():
        return model.predict(on_map(model, world, ways_of(world, legs, leg, lane)))


def classes_of(policies: Policies, crossings: Crossings) -> np.ndarray:
    """[crossing]: the risk class of its first step."""
    shifts = np.array([class_shift(policies.members[name]) for name in sorted(policies.members)])
    return crossings.first_code >> shifts[crossings.first_policy]


def ends_of(sample: Rollouts) -> np.ndarray:
    """[crossing]: its `End`."""
    crossings = sample.crossings
    timed_out = sample.episodes.ending[crossings.episode] == Ending.TIMEOUT
    return np.select(
        [crossings.exit == crossings.target, crossings.exit != NONE, timed_out],
        [End.TARGET, End.ASTRAY, End.TIMEOUT],
        End.HIT,
    )


def observations(world: World, legs: Legs, sample: Rollouts, classes: np.ndarray) -> tuple[Ways, Observed]:
    """A sample's crossings as the model is fitted to them, given their `classes` [crossing]."""
    crossings = sample.crossings
    opening = np.diff(crossings.episode, prepend=-1) != 0
    lanes = np.zeros(len(opening), np.int64)
    if isinstance(world, Described) and world.lanes().max() > 1:
        laned = LanedLegs.of(world, legs)
        lanes = laned.lane[laned.taken(crossings)]
    ways = ways_of(world, legs, legs.taken(crossings), lanes)
    after = np.where(np.roll(opening, -1), -1, np.roll(classes, -1))
    seen = Observed(crossings.episode, classes, ends_of(sample), crossings.steps, after)
    return ways._replace(dropped=opening & ~ways.start), seen
