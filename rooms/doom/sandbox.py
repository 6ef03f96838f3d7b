"""A private folder for one engine, with a guard that ends the engine and removes all its files.

Left alone, ViZDoom outlives a killed parent, writes into the working folder and leaks shared memory. The guard is
a shell that waits on a pipe from this process. The system closes that pipe however the process ends.
"""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ANSWER_SECONDS = 10
"""An engine that is silent for so long is killed. A step takes it about a millisecond."""

_LAUNCHER = """#!/bin/sh
cd "${0%/*}" || exit 1
for word; do [ "$last" = +viz_instance_id ] && id=$word; last=$word; done
echo $$ "$id" > running || exit 1
HOME=$PWD exec ENGINE "$@" > /dev/null 2>&1
"""

# Renaming the folder comes first, so that an engine which is only just being launched no longer finds it.
_GUARD = """trap '' HUP INT TERM
read -r stopped
mv "$1" "$1.over"
if read -r pid id < "$1.over/running"; then
    [ "$stopped" ] || kill -KILL "$pid"
    rm -f "/dev/shm/ViZDoomSM$id" "/dev/shm/ViZDoomMQCtr$id" "/dev/shm/ViZDoomMQDoom$id"
fi
rm -rf "$1.over"
"""


class Sandbox:
    """The folder, guard and watchdog for one run of the engine `program`."""

    def __init__(self, program: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="roomwise-doom-"))
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.launcher = self.folder / "launch"
        """To be run in place of `program`."""
        self.launcher.write_text(_LAUNCHER.replace("ENGINE", shlex.quote(program)))
        self.launcher.chmod(0o700)
        self._closed = threading.Event()
        self._call: object = None
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def pid(self) -> int:
        """The engine's process id, once it has been launched."""
        return int((self.folder / "running").read_text().split()[0])

    @contextmanager
    def awaiting(self) -> Iterator[None]:
        """Wraps a call that waits for the engine. ViZDoom has no timeout, but it notices a killed engine."""
        self._call = object()
        try:
            yield
        finally:
            self._call = None

    def _watch(self) -> None:
        # Seconds are counted and not read from a clock, which would run on while the command is suspended.
        seen, seconds = None, 0
        while not self._closed.wait(1):
            call = self._call
            seen, seconds = call, seconds + 1 if call is not None and call is seen else 0
            if seconds == ANSWER_SECONDS:
                with suppress(OSError):
                    os.kill(self.pid, signal.SIGKILL)

    def close(self, stopped: bool = True) -> None:
        """Remove the engine's files, and kill it unless it has `stopped`."""
        self._closed.set()
        self._guard.communicate(b"stopped\n" if stopped else b"")
