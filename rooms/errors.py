"""The error for input that the user can mend."""

from pathlib import Path


class InputError(Exception):
    """Bad input or usage. The command line prints it as one message and exits with status 2."""

    def __init__(
        self, cause: str, file: str | Path | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        place = [str(file)] if file else []
        place += [f"{word} {number}" for word, number in (("line", line), ("column", column)) if number is not None]
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)
