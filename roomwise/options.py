"""Every option, declared once. The command line, the verbs' keywords and docs/cli.md are derived from `OPTIONS`.

An option with a config key needs nothing but its entry here. Any other also needs a keyword in its verb.
This module imports only the standard library, so that `--help` is quick.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Option:
    name: str
    """The Python keyword. `room_steps` is `--room-steps` on the command line."""
    type: Any
    """`bool` for a switch, `list[...]` if it may be repeated, `tuple[...]` for two numbers with a comma between."""
    metavar: str
    commands: Collection[str]
    help: str
    key: str = ""
    """The dotted config key that it sets, if any. That key's declaration has the default and the range."""
    required: bool = False
    limits: tuple[int | None, int | None] = (None, None)
    """The least and the greatest value, for a number with no config key."""
    spelled: tuple[str, ...] = ()
    """Its flags, where they do not follow from its name."""

    @property
    def flags(self) -> tuple[str, ...]:
        return self.spelled or (flag(self.name),)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_BUILDING = {"run", "train", "synthesize", "bench", "config"}
_READING = _BUILDING | {"map"}
_TRAINING = {"run", "train", "bench", "config"}
_PLANNING = {"run", "synthesize", "config"}
_CERTIFYING = _PLANNING | {"certify"}
_MEASURING = _CERTIFYING | {"bench"}
_SAMPLING = {"run", "train", "verify", "synthesize", "certify", "bench", "query"}
_SEEDED = _SAMPLING | {"config", "check", "scenarios train", "scenarios play"}
_LOADING = _SAMPLING | {"export", "report", "play", "scenarios export"}
_WRITING = {"run", "train", "synthesize", "certify", "map", "export", "play", "scenarios train", "scenarios export"}
_PRINTING = _SEEDED | {"show", "map", "export", "report", "play", "scenarios check"}

