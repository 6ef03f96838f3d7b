"""Learning: Rainbow DQN, the WAE-MDP, replay and the training loop."""
