"""Trains the shipped policies again, in a checkout: python -m roomwise.shipped [WORLD ...].

Each has the config `configs/shipped/WORLD.toml`. Training is kept in `runs/shipped/WORLD`, and resumes from there.
"""

import sys
from dataclasses import replace
from pathlib import Path

import roomwise
from latent import storage
from roomwise import shipped
from roomwise.siblings import ROOT


def remake(world: str) -> None:
    config, folder = ROOT / "configs" / "shipped" / f"{world}.toml", Path("runs", "shipped", world)
    trained = roomwise.train(None, folder, config=config, resume=True).trained()
    shipped.path_of(world).write_bytes(storage.dump(replace(trained, curves=()), half=True))


if __name__ == "__main__":
    for name in sys.argv[1:] or shipped.WORLDS:
        remake(name)
