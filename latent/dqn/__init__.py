"""The built-in learner: Rainbow DQN, its network, its losses and its replay buffer."""
