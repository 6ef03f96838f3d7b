"""Collecting experience, the training loop, and the schedule of policies."""
