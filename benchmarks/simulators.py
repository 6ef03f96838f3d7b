"""Users' own environments: what a step costs beside Gymnasium's vector environment, and what a large map costs."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import tomli_w
from gymnasium.vector import SyncVectorEnv

import roomwise

SLOTS = 64
LEVELS = {
    "FrozenLake": {"env": "FrozenLake-v1", "outcome": "reward"},
    "CartPole": {"env": "CartPole-v1", "outcome": "reward"},
}


def _row(rooms: int, level: dict[str, str]) -> dict[str, Any]:
    """A map of rooms in a row."""
    doors = [{"from": f"r{room}", "to": f"r{room + 1}", "exit": "on", "one_way": True} for room in range(rooms)]
    names = [f"r{room}" for room in range(rooms + 1)]
    return {**level, "start": names[0], "goal": names[-1], "rooms": names, "doors": doors}


def _least_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return min(seconds)


def _stepping(folder: Path, name: str, rounds: int) -> dict[str, Any]:
    """Random play in which every episode gets its own seed, as a certificate needs."""
    (path := folder / "one.json").write_text(json.dumps(_row(1, LEVELS[name])))
    world, actions = roomwise.world(path), np.random.default_rng(0).integers(2, size=(rounds, SLOTS))
    simulator, targets = world.simulator(SLOTS), np.zeros(SLOTS, np.int32)
    vector = SyncVectorEnv([lambda: gymnasium.make(LEVELS[name]["env"])] * SLOTS, autoreset_mode="Disabled")

    def ours() -> None:
        over = np.arange(SLOTS)
        for turn, chosen in enumerate(actions):
            simulator.reset(over, over + turn * SLOTS)
            simulator.observe(targets)
            step = simulator.step(chosen, targets)
            over = np.flatnonzero(step.failed | (step.exit != roomwise.NONE))

    def theirs() -> None:
        over = np.ones(SLOTS, np.bool_)
        for turn, chosen in enumerate(actions):
            if over.any():
                vector.reset(seed=turn * SLOTS, options={"reset_mask": over})
            _, _, terminated, truncated, _ = vector.step(chosen)
            over = terminated | truncated

    rates = [actions.size / _least_seconds(play) for play in (ours, theirs)]
    return {"environment": name, "roomwise steps/s": rates[0], "SyncVectorEnv steps/s": rates[1]}


def _loading(folder: Path, rooms: int) -> dict[str, Any]:
    tables, row = _row(rooms - 1, LEVELS["FrozenLake"]), {"rooms": rooms}
    for ending, dump in (("toml", tomli_w.dumps), ("json", json.dumps)):
        (path := folder / f"row.{ending}").write_text(dump(tables))
        row[f"{ending} seconds"] = _least_seconds(lambda path=path: roomwise.world(path), 1)
    return row


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            "stepping": [_stepping(Path(folder), name, 20 if options.quick else 300) for name in LEVELS],
            "loading": [_loading(Path(folder), rooms) for rooms in ((100,) if options.quick else (1000, 10**4, 10**5))],
        }


def show(figures: dict[str, Any]) -> str:
    stepping = roomwise.table(figures["stepping"], "Steps per second of processor time")
    return f"{stepping}\n\n{roomwise.table(figures['loading'], 'Reading, joining and checking a map')}"
