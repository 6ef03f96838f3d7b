"""Training an agent under rules, and evaluating a policy in held-out episodes."""

import importlib.util
import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from latent.threads import one_thread
from rooms.config import explain_error
from rooms.errors import InputError
from rooms.plugins import Code
from rooms.seeds import Purpose, episode_seeds
from rooms.tasks import PPO_DEFAULTS
from roomwise import config as configs
from roomwise.formatting import table
from roomwise.progress import Bars
from roomwise.scenarios.language.program import Program, read_program
from roomwise.scenarios.runtime.referee import rules_for
from roomwise.scenarios.runtime.wrappers import VectorScenarioWrapper
from roomwise.scenarios.settings import TaskConfig
from roomwise.scenarios.training.agent import Agent
from roomwise.scenarios.training.environments import find_id, make_batch
from roomwise.storage.folder import Folder, check_vacant, read_bytes
from roomwise.storage.layout import Manifest

HELD_OUT = int(episode_seeds(0, Purpose.VERIFY, 1)[0])
"""Episode i of every evaluation has this seed plus i, so that all runs compare on the same episodes."""

MAX_STEPS = 20_000
"""An environment with no time limit has its episodes cut here."""
RESULT = "result.json"

GAIN_TIMES_STEPS, MAX_GAIN = 200.0, 2e-3
"""The default gain is GAIN_TIMES_STEPS / steps. Above MAX_GAIN the penalty changes too fast for PPO."""


@dataclass(frozen=True)
class PolicyEvaluation:
    episodes: int
    steps: int
    mean_return: float
    """Of the environment's own rewards, without penalties."""
    standard_error: float
    violation_rate: float
    """The share of steps that broke some rule."""
    violations: dict[str, int]
    """The steps that broke each rule."""
    shield_rate: float
    """The share of steps in which the shield replaced the action."""


def evaluate(
    env: VectorScenarioWrapper,
    policy: Callable[[Any], np.ndarray],
    seed: int = HELD_OUT,
    watch: Callable[[dict], None] | None = None,
) -> PolicyEvaluation:
    """Run `policy`, from a batch of observations to actions, for one episode in each sub-environment of `env`.

    Short episodes thus weigh no more than long ones. Episode i has `seed + i`. `watch` gets each step's infos.
    """
    names = env.referee.rules.names
    observations, _ = env.reset(seed=seed)
    running, returns = np.ones(env.num_envs, np.bool_), np.zeros(env.num_envs)
    broken, steps, violations, shielded = np.zeros(len(names), np.int64), 0, 0, 0
    for _ in range(MAX_STEPS):
        observations, _, terminated, truncated, infos = env.step(policy(observations))
        if watch:
            watch(infos)
        returns += infos["raw_reward"] * running
        broken += infos["broken"][running].sum(0)
        steps += int(running.sum())
        violations += int(infos["violation"][running].sum())
        shielded += int(infos["shielded"][running].sum())
        running &= ~(terminated | truncated)
        if not running.any():
            break
    error = float(returns.std(ddof=1) / np.sqrt(len(returns))) if len(returns) > 1 else 0.0
    by_rule, mean = dict(zip(names, broken.tolist(), strict=True)), float(returns.mean())
    return PolicyEvaluation(len(returns), steps, mean, error, violations / steps, by_rule, shielded / steps)


@dataclass(frozen=True)
class CurvePoint:
    steps: int
    mean_return: float
    violation_rate: float
    penalty: float


@dataclass(frozen=True)
class TrainingOutcome:
    agent: Agent
    figures: PolicyEvaluation
    curve: list[CurvePoint]
    seconds: float

    @property
    def met(self) -> bool:
        """Whether the held-out episodes kept to the stated violation rate."""
        return self.figures.violation_rate <= self.agent.config.scenarios.rate

    def to_dict(self) -> dict[str, Any]:
        config = self.agent.config
        return {
            "env": config.env,
            "mode": config.scenarios.mode,
            **asdict(self.figures),
            "rate": config.scenarios.rate,
            "met": self.met,
            "training": {"steps": self.curve[-1].steps, "seconds": self.seconds, "penalty": self.curve[-1].penalty},
            "curve": [asdict(point) for point in self.curve],
        }

    def __str__(self) -> str:
        figures, counts, config, last = self.figures, self.figures.violations, self.agent.config, self.curve[-1]
        rows = [{"rule": rule, "violations": n, "share of steps": n / figures.steps} for rule, n in counts.items()]
        how = {"shield": f"the shield replaced {figures.shield_rate:.3%} of actions", "watch": "no penalty"}
        return (
            f"{config.env}: {last.steps:,} steps in {self.seconds:.0f} s, "
            f"{how.get(config.scenarios.mode, f'final penalty {last.penalty:.3g}')}\n"
            f"Return {figures.mean_return:.1f} ± {figures.standard_error:.1f} over {figures.episodes:,} new episodes\n"
            f"Violations on {figures.violation_rate:.3%} of steps: the limit of {config.scenarios.rate:.3%} "
            f"was {'met' if self.met else 'NOT met'}\n\n{table(rows)}"
        )


