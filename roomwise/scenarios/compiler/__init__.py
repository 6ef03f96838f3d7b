"""Compiling scenarios to finite automata, and model checking their product."""
