"""Trying a world against its contract. A certificate counts episodes as independent, so that is tried hardest."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rooms.breach import Breach, raised, refusing_exit, require_portable
from rooms.errors import InputError
from rooms.hangs import watch_for_hangs
from rooms.protocol import Assembled, Enterable, PartChecking, Separable, World, slots_for
from rooms.seeds import Purpose, episode_seeds
from rooms.trials import USE_THE_SEED, Trial, check_description


@dataclass
class Check:
    """What a check found. Random play can show a breach, but cannot prove that there is none."""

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
        """Keep a breach or an exception from within as a finding, and go on."""
        watch_for_hangs()
        try:
            with refusing_exit("it"):
                yield
        except Breach as breach:
            self._add(breach, subject)
        except InputError:
            raise
        except Exception as error:
            self._add(raised(error, "it"), subject)

    def _add(self, breach: Breach, subject: str) -> None:
        self.breaches.append(breach.of(subject) if subject and not breach.problem.startswith(subject) else breach)


class Refusal(InputError):
    """A world failed the check made when it is loaded. The message is the first breach."""

    check: Check


def _fresh(trial: Trial, slots: np.ndarray, *, used: bool = False, looks: int = 1, waves: int = 1) -> list[bytes]:
    """Play in a new simulator, or in one that is `used` by other episodes first."""
    with closing(trial.world.simulator(len(trial.seeds))) as simulator:
        if used:
            replace(trial, seeds=trial.seeds ^ 2**40).play(simulator, slots)
        return trial.play(simulator, slots, looks, waves)


def _cause(trial: Trial, slots: np.ndarray, first: list[bytes]) -> Breach:
    """Why an episode did not repeat, found by changing one thing at a time."""
    if _fresh(trial, slots) != first:
        return Breach("the same seed and actions gave different episodes", USE_THE_SEED)
    if _fresh(trial, slots, looks=2) != first:
        return Breach("observing changed the episode", "Draw noise in reset and step, and only read it in observe")
    if _fresh(trial, slots, used=True) != first:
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


def _try_repeating(trial: Trial) -> None:
    slots = np.arange(len(trial.seeds))
    first = _fresh(trial, slots)
    if _fresh(trial, slots[::-1].copy(), used=True, looks=2, waves=4) != first:
        raise _cause(trial, slots, first)


def _check_abilities(world: World) -> None:
    independent = isinstance(world, Separable) and world.dependence() is None
    with closing(world.simulator(1)) as simulator:
        if (independent or world.sharing != "all") and not isinstance(simulator, Enterable):
            raise Breach(
                "the simulator has no reset_at, which independent rooms and separate policies need",
                'Add reset_at(slots, seeds, entrances), or tell the target in the observation with sharing = "all"',
            )


def _remarks(trial: Trial, subject: str) -> Iterator[str]:
    tally, slots, about = trial.tally, np.arange(len(trial.seeds)), f"{subject}: " if subject else ""
    if not tally["exits"] + tally["hits"] + tally["timeouts"]:
        yield f"{about}no crossing ended within {trial.steps:,} steps, and each must have a step limit"
    elif not tally["exits"]:
        yield f"{about}random play passed no exit, so learning may need a shaping reward"
    if not subject and _fresh(trial, slots) == _fresh(replace(trial, seeds=trial.seeds ^ 2**41), slots):
        yield "the seed made no difference; if nothing is random, a certificate is about one episode"


def check_world(world: World, *, episodes: int = 32, steps: int = 300, seed: int = 0, remarks: bool = True) -> Check:
    """Try single crossings in each part of the world, and then whole episodes."""
    check = Check()
    with check.recording():
        check_description(world)
        _check_abilities(world)
        require_portable(world, "it")
    if not check.ok:
        return check
    seeds = episode_seeds(seed, Purpose.SHOW, slots_for(world, episodes))
    parts = world.parts() if isinstance(world, Assembled) else {}
    for subject, entrances in [*parts.items(), ("", None)]:
        if entrances is None and not check.ok:
            break
        trial = Trial(
            world, seeds, None if entrances is None else np.resize(np.array(entrances, np.int32), len(seeds)), steps
        )
        with check.recording(subject):
            _try_repeating(trial)
            if subject and isinstance(world, PartChecking):
                world.check_part(subject)
            check.notes += _remarks(trial, subject) if remarks else []
        check.tally += trial.tally
    return check


def admit(world: World, source: Path | None = None) -> World:
    """The world, after a check short enough for every load, so that no certificate rests on untried code."""
    check = check_world(world, episodes=6, steps=25, remarks=False)
    if check.ok:
        return world
    refusal = Refusal(str(check.breaches[0]), source)
    refusal.check = check
    raise refusal from check.breaches[0].__cause__
