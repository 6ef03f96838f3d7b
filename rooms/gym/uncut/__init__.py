"""One whole environment, cut into rooms by a function of its observations."""
