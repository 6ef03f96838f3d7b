"""Running episodes, and their records."""
