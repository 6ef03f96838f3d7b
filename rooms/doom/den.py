"""A private folder for one engine, with a guard that ends the engine and removes all its files.

Left alone, ViZDoom outlives a killed parent, writes into the working folder and leaks shared memory. The guard is
a shell that waits on a pipe from this process. The system closes that pipe however the process ends.
"""

import shlex
import subprocess
import tempfile
from pathlib import Path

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


class Den:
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

    @property
    def pid(self) -> int:
        """The engine's process id, once it has been launched."""
        return int((self.folder / "running").read_text().split()[0])

    def close(self) -> None:
        """Remove the files of an engine that has stopped."""
        self._guard.communicate(b"stopped\n")
