"""Markov models, checking them in Storm, and exporting them."""
