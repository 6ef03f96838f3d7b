"""Proof and planning: latent chains, Storm, the stitched MDP, goals, certificates and the controller."""
