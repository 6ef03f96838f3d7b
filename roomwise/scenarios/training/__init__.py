"""Training an agent under rules, with PPO, in any Gymnasium environment."""
