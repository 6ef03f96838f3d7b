"""Training any Gymnasium environment under rules."""
