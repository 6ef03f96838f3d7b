"""The product MDP and its solution."""
