"""From what `--model` or the site file names to a model folder."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Callable, Iterator

import numpy as np

from common.cache import cache_folder
from common.errors import UserError
from common.manifest import MANIFEST_FILE, Graph, Manifest, hub_name
from common.site import Site
from edge_node.runtimes.onnx_runtime import OnnxRuntime
from edge_node.runtimes.reference import pattern, write_reference

HUB_PIXELS = 640 * 512
YOLO_SIDE = 640
YOLO_LEAST_SCORE = 0.3
COCO = """
person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,parking meter,
bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,tie,suitcase,frisbee,skis,
snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,
knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,
dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,
vase,scissors,teddy bear,hair drier,toothbrush"""

Exporter = Callable[[str, "tuple[int, int]", Path], None]  # a hub name, the input size, and the folder to fill


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Two nodes may make one folder at once; the first to finish wins."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (staging := Path(scratch, "model")).mkdir()
        yield staging
        with contextlib.suppress(OSError):
            staging.rename(folder)


def float_pattern(size_px: tuple[int, int]) -> np.ndarray:
    """The reference input, as general detectors take images: (1, RGB, height, width) from 0 to 1."""
    return np.ascontiguousarray(pattern(size_px).transpose(0, 3, 1, 2) / np.float32(255))


def _class_names(path: Path, text: str | None) -> list[str]:
    if text is None:
        return COCO.replace("\n", "").split(",")
    try:
        names = ast.literal_eval(text[:1_000_000])
        return [str(names[number]) for number in range(len(names))]
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError):
        raise UserError(f"{path}: its `names` are not like {{0: 'person'}}; export it again") from None


def _wrap_yolo(path: Path, folder: Path) -> None:
    runtime = OnnxRuntime(path)
    shape, names = runtime.input_shape, _class_names(path, runtime.metadata.get("names"))
    if len(shape) != 4 or shape[1] != 3 or runtime.input_type.kind != "f":
        raise UserError(f"{path} does not take images as YOLO does; export it with a float input of (1, 3, H, W)")
    height, width = (side if isinstance(side, int) else YOLO_SIDE for side in shape[2:])
    outputs = runtime.run(image := float_pattern((width, height)))
    rows, columns = outputs[0].shape[1:] if outputs[0].ndim == 3 else (0, 0)
    if rows == len(names) + 4 and columns > rows:
        layout = "columns"
    elif columns == 6 and rows <= 1000 and not (outputs[0][0, :, 5] % 1).any():
        layout = "corners"
    elif columns - len(names) in (4, 5):
        layout = "rows" if columns == len(names) + 4 else "objectness"
    else:
        raise UserError(
            f"{path} gives {outputs[0].shape}, no YOLO layout of {len(names)} classes; export it with its names"
        )
    graph = Graph(file="detector.onnx", size=(width, height))
    shutil.copyfile(path, folder / graph.file)
    write_reference(folder / graph.file, image, outputs)
    about = {"backbone": path.name, "objects": names, "layout": layout, "least_score": YOLO_LEAST_SCORE}
    Manifest.model_validate({"kind": "boxes", "graphs": [graph], **about}).save(folder)


def find_model(site: Site, override: Path | None = None, exporter: Exporter | None = None) -> Path | None:
    """A folder stands for itself. A YOLO file, or a DETR's name on the hub, is made into one once."""
    path = site.model_folder(override)
    if name := hub_name(site, override):
        width, height = next((camera.size for camera in site.cameras.values() if camera.size), (4, 3))
        size_px = (
            32 * round((HUB_PIXELS * width / height) ** 0.5 / 32),
            32 * round((HUB_PIXELS * height / width) ** 0.5 / 32),
        )
        folder = cache_folder("models") / "{}-{}x{}".format(name.replace("/", "--"), *size_px)
        if not (folder / MANIFEST_FILE).exists():
            if exporter is None:
                raise UserError(f"{name} is not exported on this machine; put it here with `sigmatrack deploy`")
            with _filling(folder) as staging:
                exporter(name, size_px, staging)
        return folder
    if path and path.suffix.lower() == ".onnx" and not (path.parent / MANIFEST_FILE).exists():
        folder = cache_folder("models") / f"yolo-{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
        if not (folder / MANIFEST_FILE).exists():
            with _filling(folder) as staging:
                _wrap_yolo(path, staging)
        return folder
    return path
