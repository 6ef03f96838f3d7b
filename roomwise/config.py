"""A run's settings: defaults, then a config file, then options, with each error traced to its place."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tomli_w
from pydantic import Field, ValidationError

from latent.external.policies import ExternalPolicySettings
from latent.settings import LearningSettings
from rooms.config import Keys, Settings, dotted, explain_error, holds, known_keys, read_toml
from rooms.errors import InputError, suggestion
from roomwise.options import config_keys, flag
from roomwise.scenarios.settings import ScenarioSettings
from synthesis.certificates.registry import MethodName
from synthesis.settings import CertificateSettings, SynthesisSettings

MAX_BYTES = 2**20

S = TypeVar("S", bound=Settings)


class CertificateChoice(CertificateSettings):
    method: MethodName = "auto"
    """The method's name. "auto" is "compositional" where the world declares its rooms independent, else "rollouts"."""
    first_attempt: int = Field(1, ge=1, le=10**6)
    """The number of a new run folder's first attempt. A later one has other seeds and a smaller error budget."""


class RefineSettings(Settings):
    rounds: int = Field(6, ge=0, le=1000)
    """The most times to train on while the target is not certified."""
    share: float = Field(0.5, gt=0, le=100)
    """The steps that each round adds, as a share of `training.steps`."""
    detours: int = Field(6, ge=0, le=100)
    """The most other plans to try in a round, each without one more leg that led pilot episodes to rare failures."""


class Config(LearningSettings, SynthesisSettings):
    seed: int = Field(0, ge=0, lt=2**63)
    """The seed of all randomness."""
    map: str | None = None
    """A map file, or the name of a shipped map. The command's MAP overrides it."""
    world: dict[str, Any] = {}
    """`name`, and that type of world's own settings. They are checked when the world is built."""
    certificate: CertificateChoice = CertificateChoice()
    refine: RefineSettings = RefineSettings()
    scenarios: ScenarioSettings = ScenarioSettings()
    policies: dict[str, ExternalPolicySettings] = {}
    """Room policies of your own, by name. They are not trained; a latent model is fitted to each."""

    def data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def toml(self) -> str:
        data = self.data()
        return tomli_w.dumps({"world": data.pop("world"), **data})


@dataclass(frozen=True)
class Layer:
    """Settings from one source, and a function that makes the error for a bad key, naming that source."""

    data: Mapping[str, Any]
    blame: Callable[[Keys, str], InputError] = lambda keys, cause: InputError(cause)


def file_layer(path: str | Path) -> Layer:
    document = read_toml(path, MAX_BYTES)
    return Layer(document.data, lambda keys, cause: InputError(cause, path, document.line(keys)))


def nest(keys: Sequence[str], value: Any) -> dict[str, Any]:
    return {keys[0]: nest(keys[1:], value) if keys[1:] else value}


def leaves(data: Mapping[str, Any], prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is not a table, with its keys."""
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*prefix, key))
        else:
            yield (*prefix, key), value


def merge(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as one, the later winning."""
    merged: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both else value
    return merged


def option_layers(options: Mapping[str, Any]) -> list[Layer]:
    """A layer for each keyword: an option, a table as a dict, or a dotted key. None means that it was not given."""
    layers, known = [], config_keys()
    for name, value in options.items():
        if value is None:
            continue
        value = str(value) if isinstance(value, Path) else value
        if isinstance(value, Mapping) or "." in name:
            layers.append(Layer(nest(name.split("."), value)))
        elif name in known:
            layers.append(_option_layer(name, known[name], value))
        else:
            raise InputError(f"unknown option {name!r}{suggestion(name, list(known))}")
    return layers


def check_options(command: str, options: Mapping[str, Any]) -> None:
    """Refuse any keyword that is not one of the settings which `command` may change."""
    known = list(config_keys(command))
    for name in options:
        if name not in known:
            raise InputError(f"{command} has no option {name!r}{suggestion(name, known)}")


def option_words(options: Mapping[str, Any]) -> list[str]:
    """The command line's words for these keywords."""
    words = []
    for name, value in options.items():
        if value is None:
            continue
        if isinstance(value, Mapping) or "." in name:
            for keys, leaf in leaves({name: value}):
                text = leaf if isinstance(leaf, str) else json.dumps(leaf, default=lambda value: "object")
                words += ["--set", f"{'.'.join(keys)}={text}"]
        else:
            words += [flag(name), ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)]
    return words


def _option_layer(name: str, path: tuple[str, ...], value: Any) -> Layer:
    def blame(keys: Keys, cause: str) -> InputError:
        if cause.startswith("unknown key"):
            return InputError(f"{flag(name)} does not apply to this type of world")
        return InputError(cause.replace(dotted(path), flag(name), 1))

    return Layer(nest(path, value), blame)


def blame(layers: Sequence[Layer], keys: Keys, cause: str) -> InputError:
    """The error for a bad setting, placed in the last layer that gave it."""
    for length in range(len(keys), 0, -1):
        for layer in reversed(layers):
            if holds(layer.data, keys[:length]):
                return layer.blame(keys, cause)
    return InputError(cause)


def resolve(layers: Sequence[Layer], world: type[Settings] = Settings) -> Config:
    """The config that the layers give. `world` only serves to say where a misplaced key belongs."""
    return _validate(Config, merge(*(layer.data for layer in layers)), layers, world)


def world_settings(config: Config, model: type[S], layers: Sequence[Layer]) -> S:
    table = {key: value for key, value in config.world.items() if key != "name"}
    return _validate(model, table, layers, model, ("world",))


def _validate(model: type[S], data: Any, layers: Sequence[Layer], world: type[Settings], prefix: Keys = ()) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        homes = {key: f"under [{table}]" for table in known_keys(Config) for key in known_keys(Config, (table,))}
        homes |= dict.fromkeys(world.model_fields, "under [world]")
        homes |= dict.fromkeys(("seed", "map"), "at the top, before any table")
        raise blame(layers, *explain_error(error, model, prefix, homes)) from None
