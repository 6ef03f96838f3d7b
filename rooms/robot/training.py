"""The robot's defaults for learning, planning and certifying."""

from typing import Any

from rooms.robot.traffic import Traffic

DEFAULTS: dict[str, dict[str, Any]] = {
    "training": {"steps": 2_000_000, "exit_reward": 0.02, "truncate": True, "buffer": 400_000, "follow": 0.3},
    "rainbow": {"trust": 0.02, "temperature": 0.02, "n_step": 3, "rate": 2e-3, "values": (-1.3, 0.2)},
    "verify": {"per_leg": 100, "crossings": 8000},
    "planner": {"classes": False, "haste": 2e-3, "rounds": 2, "episodes": 1500},
    "certificate": {"episodes": 20_000},
}


def practice_traffic(traffic: Traffic) -> Traffic:
    """`traffic` with twice the share of inattentive people, since a policy learns most from meeting them."""
    crowd = traffic.crowd.copy()
    crowd["attentive"] = max(2 * crowd["attentive"].item() - 1, 0.0)
    return traffic._replace(crowd=crowd)
