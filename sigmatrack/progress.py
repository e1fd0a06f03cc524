"""Progress bars, on standard error."""

from __future__ import annotations

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


def progress_bars(shown: bool = True) -> Progress:
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not shown)
