"""Writing an output file without harm to a command's inputs, a run folder or an ONNX export."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rooms.errors import InputError
from roomwise.storage.folder import Folder, read_bytes, write_atomically
from roomwise.storage.layout import LOCK, RESERVED

PACKAGE = "roomwise_pilot"
"""The Python package that is written beside an ONNX export."""
_RUN_DEPTH = 3
"""A run's deepest files are at inputs/N/NAME."""


def write_output(
    path: Path,
    data: bytes,
    *,
    force: bool,
    inputs: Iterable[str | Path] = (),
    beside: Mapping[Path, bytes] | None = None,
    outdated: Collection[Path] = (),
) -> None:
    """Write `data` to `path`, and the side files `beside` it. Nothing is written unless all of them may be.

    `force` lets it replace `path`, and those side files that are `outdated`: an earlier export's, and unchanged since.
    `inputs` are the files that the command read.
    """
    inputs = list(inputs)
    check_output(path, force=force, inputs=inputs)
    changed = {side: new for side, new in (beside or {}).items() if not (side.is_file() and read_bytes(side) == new)}
    for side in changed:
        _refuse_protected(side, inputs)
        if os.path.lexists(side) and not (force and side in outdated):
            remedy = "give --force to replace it" if side in outdated else "move it, or write to another folder"
            raise InputError(f"{path.name} needs this name for a file that goes with it; {remedy}", side)
    for target, content in (changed | {path: data}).items():
        write_atomically(target, content)


def check_output(path: Path, *, force: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Raise unless `write_output` may write to `path`, so that a command can refuse before it works."""
    _refuse_protected(path, inputs)
    place = path.resolve()
    in_package = [folder.parent for folder in place.parents[:2] if folder.name == PACKAGE]
    for model in (in_package or [place.parent])[0].glob("*.onnx"):
        if (in_package or place in (model.with_suffix(".json"), model.with_suffix(".npz"))) and export_hashes(model):
            raise InputError(f"this file is part of the export {model}; choose another name", path)
    if os.path.lexists(path) and not force:
        raise InputError("it exists already; give --force to replace it", path)


def _refuse_protected(path: Path, inputs: Iterable[str | Path]) -> None:
    if path.exists() and not path.is_file():
        raise InputError("the output needs the name of a file, and this is a folder or a device", path)
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise InputError("the command reads this file, so it will not replace it; choose another name", path)
    # A link may stand in a run, or point into one.
    for place in {path.parent.resolve() / path.name, path.resolve()}:
        for folder in place.parents[:_RUN_DEPTH]:
            if place.relative_to(folder).as_posix().lower() in _files_of_run(folder):
                raise InputError(f"this name is reserved as part of the run in {folder}; choose another name", path)


def _files_of_run(folder: Path) -> set[str]:
    """The names that a run in `folder`, if any, uses or reserves; in lower case, as some file systems ignore case."""
    try:
        manifest = Folder(folder).manifest
    except InputError:
        return set()
    return {name.lower() for name in (LOCK, *RESERVED, *manifest.names)}


def export_hashes(model: Path) -> dict[str, str]:
    """The hashes that the export of the ONNX file `model` recorded of its files; empty if it is no export."""
    try:
        about = json.loads(model.with_suffix(".json").read_bytes())
        return dict(about["hashes"]) if about.keys() >= {"format", "plan", "certified"} else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
