"""Showing a run: the report, animations and pictures."""
