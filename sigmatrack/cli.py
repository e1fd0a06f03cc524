"""The `sigmatrack` command. Each subcommand imports what it needs, so that the others cost nothing."""

import importlib.util
import sys
from pathlib import Path
from typing import List, Optional

import typer
from typing_extensions import Annotated

from common.commands import new_app, run_app
from common.errors import UserError
from edge_node import cli as edge
from edge_node.cli import ModelOption, SiteArgument

DEMO = Path(__file__).with_name("demo")
DEMO_S = 24.0

app = new_app("Turn a few cameras into live positions on a map, each with an uncertainty that can be trusted.")
app.add_typer(edge.app, name="edge")

PortOption = Annotated[Optional[int], typer.Option(min=0, max=65535, help="The HTTP port: 8570, or 0 for any.")]
StartOption = Annotated[float, typer.Option(help="Seconds from the recording's start.")]
EndOption = Annotated[Optional[float], typer.Option(help="Seconds from the recording's start.")]
TrackerOption = Annotated[Optional[str], typer.Option(help="default, or plain: the paper's filter, for one object.")]


def _need_server_python() -> None:
    if importlib.util.find_spec("numba") is None:
        version = "{}.{}".format(*sys.version_info)
        raise UserError(f"this install (Python {version}) has only `sigmatrack edge`; install on Python 3.10 or newer")


@app.command()
def demo(port: PortOption = None) -> None:
    """Track six trucks in a bundled clip, with real nodes, a real server and the dashboard."""
    _need_server_python()
    from sigmatrack.launcher import replay_live

    replay_live(DEMO, None, port, end=DEMO_S, loop=True)


@app.command()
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
    _need_server_python()
    if not all(map(importlib.util.find_spec, ("torch", "onnx", "safetensors", "timm", "transformers"))):
        raise UserError("training needs PyTorch; install the train extra: pip install '.[train]'")
    from sigmatrack.training.options import Options
    from sigmatrack.training.train import train

    options = Options(
        backbone, end, steps, batch_size, learning_rate, seed, weights, frozen, rate, device, base, camera
    )
    train(recordings, out, options)


@app.command()
def replay(
    recording: Annotated[Path, typer.Argument(metavar="RECORDING", help="A folder with a site.toml.")],
    model: ModelOption = None,
    out: Annotated[Optional[Path], typer.Option(help="The tracks file to write.")] = None,
    rate: Annotated[float, typer.Option(help="Rows a second for each track.")] = 20.0,
    start: StartOption = 0.0,
    end: EndOption = None,
    smooth: Annotated[bool, typer.Option("--smooth", help="Use later observations too.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Play in real time, with nodes and the dashboard.")] = False,
    port: PortOption = None,
    tracker: TrackerOption = None,
) -> None:
    """Run the whole pipeline on a recording."""
    _need_server_python()
    if live and smooth:
        raise UserError("--smooth needs the whole recording first; drop --live")
    if live:
        from sigmatrack.launcher import replay_live

        replay_live(recording, model, port, start, end, out, rate, method=tracker)
    elif out is None:
        raise UserError("say where the tracks go: --out TRACKS.csv, or --live for the dashboard")
    else:
        from common.site import load_site
        from sigmatrack.replay import replay

        site = load_site(recording).with_method(tracker)
        replay(site, site.model_folder(model), out, rate, start, end, smooth)


@app.command()
def evaluate(
    recording: Annotated[Path, typer.Argument(metavar="RECORDING", help="A folder with a truth.csv.")],
    tracks: Annotated[Optional[Path], typer.Argument(metavar="[TRACKS.csv]", help="Else the pipeline runs.")] = None,
    model: ModelOption = None,
    start: StartOption = 0.0,
    end: EndOption = None,
    rate: Annotated[Optional[float], typer.Option(help="Instants a second: the file's, or 20.")] = None,
    radius: Annotated[float, typer.Option(help="Metres within which a track matches the truth.")] = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    report: Annotated[Optional[Path], typer.Option(help="An HTML page with plots to write.")] = None,
    tracker: TrackerOption = None,
) -> None:
    """Score tracks, or a model's tracker and each of its detectors, against the truth."""
    _need_server_python()
    import json

    from common.site import load_site
    from sigmatrack.evaluation.evaluate import evaluate
    from sigmatrack.evaluation.table import as_text

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--report {report} is not a page; name it like report.html")
    evaluation = evaluate(load_site(recording).with_method(tracker), tracks, model, start, end, rate, radius)
    print(json.dumps(evaluation.figures) if as_json else as_text(evaluation.figures))
    if report:
        from sigmatrack.evaluation.report import write_report

        write_report(evaluation, report)


@app.command()
def server(
    site: SiteArgument,
    model: ModelOption = None,
    port: PortOption = None,
    listen: Annotated[Optional[str], typer.Option(help="Where nodes connect: tcp://127.0.0.1:5570.")] = None,
    tracker: TrackerOption = None,
) -> None:
    """Fuse the nodes' observations, and serve the tracks and the dashboard."""
    _need_server_python()
    from common.site import load_site
    from common.wire import DEFAULT_ENDPOINT
    from fusion_server.server import open_port, serve
    from fusion_server.service import Service

    place = load_site(site).with_method(tracker)
    with open_port(port) as listener:
        serve(Service(place, place.model_folder(model), listen or DEFAULT_ENDPOINT), listener)


@app.command("import")
def import_(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The folder of a GDTM split.")],
    out: Annotated[Path, typer.Option(help="The recording to write.")],
    units: Annotated[Optional[str], typer.Option(help="Of the positions: m, cm or mm.")] = None,
    up: Annotated[Optional[str], typer.Option(help="The axis that points up: x, y or z.")] = None,
) -> None:
    """Turn another system's files into a recording."""
    _need_server_python()
    from sigmatrack.importers.bodies import Placement
    from sigmatrack.importers.gdtm import import_gdtm

    import_gdtm(source, out, Placement(units, up))


def main() -> None:
    run_app(app)
