"""The grid world."""
