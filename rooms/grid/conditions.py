"""A grid world's rules in words and units."""

import numpy as np

from rooms.grid.layout import CHASER, CHERRY, PATROLLER, WANDERER
from rooms.grid.world import GridWorld


def conditions(world: GridWorld, cell_size: float | None = None) -> dict[str, str]:
    """`cell_size` is in metres, for a map that has a scale."""
    rules = world.rules

    def length(cells: float) -> str:
        return f"{cells * cell_size:.3g} m" if cell_size else f"{cells:g} cells"

    lives = f"{rules.lives} in each room, so a success may include collisions and time-outs"
    found = {
        "lives": lives if rules.lives > 1 else "1, so any collision or time-out fails",
        "step limit": f"{rules.room_steps:,} steps in each room, after which a life is lost",
        "adversaries": _adversaries(world),
    }
    if found["adversaries"] != "none":
        touch = f"when centres are less than {length(world.traffic.reach)} apart"
        found["contact"] = touch if world.traffic.reach > 1 else "only on an adversary's own cell"
    if world.vehicles:
        speeds = " or ".join(f"{speed:g}" for speed in sorted({vehicle.speed for vehicle in world.vehicles}))
        loops = "on fixed loops, from a random point in each episode; they never yield"
        found["vehicles"] = f"{len(world.vehicles)}, at {speeds} cells a step {loops}"
    if world.traffic.stops:
        found["waiting"] = "the agent waits instead of moving onto an obstacle that it sees"
    slip = f"{_percent(rules.slip)} of moves go in a random direction"
    missed = f"; an obstacle is missed in {_percent(rules.miss_chance)} of steps" if rules.miss_chance else ""
    alone = "independent: adversaries stay in their room, and each crossing restarts it"
    doors = "any door can be passed" if rules.open_doors else "only the target door opens"
    return found | {
        "cherries": _cherries(world),
        "slip": slip if rules.slip else "none",
        "sensing": f"{length(rules.sensor_range)} each way, through walls{missed}",
        "rooms": f"{alone if rules.independent else 'what moves carries over between them'}; {doors}",
    }


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _adversaries(world: GridWorld) -> str:
    kinds = {"patroller": PATROLLER, "chaser": CHASER, "wanderer": WANDERER}
    counts = {name: int(np.count_nonzero(world.layout.cells == symbol)) for name, symbol in kinds.items()}
    groups = []
    if fixed := [_count(count, name) for name, count in counts.items() if count]:
        groups.append(f"{', '.join(fixed)}, starting on the same cells in every episode")
    if world.traffic.crowd:
        when = "crossing" if world.rules.independent else "episode"
        groups.append(f"{_count(world.traffic.crowd, 'wanderer')}, placed at random in each {when}, clear of the agent")
    if not groups:
        return "none"
    speed = world.rules.adversary_speed
    groups.append("up to one cell " + ("a step" if speed == 1 else f"in {_percent(speed)} of steps"))
    if counts["chaser"]:
        groups.append(f"a chaser d cells away chases with chance exp(-{world.rules.chase_decay:g} d)")
    return "; ".join(groups)


def _cherries(world: GridWorld) -> str:
    rules, count = world.rules, int(np.count_nonzero(world.layout.cells == CHERRY))
    if not (count or rules.cherry_chance):
        return "none"
    more = f", and one appears in {_percent(rules.cherry_chance)} of steps" if rules.cherry_chance else ""
    power = f"for {rules.cherry_power:,} steps after taking one, contact with an adversary is no collision"
    return f"{count:,} on the map{more}; {power if rules.cherry_power else 'they give no power'}"
