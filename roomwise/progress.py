"""Progress on stderr: bars on a terminal, and elsewhere a line now and then."""

import sys
import threading
import time
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

LOG_SECONDS = 20.0


class Bars:
    """One bar for each named step, shown within a `with` block."""

    def __init__(self, shown: bool = True) -> None:
        self._console = Console(
            stderr=True, force_jupyter=False, quiet=not shown, markup=False, highlight=False, emoji=False
        )
        self._live = shown and sys.stderr.isatty()
        self._bars = Progress(
            TextColumn("{task.description:<10}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=self._console,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._tasks: dict[str, TaskID] = {}
        self._due: dict[str, float] = {}
        self._last = ""
        self._status = ""
        """The state of the step under way, printed or not."""
        self._said = self._began = time.monotonic()
        self._over = threading.Event()

    def __enter__(self) -> "Bars":
        if self._live:
            self._bars.start()
        else:
            threading.Thread(target=self._heartbeat, daemon=True).start()
        return self

    def _heartbeat(self) -> None:
        """One long task gives no update, and a log has no clock that shows the command to be alive."""
        while not self._over.wait(LOG_SECONDS / 4):
            if time.monotonic() - self._said >= 1.25 * LOG_SECONDS:
                self.say(f"{self._status}still running after {time.monotonic() - self._began:.0f} s")

    def __exit__(self, *error: object) -> None:
        self._over.set()
        if self._live:
            self._bars.stop()

    def update(self, name: str, done: float, total: float, note: str = "") -> None:
        if not self._live:
            self._status = f"{name}: {done / max(total, 1):.0%}, " if done < total else ""
            if done >= total or time.monotonic() >= self._due.get(name, 0.0):
                self._due[name] = time.monotonic() + LOG_SECONDS
                line = f"{name}: {done / max(total, 1):.0%} {note}".rstrip()
                if line != self._last:
                    self.say(line)
                self._last = line
            return
        if name not in self._tasks:
            self._tasks[name] = self._bars.add_task(name, note=note)
        elif done < total and self._bars.tasks[self._tasks[name]].finished:
            self._bars.reset(self._tasks[name])
        self._bars.update(self._tasks[name], completed=done, total=total, note=note)

    def watcher(self, name: str) -> Callable[[int, int], None]:
        """A function of the work done and its total, for a step's `watch`."""
        return lambda done, total: self.update(name, done, total)

    def say(self, text: str) -> None:
        self._said = time.monotonic()
        self._console.print(text, soft_wrap=True)
