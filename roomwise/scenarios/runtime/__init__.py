"""Running rules beside a world or an environment."""
