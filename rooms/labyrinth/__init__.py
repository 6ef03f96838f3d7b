"""The labyrinth of Neary et al., "Verifiable and Compositional Reinforcement Learning Systems"."""

from rooms.labyrinth.world import Labyrinth, LabyrinthSettings

__all__ = ["Labyrinth", "LabyrinthSettings"]
