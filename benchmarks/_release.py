"""What `planning --release` runs inside a checkout of release 0.1.0, on that release's own modules.

`train FOLDER SEED` trains on crowded-9. `plan MAP POLICIES SEED TABLES OUT` writes the plan that it makes.
"""

import json
import sys
from pathlib import Path

import roomwise
from latent import storage

ALONE = {"workers": 1, "progress": False}


def train(folder, seed):
    roomwise.train("crowded-9", folder, seed=int(seed), **ALONE)


def plan(map, policies, seed, tables, out):
    trained = storage.load(Path(policies).read_bytes())
    result = roomwise.synthesize(map, trained.policies, seed=int(seed), **ALONE, **json.loads(tables))
    Path(out).write_text(result.plan.to_json())


if __name__ == "__main__":
    {"train": train, "plan": plan}[sys.argv[1]](*sys.argv[2:])
