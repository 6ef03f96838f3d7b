"""The files of a run folder: replaced atomically, checked when read, and written by one command at a time."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from rooms.errors import InputError
from rooms.files import read_text
from roomwise.storage.layout import FINISHED, FORMAT, LOCK, MANIFEST, PREDICTION, UNFINISHED, Manifest

_NOT_OURS = "a run needs this name, and no run is known to have written the file; move it, or use another folder"

T = TypeVar("T")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _reporting_os_errors(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb}: {error.strerror}", path) from None


def read_bytes(path: Path) -> bytes:
    with _reporting_os_errors(path, "read the file"):
        return path.read_bytes()


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that, whatever happens, it has either its old content or all of the new."""
    partial = path.with_name(f".{path.name}.partial")
    with _reporting_os_errors(path, "write the file"):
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


def check_vacant(path: Path, force: bool, resumable: bool = True) -> None:
    """Raise unless a new run may be put at `path`."""
    if path.exists() and not path.is_dir():
        raise InputError("--out needs a folder, and this is a file", path)
    if force or not path.exists():
        return
    if (path / MANIFEST).exists() or (path / FINISHED).exists():
        remedy = "give --resume to go on with it," if resumable else "choose another,"
        raise InputError(f"the folder holds a run; {remedy} or give --force to replace it", path)
    if any(file.name not in (LOCK, UNFINISHED) for file in path.iterdir()):
        raise InputError("the folder holds other files; choose another, or give --force to write among them", path)


@contextmanager
def _locked(lock: FileLock, folder: Path) -> Iterator[None]:
    with _reporting_os_errors(folder, "write to the folder"):
        if (folder / LOCK).is_file() and (folder / LOCK).stat().st_size:  # taking the lock would empty it
            raise InputError(_NOT_OURS, folder / LOCK)
        try:
            lock.acquire()
        except Timeout:
            raise InputError("another roomwise command is working on this folder", folder) from None
    try:
        yield
    finally:
        lock.release()


def _readable_manifest(folder: Path) -> Manifest | None:
    with suppress(OSError, ValueError):
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        if {"format", "checksums"} <= manifest.model_fields_set and manifest.format <= FORMAT:
            return manifest
    return None


def _written(folder: Path) -> set[str]:
    """The names that a run has written in this folder. There are none if its manifest cannot be read."""
    return manifest.names if (manifest := _readable_manifest(folder)) else set()


def _edited_inputs(folder: Path) -> set[str]:
    """The run's copies of inputs that are not known to be as it made them, and so may hold the user's work."""
    manifest = _readable_manifest(folder) or Manifest()
    hashes = manifest.originals
    with suppress(OSError, ValueError, LookupError):  # release 0.1.0 recorded them last in its prediction
        hashes = hashes or json.loads((folder / PREDICTION).read_bytes())[-1]
    present = (name for name in manifest.inputs.values() if (folder / name).is_file())
    return {name for name in present if digest(read_bytes(folder / name)) != hashes.get(name)}


def _refuse_losing_edits(folder: Path, originals: Mapping[str, str]) -> None:
    """Raise if files with these hashes would replace an input that the user has edited."""
    for name in _edited_inputs(folder) & originals.keys():
        if originals[name] not in ("", digest(read_bytes(folder / name))):
            cause = "the new run would replace this copy, which was edited; move it, or give it as the input"
            raise InputError(cause, folder / name)


