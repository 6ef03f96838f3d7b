"""The environment checker. Above all, it tests that episodes are reproducible and independent."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rooms.errors import Breach, InputError, breach_from, refusing_exit, require_portable
from rooms.graph import OUTSIDE, RoomGraph
from rooms.plugins import watch_for_hangs
from rooms.protocol import (
    ALLOWED,
    NONE,
    Assembled,
    Enterable,
    Observation,
    PartChecking,
    Separable,
    Simulator,
    Step,
    World,
    box_of,
    slots_for,
    world_actions,
)
from rooms.seeds import Purpose, episode_seeds

USE_THE_SEED = (
    "Draw every random number from a generator that reset seeds: in Gymnasium, call super().reset(seed=seed) "
    "and use self.np_random"
)


def _require(holds: object, problem: str, mend: str) -> None:
    if not holds:
        raise Breach(problem, mend)


def check_description(world: World) -> None:
    """Raise a `Breach` unless the graph and spaces are sound."""
    for name in ("graph", "observation_space", "actions", "sharing", "fingerprint", "simulator"):
        _require(hasattr(world, name), f"the world has no `{name}`", "Add it, as the World protocol describes")
    graph, space = world.graph, world.observation_space
    _require(isinstance(graph, RoomGraph), "graph is not a RoomGraph", "Build it from Room and Exit")
    for exit in graph.exits:
        known = all(OUTSIDE <= room < len(graph.rooms) for room in (exit.room, exit.to))
        _require(known, f"the exit {exit.name!r} joins an unknown room", "Give rooms by their index, or OUTSIDE")
    name, count = Counter(exit.name for exit in graph.exits).most_common(1)[0] if graph.exits else ("", 0)
    _require(count <= 1, f"{count} exits are called {name!r}", "Give each its own name")
    total = sum(graph.exits[start].chance for start in graph.starts)
    _require(
        abs(total - 1) < 1e-9, f"the chances of the starts sum to {total:g}", "Add exits from OUTSIDE, summing to 1"
    )
    _require(isinstance(space, spaces.Dict) and len(space), "observation_space is no Dict of arrays", "Use spaces.Dict")
    for key, part in space.items():
        form = (part.dtype, len(part.shape)) if isinstance(part, spaces.Box) else None
        _require(
            isinstance(part, spaces.MultiBinary) or form in ((np.float32, 1), (np.uint8, 3)),
            f"observation_space[{key!r}] is {part}",
            "Use MultiBinary, a flat float32 Box, or a uint8 Box of height, width and depth",
        )
    _require(len(world.actions), "there are no actions", "List their names in `actions`")
    _require(world.sharing in ("all", "direction", "exit"), "sharing is unknown", 'Use "all", "direction" or "exit"')
    _require(isinstance(world.fingerprint(), str), "fingerprint() is not text", "Return a hash of the map and rules")


def _check_observation(world: World, observation: Observation, targets: np.ndarray) -> None:
    for key, part in world.observation_space.items():
        rows, shape = observation.get(key), (len(targets), *(part.shape or ()))
        kind = np.dtype(np.uint8 if isinstance(part, spaces.MultiBinary) else part.dtype)
        fits = isinstance(rows, np.ndarray) and rows.shape == shape and rows.dtype == kind
        _require(fits, f"observation[{key!r}] is not as declared", f"Return a {kind} array of the shape {shape}")
        _require(
            np.isfinite(observation[key][targets != NONE]).all(),
            f"observation[{key!r}] holds NaN or infinity",
            "Return finite numbers",
        )


def _check_step(graph: RoomGraph, step: Step, targets: np.ndarray) -> None:
    fits = isinstance(step, Step) and all(
        isinstance(part, np.ndarray) and part.shape == like.shape and part.dtype.kind == like.dtype.kind
        for part, like in zip(step, Step.quiet(len(targets)), strict=True)
    )
    _require(fits, "step did not return a Step with one entry per slot", "Fill in Step.quiet(size)")
    passed, lost = step.exit != NONE, step.hit | step.timeout
    _require(not (passed | lost | step.failed)[targets == NONE].any(), "an idle slot moved", "Skip targets of NONE")
    _require(not (passed & step.failed).any(), "a failed step passed an exit", "Leave its exit at NONE")
    _require(np.isfinite(step.reward).all(), "a reward is NaN or infinite", "Return finite numbers")
    for slot in np.flatnonzero(passed):
        exit, room = step.exit[slot], graph.exits[targets[slot]].room
        known = graph.exits[exit] if 0 <= exit < len(graph.exits) else None
        _require(
            # A place that no policy aims for may stand for arriving in its room by a way that the graph lacks.
            known and (known.room == room or (known.room == known.to and not known.targetable)),
            f"exit {exit} was passed in the room {graph.rooms[room].name!r}, which has no such exit",
            "Return the exit's index in graph.exits",
        )


def _global_generators() -> object:
    _, key, position, *_ = np.random.get_state()
    return random.getstate(), bytes(key), position  # type: ignore[arg-type]


@dataclass
class RandomRollouts:
    """Episodes under a random policy. Each has its own stream of actions and targets, whatever its slot."""

    world: World
    seeds: np.ndarray
    entrances: np.ndarray | None
    """Where each begins, to play one crossing; with None, whole episodes begin at a start."""
    steps: int
    tally: Counter[str] = field(default_factory=Counter)

    def _draw_target(self, entrance: int, generator: np.random.Generator) -> int:
        targets = self.world.graph.targets(entrance)
        return targets[generator.integers(len(targets))] if targets else NONE

    def _enter(self, simulator: Any, episodes: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self.entrances is not None:
            simulator.reset_at(slots, self.seeds[episodes], self.entrances[episodes])
            return self.entrances[episodes]
        starts = simulator.reset(slots, self.seeds[episodes])
        drawn = np.shape(starts) == slots.shape and np.isin(starts, self.world.graph.starts).all()
        _require(drawn, "reset did not return the starts", "Return, for each slot given, an index in graph.starts")
        return starts

    def play(self, simulator: Simulator, slots: np.ndarray, looks: int = 1, waves: int = 1) -> list[bytes]:
        """A hash of episode i, run in `slots[i]`, begun at step i % `waves` and observed `looks` times a step."""
        generators = {slot: np.random.default_rng(episode) for episode, slot in enumerate(slots.tolist())}
        hashes = {slot: hashlib.sha256() for slot in generators}
        targets, wave_of = np.full(len(self.seeds), NONE, np.int32), np.arange(len(slots)) % waves
        for tick in range(self.steps + waves - 1):
            if (episodes := np.flatnonzero(wave_of == tick)).size:
                entrances = self._enter(simulator, episodes, slots[episodes])
                for slot, entrance in zip(slots[episodes], entrances, strict=True):
                    targets[slot] = self._draw_target(entrance, generators[slot])
            targets[slots[wave_of == tick - self.steps]] = NONE
            if active := np.flatnonzero(targets != NONE).tolist():
                observation = [simulator.observe(targets.copy()) for _ in range(looks)][-1]
                _check_observation(self.world, observation, targets)
                step = self._step(simulator, self._actions(observation, active, generators), targets)
                recorded = [observation[key] for key in self.world.observation_space] + [*step[:-1]]  # no reward
                for slot in active:
                    hashes[slot].update(b"".join(part[slot].tobytes() for part in recorded))
                    if step.failed[slot] or (step.exit[slot] != NONE and self.entrances is not None):
                        targets[slot] = NONE
                    elif step.exit[slot] != NONE:
                        targets[slot] = self._draw_target(step.exit[slot], generators[slot])
            elif tick >= waves:
                break
        return [digest.digest() for digest in hashes.values()]

    def _actions(self, observation: Observation, active: list[int], generators: dict[int, Any]) -> np.ndarray:
        scores = np.zeros((len(self.seeds), len(self.world.actions)))
        scores[active] = [generators[slot].random(scores.shape[1]) for slot in active]
        if box := box_of(self.world):
            return (
                np.nan_to_num(box.low.ravel(), neginf=-1) * (1 - scores)
                + np.nan_to_num(box.high.ravel(), posinf=1) * scores
            )
        return world_actions(observation, (scores + observation.get(ALLOWED, 0)).argmax(1))

    def _step(self, simulator: Simulator, actions: np.ndarray, targets: np.ndarray) -> Step:
        before = _global_generators()
        step = simulator.step(actions, targets.copy())
        _require(_global_generators() == before, "a step drew from np.random or random, which all share", USE_THE_SEED)
        _check_step(self.world.graph, step, targets)
        counts = targets != NONE, step.exit != NONE, step.hit, step.timeout
        self.tally.update(dict(zip(("steps", "exits", "hits", "timeouts"), map(int, map(np.sum, counts)), strict=True)))
        return step


@dataclass
class Check:
    """The result of `check_world`. Random rollouts can show a breach, but cannot prove that there is none."""

    breaches: list[Breach] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)

    @property
    def ok(self) -> bool:
        return not self.breaches

    def to_dict(self) -> dict[str, Any]:
        breaches = [{"problem": breach.problem, "mend": breach.mend} for breach in self.breaches]
        counts = {name: self.tally[name] for name in ("steps", "exits", "hits", "timeouts")}
        return {"ok": self.ok, "breaches": breaches, "notes": self.notes, **counts}

    def __str__(self) -> str:
        lines = [f"breach: {breach.problem}.\n  mend: {breach.mend}." for breach in self.breaches]
        lines += [f"note: {note}." for note in self.notes]
        played = "{steps:,} random steps: {exits:,} exits, {hits:,} bad states, {timeouts:,} time-outs"
        verdict = "No breach found" if self.ok else f"{len(self.breaches)} to mend"
        return "\n".join([*lines, f"{verdict}, in {played.format(**self.to_dict())}."])

    @contextmanager
    def recording(self, subject: str = "") -> Iterator[None]:
        """Record a breach or an exception from within, attributed to `subject`, and continue."""
        watch_for_hangs()
        try:
            with refusing_exit("it"):
                yield
        except Breach as breach:
            self._add(breach, subject)
        except InputError:
            raise
        except Exception as error:
            self._add(breach_from(error, "it"), subject)

    def _add(self, breach: Breach, subject: str) -> None:
        self.breaches.append(breach.of(subject) if subject and not breach.problem.startswith(subject) else breach)


class CheckFailed(InputError):
    """A world failed the check made when it is loaded. The message is the first breach."""

    check: Check


def _hashes(
    runs: RandomRollouts, slots: np.ndarray, *, used: bool = False, looks: int = 1, waves: int = 1
) -> list[bytes]:
    """The episodes' hashes in a new simulator, or in one that is `used` by other episodes first."""
    with closing(runs.world.simulator(len(runs.seeds))) as simulator:
        if used:
            replace(runs, seeds=runs.seeds ^ 2**40).play(simulator, slots)
        return runs.play(simulator, slots, looks, waves)


