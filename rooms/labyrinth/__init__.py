"""The labyrinth of Neary et al., "Verifiable and Compositional Reinforcement Learning Systems"."""
