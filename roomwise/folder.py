"""The files of a run folder: replaced atomically, checked when read, and written by one command at a time."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, StringConstraints

import roomwise
from rooms.errors import InputError
from rooms.files import read_text

FORMAT = 1
MANIFEST = "run.json"
LOCK = ".lock"

T = TypeVar("T")

Name = Annotated[str, StringConstraints(pattern=r"^(inputs/(\d+/)?)?[^/\\]*[^/\\.][^/\\]*$")]
"""A file of the folder. A manifest cannot point outside it."""


class Manifest(BaseModel):
    format: int = FORMAT
    version: str = roomwise.__version__
    command: list[str] = []
    """The command that repeats the run."""
    inputs: dict[str, Name] = {}
    """The copy of the map, and of each side file by the name that it was asked for."""
    code: dict[str, str] = {}
    """The hash of each file of the user's code."""
    checksums: dict[Name, list[str]] = {}
    """Each written file's hash. The one before it stays, since a kill may fall between the manifest and the file."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _naming(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb}: {error.strerror}", path) from None


def read_bytes(path: Path) -> bytes:
    with _naming(path, "read the file"):
        return path.read_bytes()


def replace(path: Path, data: bytes) -> None:
    """Write a file so that, whatever happens, it has either its old content or all of the new."""
    partial = path.with_name(f".{path.name}.partial")
    with _naming(path, "write the file"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def refuse_existing(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise InputError("it exists already; give --force to replace it", path)


def check_vacant(path: Path, force: bool, resumable: bool = True) -> None:
    """Raise unless a new run may be put at `path`."""
    if path.exists() and not path.is_dir():
        raise InputError("--out needs a folder, and this is a file", path)
    if force or not path.exists():
        return
    if (path / MANIFEST).exists():
        remedy = "give --resume to go on with it," if resumable else "choose another,"
        raise InputError(f"the folder holds a run; {remedy} or give --force to replace it", path)
    if any(file.name != LOCK for file in path.iterdir()):
        raise InputError("the folder holds other files; choose another, or give --force to write among them", path)


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._lock = FileLock(self.path.absolute() / LOCK, timeout=0)

    @property
    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not path.is_file():
            cause = f"this is not a run folder: it has no {MANIFEST}" if self.path.exists() else "no such run folder"
            raise InputError(cause, self.path)
        with self._parsing(MANIFEST):
            fields = json.loads(read_text(path))
            if fields["format"] > FORMAT:
                found = f"the folder has format {fields['format']}, from a newer roomwise"
                raise InputError(f"{found}; this release reads format {FORMAT}, so upgrade it", path)
            return Manifest.model_validate(fields)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other commands from writing here. The system lifts the lock when its process ends."""
        with _naming(self.path, "write to the folder"):
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError("another roomwise command is working on this folder", self.path) from None
        try:
            yield
        finally:
            self._lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes:
        data = read_bytes(self.path / name)
        if digest(data) not in self.manifest.checksums.get(name, [digest(data)]):
            raise InputError("the file is damaged, or was changed after it was written", self.path / name)
        return data

    def parse(self, name: str, parser: Callable[[bytes], T]) -> T:
        with self._parsing(name):
            return parser(self.read(name))

    def write(self, name: str, data: bytes) -> None:
        with self.lock():
            manifest = self.manifest
            before = [found for found in manifest.checksums.get(name, []) if found == self.digest(name)]
            manifest.checksums[name] = [*before[:1], digest(data)]
            self.write_manifest(manifest)
            replace(self.path / name, data)

    def write_manifest(self, manifest: Manifest) -> None:
        replace(self.path / MANIFEST, manifest.model_dump_json(indent=2).encode())

    def remove(self, *names: str) -> None:
        with self.lock(), _naming(self.path, "remove a file"):
            for name in names:
                (self.path / name).unlink(missing_ok=True)

    def digest(self, name: str) -> str | None:
        return digest(read_bytes(self.path / name)) if self.has(name) else None

    @contextmanager
    def create(self, manifest: Manifest, files: Mapping[str, bytes], force: bool) -> Iterator[None]:
        """Begin a run here and hold its lock. A folder that is new appears whole or not at all."""
        if not self.path.exists() and self._appear(manifest, files):
            with self.lock():
                yield
            return
        check_vacant(self.path, force)
        with self.lock():
            check_vacant(self.path, force)
            self._clear()
            self._fill(manifest, files)
            yield

    def _appear(self, manifest: Manifest, files: Mapping[str, bytes]) -> bool:
        with _naming(self.path, "make the folder"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            stage = Path(tempfile.mkdtemp(prefix=".roomwise-", dir=self.path.parent))
        try:
            Folder(stage / "run")._fill(manifest, files)
            (stage / "run").rename(self.path)
        except OSError:  # another command was first
            return False
        finally:
            shutil.rmtree(stage)
        return True

    def _clear(self) -> None:
        """Remove the files of an earlier run, the latest first, and leave all others."""
        with suppress(InputError):  # there is none, or its manifest cannot be read
            earlier = self.manifest
            self.remove(*reversed(earlier.checksums), *earlier.inputs.values())

    def _fill(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            replace(self.path / name, data)
        self.write_manifest(manifest)

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"the file is damaged ({cause})", self.path / name) from None
