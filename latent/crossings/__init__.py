"""The latent model of whole crossings, in which the planner plans, and the risk classes that it reads."""
