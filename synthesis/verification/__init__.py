"""Latent chains, their checks and PAC bounds."""