def _diagnose(runs: RandomRollouts, slots: np.ndarray, first: list[bytes]) -> Breach:
    """Why an episode did not repeat, found by changing one thing at a time."""
    if _hashes(runs, slots) != first:
        return Breach("the same seed and actions gave different episodes", USE_THE_SEED)
    if _hashes(runs, slots, looks=2) != first:
        return Breach("observing changed the episode", "Draw noise in reset and step, and only read it in observe")
    if _hashes(runs, slots, used=True) != first:
        return Breach(
            "an episode depends on the episodes before it",
            "Make reset start afresh from its seed: reseed the generator, and clear counters, running means and "
            "whatever else survives. State for the next room belongs in info['carry']",
        )
    return Breach(
        "an episode depends on its slot or on the episodes beside it",
        "Give each its own generator and state. A vector environment must reset only the lanes in "
        "options['reset_mask'], each from its own seed; if it cannot, make it with num_envs = 1",
    )


def _check_reproducible(runs: RandomRollouts) -> None:
    slots = np.arange(len(runs.seeds))
    first = _hashes(runs, slots)
    if _hashes(runs, slots[::-1].copy(), used=True, looks=2, waves=4) != first:
        raise _diagnose(runs, slots, first)


def _check_protocols(world: World) -> None:
    independent = isinstance(world, Separable) and world.dependence() is None
    with closing(world.simulator(1)) as simulator:
        if (independent or world.sharing != "all") and not isinstance(simulator, Enterable):
            raise Breach(
                "the simulator has no reset_at, which independent rooms and separate policies need",
                'Add reset_at(slots, seeds, entrances), or tell the target in the observation with sharing = "all"',
            )


