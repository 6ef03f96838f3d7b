"""Floor plans that mark no rooms: MovingAI maps and ROS occupancy maps, cut into rooms of the grid world."""
