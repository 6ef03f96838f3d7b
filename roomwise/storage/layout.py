"""The names of a run folder's files, and its manifest."""

from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

import roomwise

FORMAT = 1
MANIFEST = "run.json"
LOCK = ".lock"
CONFIG = "config.toml"
CHECKPOINT = "checkpoint.safetensors"
POLICIES = "policies.safetensors"
CURVES = "curves.json"
VERIFICATION = "verification.json"
SURVEY = "survey.safetensors"
PLAN = "plan.json"
PREDICTION = "prediction.json"
ATTEMPTS = "attempts.json"
RESULT = "result.json"
KINDS = "kinds.json"
TRIPS = "trips.json"
FOOTAGE = "footage.json"
REPORT = "report.html"

ABOUT_POLICIES = (RESULT, TRIPS, REPORT, FOOTAGE, PREDICTION, PLAN, SURVEY, VERIFICATION)
RESERVED = (*ABOUT_POLICIES, POLICIES, CHECKPOINT, CURVES, ATTEMPTS, KINDS)
"""The files that a run may write after it has begun."""

UNFINISHED = ".roomwise-unfinished"
"""The subfolder in which a run is made while the one that it will replace stays whole."""
FINISHED = ".roomwise-finished"
"""The same, renamed once it is complete. From then on, whoever opens the folder finishes moving it in."""

Name = Annotated[str, StringConstraints(pattern=r"^(inputs/(\d+/)?)?[^/\\]*[^/\\.][^/\\]*$")]
"""A file of the folder. A manifest cannot point outside it."""


class Provenance(BaseModel):
    """How the stored certificate was made."""

    settings: dict[str, Any] = {}
    """Its settings other than the rules. Options of `certify` make them differ from the config file's."""
    plan_seed: int | None = None
    trained_from: int | None = None
    """The first attempt of the one unbroken `run` that made it, if there was one."""


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = roomwise.__version__
    command: list[str] = []
    """The command that began the run, as it was given."""
    inputs: dict[str, Name] = {}
    """The copy of the map, and of each side file by the name that it was asked for."""
    code: dict[str, str] = {}
    """The hash of each file of the user's code."""
    checksums: dict[Name, list[str]] = {}
    """Each written file's hash. The one before it stays, since a kill may fall between the manifest and the file."""
    about: dict[Name, dict[str, dict[str, str | None]]] = {}
    """For each file of figures, and each of those hashes, what the figures are about."""
    editable: list[Name] = []
    """The files that were written for the user to edit, and so have no hash."""
    originals: dict[Name, str] = {}
    """The hash of each input as it was copied, to detect edits. It is "" for one that was edited before this run."""
    spared: list[Name] = []
    """Files of the replaced run that the command read, which therefore stay."""
    code_paths: list[str] = []
    """Where the user's code was. It serves hints alone, and is never loaded from there."""
    built_on: str | None = None
    """The shipped type of world that the user's own is built on."""
    recipe: Provenance | None = None

    @property
    def names(self) -> set[str]:
        """The files that the run wrote."""
        config = [CONFIG] if self.command else []  # release 0.1.0 did not list it
        return {MANIFEST, *config, *self.checksums, *self.editable, *self.inputs.values()}