def train(
    env: str | None = None,
    scenarios: str | Path | Program | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    seed: int | None = None,
    steps: int | None = None,
    ppo: dict[str, Any] | None = None,
    arguments: dict[str, Any] | None = None,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> TrainingOutcome:
    """Train with PPO in the Gymnasium `env` under `scenarios`, a file, shipped name or `Program`, and save to `out`.

    `settings` are those of `ScenarioSettings`, `ppo` those of `PpoSettings`, and `arguments` go to the environment.
    All override the `config` file. `steps` counts environment steps. `force` replaces an earlier `out`.
    """
    if importlib.util.find_spec("stable_baselines3") is None:
        raise InputError("this needs Stable-Baselines3: in the checkout, run pip install '.[sb3]'")
    file = None if scenarios is None or isinstance(scenarios, Program) else str(scenarios)
    if out is not None:
        if isinstance(scenarios, Program):
            raise InputError("to be saved, the rules must be in a file")
        check_vacant(Path(out), force, resumable=False)
    given = {"env": env, "seed": seed, "arguments": arguments, "scenarios": {"file": file, **settings}}
    task = _configure(config, configs.merge(given, {"ppo": {"steps": steps}}, {"ppo": ppo or {}}))
    if scenarios is None and task.scenarios.file is None:
        raise InputError("name the rules with --scenarios FILE")
    code, base = Code(), Path(config).parent if config and file is None else Path()
    program = scenarios if isinstance(scenarios, Program) else read_program(str(task.scenarios.file), code, base)
    source = {"rules.py": read_bytes(program.file)} if program.file else {}
    with closing(make_batch(task.env, 1, task.arguments)) as probe:
        observations, actions = probe.single_observation_space, probe.single_action_space
    agent = Agent(task, rules_for(program, actions), observations, actions)
    read = [Path(file) for file in (config, program.file) if file]
    if out is not None:
        Folder(out).check_new(force, source, [*agent.files(), RESULT], read)
    outcome = _learn(agent, progress)
    if out is not None:
        folder = Folder(out)
        made = agent.files() | {RESULT: json.dumps(outcome.to_dict(), indent=2).encode()}
        with folder.create(Manifest(code=code.hashes), source, force, made, read):
            for name, data in made.items():
                folder.write(name, data)
    return outcome


def _configure(file: str | Path | None, given: dict[str, Any]) -> TaskConfig:
    options = [configs.Layer(configs.nest(keys, value)) for keys, value in configs.leaves(given) if value is not None]
    layers = [*([configs.file_layer(file)] if file else []), *options]
    data = configs.merge(*(layer.data for layer in layers))
    if not isinstance(data.get("env"), str):
        raise configs.blame(layers, ("env",), "name a Gymnasium environment, such as aurora or CartPole-v1")
    data["env"] = find_id(data["env"])
    try:
        task = TaskConfig.model_validate(configs.merge({"ppo": PPO_DEFAULTS.get(data["env"], {})}, data))
    except ValidationError as error:
        raise configs.blame(layers, *explain_error(error, TaskConfig)) from None
    gain = task.scenarios.gain or min(GAIN_TIMES_STEPS / task.ppo.steps, MAX_GAIN)
    return task.model_copy(update={"scenarios": task.scenarios.model_copy(update={"gain": gain})})


def _learn(agent: Agent, progress: bool) -> TrainingOutcome:
    from roomwise.scenarios.training.ppo import fit

    settings, start = agent.config.ppo, time.perf_counter()
    curve: list[CurvePoint] = []
    figures: list[PolicyEvaluation] = []

    def watch(steps: int) -> None:
        # The points lie closer together early on, where most is learned.
        if steps >= settings.steps * ((len(curve) + 1) / settings.curve_points) ** 2 or steps >= settings.steps:
            figures.append(evaluate(held_out, agent.decide))
            curve.append(CurvePoint(steps, figures[-1].mean_return, figures[-1].violation_rate, env.penalty.value))
        note = f"return {curve[-1].mean_return:.1f}, violations {curve[-1].violation_rate:.2%}" if curve else ""
        bars.update("train", steps, settings.steps, note)

    with (
        closing(agent.environments(settings.environments)) as env,
        closing(agent.environments(settings.episodes)) as held_out,
        Bars(progress) as bars,
        one_thread(),
    ):
        fit(env, agent.actor, settings, int(episode_seeds(agent.config.seed, Purpose.TRAIN, 1)[0]), watch)
    return TrainingOutcome(agent, figures[-1], curve, time.perf_counter() - start)
