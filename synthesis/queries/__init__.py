"""PCTL questions to the learned model: its chains step by step, and the episodes that check its answers."""
