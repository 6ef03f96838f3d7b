"""Reading a user's text file."""

from pathlib import Path

from rooms.errors import InputError

MAX_BYTES = 64 * 2**20
IMAGE_ENDINGS = (".pgm", ".png", ".pbm", ".ppm", ".pnm", ".bmp", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".webp")


def refuse_image(path: Path, role: str = "the map") -> None:
    """An image alone is no map: it has no scale, origin or thresholds."""
    if path.suffix.lower() in IMAGE_ENDINGS:
        beside = [file for ending in (".yaml", ".yml") if (file := path.with_suffix(ending)).is_file()]
        which = f"give {beside[0] if beside else 'the .yaml file that names it'} as {role}"
        raise InputError(f"this is an image, which needs its ROS map YAML for a scale and an origin; {which}", path)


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
