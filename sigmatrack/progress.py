"""Progress bars, on standard error."""

from __future__ import annotations

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


def progress_bars() -> Progress:
    return Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True))
