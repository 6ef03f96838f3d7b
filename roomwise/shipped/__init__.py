"""The room policies that ship with the package, one set for each type of world. `make shipped` trains them again."""

from pathlib import Path

from latent.policies import Trained
from rooms.errors import InputError

NAME = "shipped"
"""What stands for these in place of a run folder."""
FOLDER = Path(__file__).parent
WORLDS = ("grid", "floorplan", "robot")
BUDGETS = {
    "verify": {"crossings": 1500, "codes": 64},
    "planner": {"rounds": 2, "episodes": 600, "predict_episodes": 50},
    "certificate": {"episodes": 3000},
}
"""The defaults of `synthesize` with these policies. Their model has seen many maps, so it needs few samples."""


def path_of(world: str) -> Path:
    return FOLDER / f"{world}.safetensors"


def load(world: str) -> Trained:
    """The policies and latent models for the type of world of that name."""
    from latent import storage

    if world not in WORLDS:
        cause = f"policies ship only for the worlds {', '.join(WORLDS)}, and this one is {world!r}"
        raise InputError(f"{cause}. Train some with `roomwise run`, and give its folder as --policies")
    return storage.load(path_of(world).read_bytes())
