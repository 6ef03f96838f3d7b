"""The one way to write a file that a user names. It never replaces an input, a run's own file, or anything unasked."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rooms.errors import InputError
from roomwise.folder import LOCK, Folder, read_bytes, replace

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
        if _is_taken(side) and not (force and side in outdated):
            remedy = "give --force to replace it" if side in outdated else "move it, or write to another folder"
            raise InputError(f"{path.name} needs this name for a file that goes with it; {remedy}", side)
    for target, content in (changed | {path: data}).items():
        replace(target, content)


def check_output(path: Path, *, force: bool, inputs: Iterable[str | Path] = ()) -> None:
    """Raise unless `write_output` may write to `path`, so that a command can refuse before it works."""
    _refuse_protected(path, inputs)
    if _is_taken(path) and not force:
        raise InputError("it exists already; give --force to replace it", path)


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _refuse_protected(path: Path, inputs: Iterable[str | Path]) -> None:
    if path.exists() and not path.is_file():
        raise InputError("the output needs the name of a file, and this is a folder or a device", path)
    if path.exists() and any(Path(given).exists() and path.samefile(given) for given in inputs):
        raise InputError("the command reads this file, so it will not replace it; choose another name", path)
    # A link may stand in a run, or point into one.
    for place in {path.parent.resolve() / path.name, path.resolve()}:
        for folder in place.parents[:_RUN_DEPTH]:
            if place.relative_to(folder).as_posix().lower() in _files_of_run(folder):
                raise InputError(f"this file is part of the run in {folder}; choose another name", path)


def _files_of_run(folder: Path) -> set[str]:
    """In lower case, since some file systems ignore case. It is empty where the folder holds no run."""
    try:
        manifest = Folder(folder).manifest
    except InputError:
        return set()
    return {name.lower() for name in (LOCK, *manifest.names)}
