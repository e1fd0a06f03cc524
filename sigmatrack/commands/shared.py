"""Options and checks that several subcommands have."""

import importlib.util
import sys
from pathlib import Path
from typing import Optional

import typer
from typing_extensions import Annotated

from common.errors import UserError

RecordingArgument = Annotated[Path, typer.Argument(metavar="RECORDING", help="A folder with a site.toml.")]
PortOption = Annotated[Optional[int], typer.Option(min=0, max=65535, help="The HTTP port: 8570, or 0 for any.")]
StartOption = Annotated[float, typer.Option(help="Seconds from the recording's start.")]
EndOption = Annotated[Optional[float], typer.Option(help="Seconds from the recording's start.")]
TrackerOption = Annotated[Optional[str], typer.Option(help="default, or plain: the paper's filter, for one object.")]


def need_server_python() -> None:
    if importlib.util.find_spec("numba") is None:
        version = "{}.{}".format(*sys.version_info)
        raise UserError(f"this install (Python {version}) has only `sigmatrack edge`; install on Python 3.10 or newer")


def need_pytorch(what: str = "training") -> None:
    need_server_python()
    if not all(map(importlib.util.find_spec, ("torch", "onnx", "safetensors", "timm", "transformers"))):
        raise UserError(f"{what} needs PyTorch; install the train extra: pip install '.[train]'")
