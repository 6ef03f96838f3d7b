"""Tasks without rooms, for scenarios. Importing this registers them with Gymnasium."""

from typing import Any

import gymnasium

AURORA, WATER_TANK = "roomwise/Aurora-v0", "roomwise/WaterTank-v0"

gymnasium.register(AURORA, "rooms.tasks.aurora:AuroraEnv", vector_entry_point="rooms.tasks.aurora:AuroraVectorEnv")
gymnasium.register(WATER_TANK, "rooms.tasks.water_tank:WaterTankEnv", max_episode_steps=100)

SHORT_NAMES = {"aurora": AURORA, "water-tank": WATER_TANK}

PPO_DEFAULTS: dict[str, dict[str, Any]] = {
    AURORA: {
        "steps": 600_000,
        "environments": 128,
        "rollout": 64,
        "batch": 1024,
        "discount": 0.97,
        "layers": [32, 16],
        "log_deviation": 1.0,
        # The reward is mostly the link's bandwidth, which the agent cannot see and so its critic cannot predict.
        "centring": 0.2,
        "episodes": 500,
    },
    WATER_TANK: {"steps": 100_000, "discount": 0.9},
}
