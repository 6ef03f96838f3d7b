"""roomwise report."""

import roomwise
from roomwise.cli.options import Code, Folder, Json
from roomwise.cli.output import quiet_stdout, show


def command(folder: Folder, code: Code = None, json: Json = False) -> None:
    """Write DIR/report.html, one page that works offline."""
    with quiet_stdout():
        path = roomwise.report(folder, code=code)
        stale = roomwise.Run(folder).stale()
    note = f"\nThe certificate is stale: {'; '.join(stale)}." if stale else ""
    show({"report": str(path), "stale": stale}, f"Wrote {path}{note}", json)
