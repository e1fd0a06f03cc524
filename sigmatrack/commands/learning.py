"""Subcommands that make models."""

from pathlib import Path
from typing import List, Optional

import typer
from typing_extensions import Annotated

from sigmatrack.commands.shared import (
    EndOption,
    need_pytorch,
)


def train(
    recordings: Annotated[List[Path], typer.Argument(metavar="RECORDING...", help="Folders with a truth.csv.")],
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    backbone: Annotated[str, typer.Option(help="fast, custom, resnet50, detr or package.module:Class.")] = "fast",
    end: EndOption = None,
    steps: Annotated[Optional[int], typer.Option(min=1, help="Training steps, if not the backbone's own.")] = None,
    batch_size: Annotated[Optional[int], typer.Option(min=1, help="Likewise, over all processes.")] = None,
    learning_rate: Annotated[Optional[float], typer.Option(help="Likewise.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    weights: Annotated[Optional[str], typer.Option(help="Pretrained weights: a hub name, a folder or random.")] = None,
    frozen: Annotated[bool, typer.Option("--frozen", help="Leave the backbone as it is; cache its features.")] = False,
    rate: Annotated[float, typer.Option(help="Snapshots a second, for backbones other than fast.")] = 20.0,
    device: Annotated[Optional[str], typer.Option(help="cpu, or cuda, which is used where present.")] = None,
    base: Annotated[Optional[Path], typer.Option("--from", help="A model of which to refit one camera.")] = None,
    camera: Annotated[Optional[str], typer.Option(help="That camera, moved or added.")] = None,
) -> None:
    """Train a detector, recalibrate it, fit the tracker and export. The last sixth of the span validates."""
    need_pytorch()
    from sigmatrack.training.options import Options
    from sigmatrack.training.train import train

    options = Options(
        backbone, end, steps, batch_size, learning_rate, seed, weights, frozen, rate, device, base, camera
    )
    train(recordings, out, options)
