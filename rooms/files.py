"""Reading a user's text file."""

from pathlib import Path

from rooms.errors import InputError

MAX_BYTES = 64 * 2**20


def read_text(path: str | Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text, without a byte-order mark and with every line end as a newline."""
    path = Path(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"the file is larger than the limit of {max_bytes:,} bytes", path)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", path) from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError("the file is binary or not UTF-8; save it as UTF-8 text", path, line) from None