def _refuse_clashes(folder: Path, names: Iterable[str]) -> None:
    """Raise if writing these names would replace something that no run wrote."""
    written = _written(folder)
    for name in sorted(names):
        if os.path.lexists(folder / name) and (name not in written or (folder / name).is_dir()):
            raise InputError(_NOT_OURS, folder / name)
        for parent in Path(name).parents:
            if os.path.lexists(folder / parent) and not (folder / parent).is_dir():
                raise InputError(_NOT_OURS, folder / parent)


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._lock = FileLock(self.path.absolute() / LOCK, timeout=0)
        self._staged = False

    @property
    def root(self) -> Path:
        """Where the files are: `path`, except while this run is being made to replace another."""
        if self._staged:
            return self.path / UNFINISHED
        if (self.path / FINISHED).exists():
            self._commit()
        return self.path

    @property
    def manifest(self) -> Manifest:
        path = self.root / MANIFEST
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
        with _locked(self._lock, self.path):
            yield

    def has(self, name: str) -> bool:
        return (self.root / name).is_file()

    def read(self, name: str) -> bytes:
        data = read_bytes(self.root / name)
        if digest(data) not in self.manifest.checksums.get(name, [digest(data)]):
            raise InputError("the file is damaged, or was changed after it was written", self.root / name)
        return data

    def parse(self, name: str, parser: Callable[[bytes], T]) -> T:
        with self._parsing(name):
            return parser(self.read(name))

    def check_writable(self, *names: str) -> None:
        """Raise if a file of the user's has one of these names."""
        _refuse_clashes(self.root, names)

    def write(self, name: str, data: bytes, about: dict[str, str | None] | None = None) -> None:
        with self.lock():
            manifest = self.manifest
            self.check_writable(name)
            before = [found for found in manifest.checksums.get(name, []) if found == self.digest(name)]
            manifest.checksums[name] = [*before[:1], digest(data)]
            if about is not None:
                earlier = {key: value for key, value in manifest.about.get(name, {}).items() if key in before}
                manifest.about[name] = earlier | {digest(data): about}
            self.write_manifest(manifest)
            write_atomically(self.root / name, data)

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.root / MANIFEST, manifest.model_dump_json(indent=2).encode())

    def remove(self, *names: str) -> None:
        """Remove those of these files that the run wrote, and give up their names."""
        with self.lock(), _reporting_os_errors(self.path, "remove a file"):
            manifest = self.manifest
            written = [name for name in names if name in manifest.checksums]
            for name in written:
                (self.root / name).unlink(missing_ok=True)
                del manifest.checksums[name]
                manifest.about.pop(name, None)
            if written:
                self.write_manifest(manifest)

    def digest(self, name: str) -> str | None:
        return digest(read_bytes(self.root / name)) if self.has(name) else None

    @contextmanager
    def create(
        self,
        manifest: Manifest,
        files: Mapping[str, bytes],
        force: bool,
        later: Collection[str] = (),
        inputs: Collection[Path] = (),
    ) -> Iterator[None]:
        """Begin a run here with `files`, and hold its lock. It appears whole or not at all.

        A run that is here already stays whole until the block ends without an error. `later` names the files that
        the run may write afterwards, and `inputs` are those that the command read. These, edited copies of inputs
        and files that no run wrote are never replaced: a clash is refused at once.
        """
        originals = {name: digest(files[name]) for name in manifest.inputs.values()}
        manifest = manifest.model_copy(update={"editable": list(files), "originals": originals})
        if not self.path.exists() and self._create_absent(manifest, files):
            with self.lock():
                yield
            return
        self.check_new(force, files, later, inputs)  # before the lock, whose file a refusal would leave behind
        with self.lock():
            manifest.spared = self.check_new(force, files, later, inputs)
            manifest.originals |= dict.fromkeys(_edited_inputs(self.path) & originals.keys(), "")
            if replacing := self.has(MANIFEST):
                self._stage(manifest, files)
            else:
                with self.replacing():
                    self._stage(manifest, files)
            with self.replacing() if replacing else nullcontext():
                yield

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Work on the unfinished run, and put it in the place of the old one if the block ends without an error."""
        with self.lock():
            self._staged = True
            try:
                yield
                manifest = self.manifest
            finally:
                self._staged = False
            self.check_writable(*manifest.names)
            _refuse_losing_edits(self.path, manifest.originals)
            with _reporting_os_errors(self.path, "replace the run"):
                (self.path / UNFINISHED).rename(self.path / FINISHED)
            self._commit()

    def check_new(
        self, force: bool, files: Mapping[str, bytes], later: Collection[str], inputs: Collection[Path]
    ) -> list[str]:
        """Raise unless `create` may begin this run. It returns the old run's files that are inputs of the new one."""
        names = {MANIFEST, *files, *later}
        check_vacant(self.root, force)
        self.check_writable(*names)
        _refuse_losing_edits(self.path, {name: digest(data) for name, data in files.items()})
        read = {path.resolve() for path in inputs}
        spared = sorted(name for name in _written(self.path) if (self.path / name).resolve() in read)
        for name in names.intersection(spared):
            if files.get(name) != read_bytes(self.path / name):
                cause = "the command reads this file, and the new run would replace it; use a copy, or another --out"
                raise InputError(cause, self.path / name)
        return spared

    def _stage(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        stage = self.path / UNFINISHED
        with _reporting_os_errors(stage, "remove an unfinished run"):
            if stage.exists():
                (stage / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(stage)
        Folder(stage)._fill(manifest, files)

    def _commit(self) -> None:
        """Move the finished run into place. Each step is idempotent and the manifest goes last, to survive a kill."""
        new = self.path / FINISHED
        with _locked(self._lock, self.path), _reporting_os_errors(self.path, "replace the run"):
            if (new / MANIFEST).exists():
                manifest = Folder(new).manifest
                for name in _written(self.path) - manifest.names - {*manifest.spared, *_edited_inputs(self.path)}:
                    (self.path / name).unlink(missing_ok=True)
                for name in sorted(manifest.names, key=lambda name: name == MANIFEST):
                    if (new / name).exists():
                        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                        (new / name).replace(self.path / name)
            shutil.rmtree(new, ignore_errors=True)

    def _create_absent(self, manifest: Manifest, files: Mapping[str, bytes]) -> bool:
        with _reporting_os_errors(self.path, "make the folder"):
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

    def _fill(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            write_atomically(self.path / name, data)
        self.write_manifest(manifest)

    @contextmanager
    def _parsing(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"the file is damaged ({cause})", self.root / name) from None
