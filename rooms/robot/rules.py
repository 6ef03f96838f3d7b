"""The settings that compiled code reads, as one record."""

import numpy as np

from rooms.robot.settings import RobotSettings

RULES = np.dtype(
    [(name, np.float64) for name in ("radius", "top_speed", "acceleration", "braking", "top_turn", "turn_acceleration")]
    + [(name, np.float64) for name in ("sensor_range", "pose_error", "yaw_error", "obstacle_error", "velocity_error")]
    + [(name, np.float64) for name in ("period", "obstacle_speed", "arrival_radius")]
    + [("latency", np.int64), ("hold", np.int64), ("occlusion", np.bool_), ("shielded", np.bool_)],
    align=True,
)
"""In the units of `RobotSettings`."""


def rules_of(settings: RobotSettings) -> np.ndarray:
    """An array of one `RULES` record."""
    drive, sensing, control = settings.robot, settings.sensing, settings.control
    values = {
        "radius": settings.robot_radius,
        "top_speed": drive.speed,
        "acceleration": drive.acceleration,
        "braking": drive.braking,
        "top_turn": drive.turn_rate,
        "turn_acceleration": drive.turn_acceleration,
        "sensor_range": sensing.range,
        "pose_error": sensing.position_error,
        "yaw_error": sensing.yaw_error,
        "obstacle_error": sensing.obstacle_error,
        "velocity_error": sensing.velocity_error,
        "period": control.period,
        "obstacle_speed": settings.shield.obstacle_speed,
        "arrival_radius": settings.navigation.arrival_radius,
        "latency": control.latency,
        "hold": control.hold,
        "occlusion": sensing.occlusion,
        "shielded": settings.shield.enabled,
    }
    return np.array([tuple(values[name] for name in RULES.names or ())], RULES)
