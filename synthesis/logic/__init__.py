"""Goals: formulas of co-safe LTL and their automata."""
