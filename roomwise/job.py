"""A job: the checked config and the world that it describes."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latent.settings import LearningSettings
from rooms.config import Settings
from rooms.errors import InputError, suggestion
from rooms.plugins import is_reference
from rooms.protocol import Driven, Extended, Physical, Timed, World, box_of
from rooms.registry import Source, WorldType, checked_world
from roomwise.config import Config, Layer, resolve, world_settings
from synthesis.certificates.budget import ErrorBudget
from synthesis.certificates.registry import choose_method
from synthesis.settings import GoalSettings

if TYPE_CHECKING:
    from latent.external.policies import ExternalPolicy
    from latent.policies import Policies, Trained
    from synthesis.certificates.protocol import CertificateMethod
    from synthesis.logic.goals import Goal

OBJECT = "object"
"""The name of a world that was given as a Python object. A run folder cannot build it again."""

_BUILT_IN = {"rainbow": "rainbow", "latent": "wae"}
FORM = {
    "rainbow": (
        "name",
        "width",
        "layers",
        "bitmap",
        "normalise",
        "dueling",
        "distributional",
        "atoms",
        "values",
        "noisy",
    ),
    "latent": ("name", "bits", "policy", "width"),
}
"""The settings that fix what a policy's weights mean."""


@dataclass(frozen=True)
class Job:
    """The input of every stage of the pipeline: the checked settings and the world that they describe."""

    config: Config
    source: Source
    type: WorldType
    built: World
    """What `type` built, for its hooks and for reading a map without compiling scenarios. Stages use `world`."""
    inherited: dict[str, Any] = field(default_factory=dict)
    """The settings that were taken from the run of `--policies` and are not defaults, by dotted key."""
    config_file: Path | None = None

    @property
    def inputs(self) -> list[Path]:
        """The user's files that it has read."""
        files = self.config_file, self.source.map, *self.source.files.values(), *self.source.code.paths
        return [file for file in files if file is not None]

    @cached_property
    def world(self) -> World:
        world = self.built
        if self.type.for_goal and self.config.goal.spec != GoalSettings().spec:
            from synthesis.logic.formulas import parse
            from synthesis.logic.goals import ACCEPTED

            goal, named = self.goal, parse(self.config.goal.spec, world.graph.labels)[1]
            world = self.type.for_goal(world, goal.table[:, goal.letter], goal.initial, ACCEPTED, "goal" in named)
        if self.config.scenarios.file is None:
            return world
        from roomwise.scenarios.runtime.world import with_scenarios

        return with_scenarios(world, self.config.scenarios, self.source)

    @cached_property
    def goal(self) -> "Goal":
        from synthesis.logic.goals import compile_goal

        world, deadline = self.built, self.config.goal.deadline
        if deadline and isinstance(world, Physical):
            raise InputError("--deadline counts steps, and this world is in seconds: use --set world.deadline.limit=S")
        deadline = deadline or (world.deadline if isinstance(world, Timed) else None)
        try:
            return compile_goal(self.config.goal.spec, world.graph, deadline)
        except InputError as error:
            raise InputError(str(error), self.source.map) from None

    @cached_property
    def external_policies(self) -> "list[ExternalPolicy]":
        """The user's own policies, each tried for a few steps."""
        from latent.external.fitting import open_policies

        return open_policies(self.config.policies, self.source, self.world)

    @cached_property
    def method(self) -> "CertificateMethod":
        return choose_method(self.config.certificate.method, self.world)

    def with_config(self, config: Config) -> "Job":
        """The same world and code, with other budgets."""
        job = copy.copy(self)
        object.__setattr__(job, "config", config)
        return job

    def budget(self, attempt: int, cases: int = 1) -> ErrorBudget:
        return ErrorBudget(self.config.certificate.confidence, attempt, cases)

    def learning_settings(self, steps: int) -> LearningSettings:
        """The tables of training, with a budget of `steps` steps."""
        tables = {name: getattr(self.config, name) for name in LearningSettings.model_fields}
        return LearningSettings(**tables | {"training": self.config.training.model_copy(update={"steps": steps})})

    def training_done(self, trained: "Trained", steps: int) -> bool:
        """Whether training has used that many steps, or all its time."""
        from latent.external.fitting import finished

        return isinstance(self.world, Driven) or finished(
            self.external_policies, self.world, self.learning_settings(steps), trained
        )

    def notes(self) -> list[str]:
        """What the user should know of how the map was read, and of its step limits."""
        from synthesis.logic.goals import step_limit_warnings

        # A command that needs the goal has compiled it by now; `train` may have none.
        limits = step_limit_warnings(self.world, vars(self).get("goal"))
        return [*self.type.describe(self.built).get("notes", ()), *limits]

    def check(self, goal: bool = True) -> "Job":
        """Load all the user's code, and refuse a goal or deadline that cannot be met, and an unsound method."""
        from roomwise.deadlines import check_deadline

        factories(self.config, self.source)
        if goal:
            check_deadline(self.world, self.goal)
        self.method.episodes(self.world, self.config.certificate, self.budget(1))
        return self

    def check_training(self) -> None:
        """Refuse training settings and users' policies that cannot work in this world."""
        from latent.external.fitting import check_learner
        from latent.training.schedule import check

        check(self.world, self.config)
        check_learner(self.external_policies, self.world, self.config)

    def check_policies(self, policies: "Policies") -> None:
        """Refuse learned policies that were made for other observations or actions."""
        space, count = self.world.observation_space, len(self.world.actions)
        earlier = self.world.earlier_shapes() if isinstance(self.world, Extended) else {}
        for name, policy in policies.members.items():
            if (task := getattr(policy, "task", None)) is None:
                continue
            needed = {key: part.shape for key, part in task.space.items()}
            offered = {key: part.shape for key, part in space.items()}
            actions = policy.control.size if hasattr(policy, "control") else task.actions
            if actions != count or not needed.items() <= offered.items() | earlier.items():
                made = f"the policy {name!r} was made for observations {needed} and {actions} actions"
                hint = ". Policies for the grid need --world floorplan" * isinstance(self.world, Physical)
                raise InputError(f"{made}, but this world has {offered} and {count}{hint}", self.source.map)

    def check_trainable(self, policies: "Policies") -> None:
        """Refuse policies that this job's learner cannot train on from."""
        from latent.learned import LatentPolicy

        if self.config.policies or box_of(self.world) or isinstance(self.world, Driven):
            raise InputError("--policies serves `run` only where our learner of discrete actions makes all policies")
        for name, policy in policies.members.items():
            if type(policy) is not LatentPolicy or policy.task.space.keys() != self.world.observation_space.keys():
                cause = f"the policy {name!r} reads other inputs than this world has, as with other rules of conduct"
                raise InputError(
                    f"{cause}. Leave --policies out to train from nothing, or set scenarios.observe = false"
                )
            for table, keys in FORM.items():
                made, asked = getattr(policy.task.settings, table), getattr(self.config, table)
                if key := next((key for key in keys if getattr(made, key) != getattr(asked, key)), None):
                    raise InputError(f"the policy {name!r} was made with {table}.{key} = {getattr(made, key)!r}")