OPTIONS = [
    # Where to read and write.
    Option("policies", Path, "DIR", {"synthesize"}, "The run folder whose policies to use; by default the shipped."),
    Option("policies", Path, "DIR", {"run"}, "Train on from this run's policies, or from those named shipped."),
    Option("out", Path, "DIR", {"run", "train", "synthesize"}, "The run folder to write.", required=True),
    Option("resume", bool, "", {"run", "train"}, "Go on with the run in --out from its last checkpoint."),
    Option("config", Path, "FILE", _READING | {"check", "scenarios train"}, "A TOML config. Options override it."),
    Option("set", list[str], "KEY=VALUE", _READING | {"verify"}, "Any key of a config, as in world.slip=0.05."),
    Option("seed", int, "N", _SEEDED, "The seed of all randomness.", "seed"),
    # The world.
    Option("world", str, "NAME", _READING, "A type of world or file.py:factory; by default the map's.", "world.name"),
    Option("lives", int, "N", _BUILDING, "Lives in each room.", "world.lives"),
    Option("room_steps", int, "N", _BUILDING, "The step limit in a room.", "world.room_steps"),
    Option("start", tuple[int, int], "ROW,COL", _READING, "The start cell; 0,0 is the top left.", "world.start"),
    Option("goal", tuple[int, int], "ROW,COL", _READING, "The goal cell.", "world.goal"),
    Option("start_xy", tuple[float, float], "X,Y", _READING, "The start in metres, on a ROS map.", "world.start_xy"),
    Option("goal_xy", tuple[float, float], "X,Y", _READING, "The goal in metres, on a ROS map.", "world.goal_xy"),
    Option("adversaries", int, "N", _READING, "People to add to an imported map.", "world.adversaries"),
    Option("cell_size", float, "METRES", _READING, "The side of a cell, with --world floorplan.", "world.cell_size"),
    Option("robot_radius", float, "METRES", _READING, "The robot's radius, on a ROS map.", "world.robot_radius"),
    Option("scenarios", str, "FILE", _BUILDING, "Rules of conduct: a Python file or a shipped name.", "scenarios.file"),
    # Training, the goal and the certificate.
    Option("steps", int, "N", _TRAINING, "Simulator steps to train for.", "training.steps"),
    Option("seconds", float, "S", _TRAINING, "A cap on training time.", "training.seconds"),
    Option("device", str, "D", _TRAINING, "Where to train: cpu or cuda.", "training.device"),
    Option("spec", str, "FORMULA", _PLANNING, 'The goal in co-safe LTL; by default "F goal".', "goal.spec"),
    Option("deadline", int, "N", _PLANNING, "Steps allowed for the whole task.", "goal.deadline"),
    Option("episodes", int, "N", _MEASURING, "The certificate's episodes.", "certificate.episodes"),
    Option("confidence", float, "C", _MEASURING, "The bound's confidence; by default 0.99.", "certificate.confidence"),
    Option(
        "target", float, "P", _CERTIFYING, "Stop once this is certified, or else exit with 1.", "certificate.target"
    ),
    Option(
        "method", str, "NAME", _CERTIFYING, "How to certify, as in rollouts; by default auto.", "certificate.method"
    ),
    # Single commands.
    Option("all", bool, "", {"verify"}, "Show every leg, and not only the weakest."),
    Option("trips", Path, "FILE", {"certify"}, "A TOML list of trips to certify together."),
    Option("sweep", list[str], "KEY=V1,V2", {"certify"}, "A key of [world], and values to try."),
    Option("map", Path, "FILE", {"certify"}, "An edited ROS map, on which to certify the robot as it is deployed."),
    Option("out", Path, "DIR", {"certify"}, "The new run folder for --map."),
    Option("picture", Path, "FILE", {"map"}, "Also draw it as a PNG.", spelled=("--picture", "--out")),
    Option("save_cut", Path, "FILE", {"map"}, "Write the rooms and doors that were found, to edit and load."),
    Option("exits", list[str], "NAME", {"check"}, "A lone environment's exit; by default goal.", spelled=("--exit",)),
    Option("entrances", list[str], "NAME", {"check"}, "Its entrance; by default start.", spelled=("--entrance",)),
    Option("arguments", list[str], "KEY=VALUE", {"check"}, "An argument of its factory.", spelled=("--argument",)),
    Option("episodes", int, "N", {"check"}, "Episodes in each trial; by default 32.", limits=(2, 4096)),
    Option("steps", int, "N", {"check"}, "The most steps of each episode; by default 300.", limits=(1, None)),
    Option("format", str, "prism|drn|plan|onnx", {"export"}, "A model, the plan, or the controller.", required=True),
    Option("out", Path, "FILE", {"export"}, "The file to write.", required=True),
    Option("planned", bool, "", {"export"}, "The frozen plan's chain, and not the stitched MDP."),
    Option("stepwise", bool, "", {"export"}, "The plan's chain step by step, which query checks."),
    Option("actions", bool, "", {"export"}, "A policy's learned MDP, with its actions."),
    Option("entrance", str, "NAME", {"export", "query"}, "With --exit, one leg in place of the whole plan."),
    Option("exit", str, "NAME", {"export", "query"}, "That leg's target."),
    Option("policy", str, "NAME", {"export", "query"}, "The policy, where there are several."),
    Option("episodes", int, "N", {"query"}, "Episodes to measure; by default 2000.", limits=(0, 10**6)),
    Option("confidence", float, "C", {"query"}, "The interval's confidence; by default the run's."),
    Option("out", Path, "FILE", {"play"}, "By default DIR/episode.gif or DIR/failure.gif."),
    Option("failed", bool, "", {"play"}, "Show an episode that failed."),
    Option("room", str, "NAME", {"play"}, "Show an episode that failed in this room."),
    Option("seed", int, "N", {"play"}, "Simulate a new episode from this seed."),
    Option("policies", Path, "DIR", {"bench"}, "Use this run's policies, and train none."),
    Option("scenarios", str, "RULES", {"scenarios train"}, "A Python file of rules, or the name of shipped rules."),
    Option("mode", str, "MODE", {"scenarios train"}, "auto (default), fixed, shield or watch."),
    Option("rate", float, "P", {"scenarios train"}, "The share of steps that may violate a rule."),
    Option("steps", int, "N", {"scenarios train"}, "Steps of training."),
    Option("out", Path, "DIR", {"scenarios train"}, "Save the policy with its rules."),
    Option("map", str, "MAP", {"scenarios check"}, "Take the actions of this map's world."),
    Option("env", str, "ENV", {"scenarios check"}, "Take the actions of this environment."),
    Option("shield", bool, "", {"scenarios check"}, "Suppose that no blocked action is ever taken."),
    Option("out", Path, "FILE", {"scenarios export"}, "The ONNX file to write.", required=True),
    # How to work and print.
    Option("workers", int, "N", _SAMPLING, "Local processes; by default one per core."),
    Option("scheduler", str, "ADDRESS", _SAMPLING, "Work on this Dask cluster."),
    Option("code", list[Path], "FILE", _LOADING, "Your code that the run was made with."),
    Option("force", bool, "", _WRITING, "Replace what is there."),
    Option("json", bool, "", _PRINTING, "Print one JSON object and nothing else."),
]


def options_of(command: str) -> list[Option]:
    return [option for option in OPTIONS if command in option.commands]


def config_keys(command: str | None = None) -> dict[str, tuple[str, ...]]:
    """The path of the config key that each option sets, by keyword: for one command's options, or for all."""
    options = options_of(command) if command else OPTIONS
    return {option.name: tuple(option.key.split(".")) for option in options if option.key}
