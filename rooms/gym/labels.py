"""The labels that an environment reports in `info["labels"]`, for queries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rooms.errors import Breach, suggestion


def label_bits(info: Mapping[str, Any], names: Sequence[str]) -> int:
    """Bit i says that `names[i]` holds. The info has a name, several, or a dict from names to truth values."""
    given = info.get("labels")
    if given is None:
        return 0
    if not isinstance(given, Iterable):
        raise Breach(f"info['labels'] is {given!r:.40}", "Give a name, a list of names, or a dict from name to bool")
    held = (
        [given] if isinstance(given, str) else [name for name in given if not isinstance(given, Mapping) or given[name]]
    )
    for name in held:
        if name not in names:
            raise Breach(
                f"info['labels'] has the unknown label {name!r}{suggestion(str(name), list(names))}".rstrip("?"),
                "List it under `labels` at the top of the map",
            )
    return sum(1 << names.index(name) for name in set(held))