def _notes(runs: RandomRollouts, subject: str) -> Iterator[str]:
    tally, slots, about = runs.tally, np.arange(len(runs.seeds)), f"{subject}: " if subject else ""
    if not tally["exits"] + tally["hits"] + tally["timeouts"]:
        yield f"{about}no crossing ended within {runs.steps:,} steps, and each must have a step limit"
    elif not tally["exits"]:
        yield f"{about}random play passed no exit, so learning may need a shaping reward"
    if not subject and _hashes(runs, slots) == _hashes(replace(runs, seeds=runs.seeds ^ 2**41), slots):
        yield "the seed made no difference; if nothing is random, a certificate is about one episode"


def check_world(world: World, *, episodes: int = 32, steps: int = 300, seed: int = 0, remarks: bool = True) -> Check:
    """Test single crossings in each part of the world, and then whole episodes, under a random policy.

    Each test runs `episodes` episodes of at most `steps` steps. With `remarks`, the result also notes what is legal but
    suspect.
    """
    check = Check()
    with check.recording():
        check_description(world)
        _check_protocols(world)
        require_portable(world, "it")
    if not check.ok:
        return check
    seeds = episode_seeds(seed, Purpose.SHOW, slots_for(world, episodes))
    parts = world.parts() if isinstance(world, Assembled) else {}
    for subject, entrances in [*parts.items(), ("", None)]:
        if entrances is None and not check.ok:
            break
        repeated = None if entrances is None else np.resize(np.array(entrances, np.int32), len(seeds))
        runs = RandomRollouts(world, seeds, repeated, steps)
        with check.recording(subject):
            _check_reproducible(runs)
            if subject and isinstance(world, PartChecking):
                world.check_part(subject)
            check.notes += _notes(runs, subject) if remarks else []
        check.tally += runs.tally
    return check


def require_sound(world: World, source: Path | None = None) -> World:
    """The world after a short check, or else `CheckFailed` naming the file `source`. It runs at every load."""
    check = check_world(world, episodes=6, steps=25, remarks=False)
    if check.ok:
        return world
    refusal = CheckFailed(str(check.breaches[0]), source)
    refusal.check = check
    raise refusal from check.breaches[0].__cause__
