import numpy as np
import pytest
from gymnasium import spaces

from latent.protocol import Task
from latent.settings import LearningSettings


@pytest.fixture
def task():
    """Makes a task with three actions, on 20 bits and 2 floats."""

    def make(advised=False, **tables):
        space = spaces.Dict({"bits": spaces.MultiBinary(20), "floats": spaces.Box(-1, 1, (2,), np.float32)})
        tables["rainbow"] = {"width": 32, **tables.get("rainbow", {})}
        return Task(space, 3, LearningSettings(**tables), advised)

    return make
