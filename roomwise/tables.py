"""Plain text tables, which are also Markdown."""

from collections.abc import Mapping, Sequence
from decimal import Decimal


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:,.1f}" if abs(value) >= 10 else f"{value:.4f}"
    return printable(str(value)).replace("|", "\\|")


def printable(text: str) -> str:
    """The text with its control characters escaped, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def table(rows: Sequence[Mapping[str, object]], title: str = "") -> str:
    """The rows under their keys, with numbers rounded and aligned right."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = []
    for name in names:
        cells = [name, *(_cell(row.get(name)) for row in rows)]
        width = max(3, *map(len, cells))
        numeric = any(type(row.get(name)) in (int, float, Decimal) for row in rows)
        head, *body = (cell.rjust(width) if numeric else cell.ljust(width) for cell in cells)
        columns.append([head, "-" * (width - 1) + (":" if numeric else "-"), *body])
    lines = [f"| {' | '.join(line)} |" for line in zip(*columns, strict=True)]
    return "\n".join([title, "", *lines] if title else lines)
