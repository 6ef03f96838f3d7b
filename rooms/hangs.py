"""Naming a call into the user's code that does not return. It is left to go on, since it may only be slow."""

import sys
import threading
import time
import traceback
from collections.abc import Iterator
from functools import cache
from types import FrameType

from rooms.breach import is_ours, is_users, place_of

SECONDS = 15
"""A call is named when it has lasted so long, and again each time that it has lasted twice as long."""

_ENVIRONMENT_CALLS = ("make", "make_vec", "reset", "step", "render", "close")
"""An installed environment runs no file of the user's, and is known by these."""


def _calls() -> Iterator[list[FrameType]]:
    """For each thread that roomwise has sent into the user's code, the frames from our last one inwards."""
    for frame in sys._current_frames().values():
        stack = [each for each, _ in traceback.walk_stack(frame)][::-1]
        last = max((depth for depth, each in enumerate(stack) if is_ours(each)), default=len(stack))
        if (theirs := stack[last + 1 :]) and (
            theirs[0].f_code.co_name in _ENVIRONMENT_CALLS or any(map(is_users, theirs))
        ):
            yield stack[last:]


def _look(before: dict[tuple[FrameType, ...], int]) -> dict[tuple[FrameType, ...], int]:
    """How many seconds each call has lasted. A call keeps its frames, and the next call has new ones."""
    lasted: dict[tuple[FrameType, ...], int] = {}
    for ours, *theirs in _calls():
        seconds = lasted[ours, theirs[0]] = before.get((ours, theirs[0]), -1) + 1
        if seconds % SECONDS == 0 and (seconds // SECONDS).bit_count() == 1:
            frame = ([each for each in theirs if is_users(each)] or theirs)[-1]
            call = f"{frame.f_code.co_qualname} ({place_of(frame, frame.f_lineno)})"
            print(f"warning: {call} has not returned for {seconds} s. If it hangs, stop with Ctrl-C.", file=sys.stderr)
    return lasted


def _watch() -> None:
    lasted: dict[tuple[FrameType, ...], int] = {}
    while True:
        time.sleep(1)
        lasted = _look(lasted)


@cache
def watch_for_hangs() -> None:
    """From now on, look at this process's threads once a second, which costs the calls themselves nothing."""
    threading.Thread(target=_watch, name="hangs", daemon=True).start()
