"""Subcommands that describe a site, and bring its data in."""

from pathlib import Path
from typing import Optional

import typer
from typing_extensions import Annotated

from sigmatrack.commands.shared import (
    need_server_python,
)


def import_(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The folder of a GDTM split.")],
    out: Annotated[Path, typer.Option(help="The recording to write.")],
    units: Annotated[Optional[str], typer.Option(help="Of the positions: m, cm or mm.")] = None,
    up: Annotated[Optional[str], typer.Option(help="The axis that points up: x, y or z.")] = None,
) -> None:
    """Turn another system's files into a recording."""
    need_server_python()
    from sigmatrack.importers.bodies import Placement
    from sigmatrack.importers.gdtm import import_gdtm

    import_gdtm(source, out, Placement(units, up))
