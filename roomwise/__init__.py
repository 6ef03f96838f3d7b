"""From a map and a goal to a certified controller."""
