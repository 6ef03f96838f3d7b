"""Gymnasium-Robotics' PointMaze, with a room for each cell. It needs `pip install gymnasium-robotics`."""


def room(observation, info):
    x, y = observation["achieved_goal"]
    return "goal" if info["success"] else (int(4.5 - y), int(6 + x))