def factories(config: Config, source: Source) -> dict[str, Any]:
    """The user's learner and latent model, or None for ours, as keywords for training and storage."""
    found = {}
    for keyword, (table, ours) in zip(("learner", "model"), _BUILT_IN.items(), strict=True):
        name = getattr(config, table).name
        if name != ours and not is_reference(name):
            raise InputError(f"{table}.name should be {ours!r} or file.py:factory{suggestion(name, [ours])}")
        found[keyword] = None if name == ours else source.code.load(name, source.base)
    return found


def build(layers: Sequence[Layer], source: Source, kind: WorldType) -> Job:
    """Check the settings and build the world. The job's config has every default filled in."""
    defaults = Layer(kind.defaults)
    settings = world_settings(resolve([defaults, *layers], kind.settings), kind.settings, [defaults, *layers])
    built = kind.build(source, settings)
    config = resolve([defaults, Layer(kind.defaults_for(built)), *layers], kind.settings)
    table = {"name": config.world["name"], **settings.model_dump(mode="json", exclude_none=True)}
    return Job(config.model_copy(update={"world": table}), source, kind, built)


def object_type(world: World) -> WorldType:
    """The type of one world. A stored config keeps its hash, so that no other can stand in for it."""
    own = checked_world(world).fingerprint()

    class Identity(Settings):
        fingerprint: str = own

    def same(source: Source, settings: Identity) -> World:
        if settings.fingerprint != own:
            raise InputError("this is not the world that the run was made with: its fingerprint differs")
        return world

    return WorldType(same, Identity, local=frozenset({"fingerprint"}))
