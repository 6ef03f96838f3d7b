"""The error for a user's code that breaks its contract."""

import sysconfig
import traceback
from pathlib import Path

from rooms.errors import InputError

_NOT_THE_USERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[1] / package) + "/" for package in ("rooms", "latent", "synthesis", "roomwise")),
    "<",
)


class Breach(InputError):
    """What went wrong, and how to mend it."""

    def __init__(self, problem: str, mend: str = "") -> None:
        super().__init__(f"{problem}. {mend}." if mend else problem)
        self.problem, self.mend = problem, mend

    def of(self, subject: str) -> "Breach":
        """The same breach, saying whose it is."""
        breach = Breach(f"{subject}: {self.problem}", self.mend)
        breach.__cause__ = self.__cause__
        return breach


def raised(error: Exception, call: str, mend: str = "Mend the code at that line") -> Breach:
    """The breach for an exception inside the user's code, with the last line of theirs that it passed through."""
    # Code that was sent to a worker has lost its file name, but its globals have not.
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_globals.get("__file__") or frame.f_code.co_filename, line) for frame, line in frames]
    places = [place for place in places if not place[0].startswith(_NOT_THE_USERS)] or places
    place = " ({}, line {})".format(*places[-1]) if places else ""
    breach = Breach(f"{call} raised {type(error).__name__}: {str(error).strip().rstrip('.')}{place}", mend)
    breach.__cause__ = error
    return breach


def require_portable(thing: object, name: str) -> None:
    """Raise unless `thing` can be sent to a worker. Loading it here too would rebind the user's own classes."""
    import cloudpickle

    try:
        cloudpickle.dumps(thing)
    except Exception as error:
        mend = "Open files, locks, connections and engines when they are needed, and keep them out of globals"
        raise raised(error, f"sending {name} to a worker", mend) from error
