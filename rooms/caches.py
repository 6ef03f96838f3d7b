"""A place for numba's cache. It refuses to compile a kernel unless it can write beside the source or in the home."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def _writable(folder: str | Path) -> bool:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _temporary() -> str:
    """The cache holds code, so it outlasts the process only in a folder that nobody else can write to."""
    kept = Path(tempfile.gettempdir()) / f"roomwise-numba-{os.getuid()}"
    if not os.path.lexists(kept):
        kept.mkdir(0o700, exist_ok=True)
    if (status := kept.lstat()).st_uid == os.getuid() and not status.st_mode & 0o022 and _writable(kept):
        return str(kept)
    atexit.register(shutil.rmtree, fresh := tempfile.mkdtemp(prefix="roomwise-numba-"), ignore_errors=True)
    return fresh


def ensure_cache() -> None:
    """Point numba at a temporary folder if none of the places that it tries can be written."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = Path(os.path.expanduser(usual), "numba")  # noqa: PTH111, as Path.expanduser raises for a user with no home
    places = os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).with_name("__pycache__"), home.is_absolute() and home
    if not any(_writable(place) for place in places if place):
        os.environ["NUMBA_CACHE_DIR"] = _temporary()
        if "numba" in sys.modules:
            sys.modules["numba"].config.reload_config()
