"""The robot's defaults for learning, planning and certifying."""

from typing import Any

from rooms.robot.traffic import SiteTraffic

DEFAULTS: dict[str, dict[str, Any]] = {
    "training": {"steps": 200_000, "slots": 512, "batch": 512, "reuse": 3.0, "buffer": 200_000, "discount": 0.96}
    | {"exit_reward": 0.0, "truncate": True, "advice": 0.2, "follow": 0.3},
    # Actions differ by hundredths of a contact's cost, and their values are about as noisy, so the teacher weighs in.
    "rainbow": {"trust": 0.02, "temperature": 0.01, "n_step": 3, "rate": 2e-3, "target_rate": 0.03}
    | {"width": 64, "atoms": 8, "values": (-1.3, 0.1)},
    "latent": {"every": 32},
    "verify": {"per_leg": 100, "crossings": 8000},
    "planner": {"classes": False, "haste": 2e-3, "rounds": 2, "episodes": 500},
    "sampling": {"slots": 320, "chunk": 2500},
    "certificate": {"episodes": 20_000},
}


def practice_traffic(traffic: SiteTraffic) -> SiteTraffic:
    """`traffic` with twice the share of inattentive people, since a policy learns most from meeting them."""
    crowd = traffic.crowd.copy()
    crowd["attentive"] = max(2 * crowd["attentive"].item() - 1, 0.0)
    return traffic._replace(crowd=crowd)
