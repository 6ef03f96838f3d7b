"""The error for input that the user can mend."""

import difflib
from pathlib import Path


class InputError(Exception):
    """Bad input or usage. The command line prints it as one message and exits with status 2."""

    def __init__(
        self, cause: str, file: str | Path | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        place = [str(file)] if file else []
        place += [f"{word} {number}" for word, number in (("line", line), ("column", column)) if number is not None]
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)


def suggestion(word: str, choices: list[str]) -> str:
    """The end of a message about an unknown word: the closest choice, or else all of them."""
    close = difflib.get_close_matches(word.lower(), choices, 1)
    if close:
        return f"; did you mean {close[0]!r}?"
    return f"; the choices are {', '.join(choices)}" if choices else ""
