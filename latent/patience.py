"""The patient copy of a policy, which minds its safety more and its time less.

Whether waiting pays depends on where in the map it is done: early on it gathers strength, and later it lets pursuers
gather. A policy that serves every room cannot tell which, but the planner can measure it.
"""

from latent.settings import LearningSettings
from rooms.protocol import Patient, World

LEAST_STEPS = 500_000
"""With fewer, a copy hardly differs from its original, and would only double the planner's work."""


def patient_name(group: str) -> str:
    return f"{group}, patient"


def patient_world(world: World, settings: LearningSettings, steps: int) -> World | None:
    """Where a patient copy trains, or None for no copy. `steps` are for it and its original together."""
    enough = settings.training.patience * steps >= LEAST_STEPS
    return world.patient() if enough and isinstance(world, Patient) else None


def patient_settings(settings: LearningSettings) -> LearningSettings:
    """A horizon three times as long and little pay for an exit. Values then differ less, so it explores more gently."""
    training, rainbow = settings.training, settings.rainbow
    calmer = {"discount": 1 - (1 - training.discount) / 3, "exit_reward": training.exit_reward / 10}
    finer = {"rate": 0.6 * rainbow.rate, "temperature": 0.4 * rainbow.temperature}
    tables = {"training": training.model_copy(update=calmer), "rainbow": rainbow.model_copy(update=finer)}
    return settings.model_copy(update=tables)
