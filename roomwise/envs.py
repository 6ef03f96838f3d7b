"""Importing this registers the shipped Gymnasium environments, as `gymnasium.make("roomwise.envs:ID")` does."""

from rooms.grid.envs import GRID
from rooms.robot.envs import ROBOT
from rooms.tasks import AURORA, WATER_TANK

__all__ = ["AURORA", "GRID", "ROBOT", "WATER_TANK"]
