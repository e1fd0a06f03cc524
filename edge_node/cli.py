"""The node's command line: `sigmatrack-edge`, which is also `sigmatrack edge`."""

import _thread
import logging
import math
import os
import threading
from pathlib import Path
from typing import Optional, Tuple

import typer
from typing_extensions import Annotated

from common.commands import new_app, run_app

app = new_app("Run one camera's node.")

SiteArgument = Annotated[Path, typer.Argument(metavar="SITE", help="The site file.")]
ModelOption = Annotated[Optional[Path], typer.Option(help="A model folder, in place of the site file's.")]


def _stop_with_launcher() -> None:
    os.read(0, 1)  # returns when the launcher's end of the pipe closes, however the launcher ended
    _thread.interrupt_main()


@app.command()
def run(
    site: SiteArgument,
    camera: Annotated[str, typer.Option(help="The camera's name in the site file.")],
    server: Annotated[
        Optional[str], typer.Option(help="The server's --listen address, if not on this machine.")
    ] = None,
    model: ModelOption = None,
    span: Annotated[Tuple[float, float], typer.Option(hidden=True)] = (-math.inf, math.inf),
    loop: Annotated[bool, typer.Option(hidden=True)] = False,
    launched: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Turn one camera's frames into observations, and send them to the server."""
    import cv2

    from common.site import load_site
    from common.wire import DEFAULT_ENDPOINT
    from edge_node.node import Node

    if launched:
        logging.getLogger("edge_node").setLevel(logging.WARNING)
        threading.Thread(target=_stop_with_launcher, daemon=True).start()
    cv2.setNumThreads(1)
    place = load_site(site)
    Node(place, camera, place.model_folder(model), server or DEFAULT_ENDPOINT).run(*span, loop=loop)


def main() -> None:
    run_app(app)
