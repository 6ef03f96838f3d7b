"""Holding torch to one thread, without importing it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, so that a seed repeats on any number of cores: rounding in sums depends on that number.

    It does nothing unless torch is already imported, as scripted policies run without it.
    """
    torch = sys.modules.get("torch")
    if torch is None or (threads := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
