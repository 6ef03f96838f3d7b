"""Running compiled rules alongside a world or a Gymnasium environment."""
