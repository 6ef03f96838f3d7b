"""The commands that make a stored certificate again from its run folder."""

from collections.abc import Mapping, Sequence
from typing import Any

from roomwise.config import leaves, option_words
from roomwise.options import config_keys
from roomwise.storage.layout import Provenance


def commands(
    recipe: Provenance, attempt: int, stored: Mapping[str, Any], folder: str, out: str, code: Sequence[str]
) -> list[list[str]]:
    """`stored` is the data of the folder's config file, and `attempt` the certificate's, on which its seeds depend."""
    trusted = [word for file in code for word in ("--code", file)]

    def begin(verb: Sequence[str], settings: Mapping[str, Any], first: int) -> list[str]:
        options = _differences(settings, stored) | {"certificate.first_attempt": None}
        if first != stored["certificate"]["first_attempt"]:
            options["certificate.first_attempt"] = first
        return ["roomwise", *verb, "--config", f"{folder}/config.toml", *option_words(options), *trusted, "--out", out]

    if recipe.trained_from is not None:
        return [begin(["run"], recipe.settings, recipe.trained_from)]
    synthesize = ["synthesize", "--policies", folder]
    if recipe.plan_seed in (None, recipe.settings.get("seed")):
        return [begin(synthesize, recipe.settings, attempt)]
    changed = _differences(recipe.settings, stored)
    options = {name: value for name, value in changed.items() if name in config_keys("certify")}
    options["seed"] = recipe.settings["seed"]
    return [
        begin(synthesize, {**recipe.settings, "seed": recipe.plan_seed}, max(attempt - 1, 1)),
        ["roomwise", "certify", out, *option_words(options), *trusted],
    ]


def on_edited_map(
    config: Mapping[str, Any], attempt: int, folder: str, out: str, code: Sequence[str]
) -> list[list[str]]:
    """For a folder that `certify --map` made, whose plan must not be made again. `config` is the certificate's."""
    settings = dict(leaves(config))
    options = option_words({name: settings.get(keys) for name, keys in config_keys("certify").items()})
    options += [word for file in code for word in ("--code", file)]
    first = ["roomwise", "certify", folder, "--map", config["world"].get("edited_map", ""), *options, "--out", out]
    return [first, *[["roomwise", "certify", out, *options]] * (attempt - 1)]


def _differences(settings: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options that turn the stored settings into these."""
    known, names = dict(leaves(stored)), {keys: name for name, keys in config_keys().items()}
    return {names.get(keys, ".".join(keys)): value for keys, value in leaves(settings) if known.get(keys) != value}
