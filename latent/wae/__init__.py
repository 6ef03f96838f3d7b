"""The WAE-MDP: its networks and its losses."""
