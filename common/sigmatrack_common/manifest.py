"""A model folder's manifest: what the graphs are, and what was fitted with them."""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Dict, List, Literal, Optional, Tuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sigmatrack_common.errors import UserError, read_text
from sigmatrack_common.observations import Array
from sigmatrack_common.schema import Schema, validate
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_common.site import CameraConfig, Site

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "weights.safetensors"
# A general detector's boxes depend on our own pre- and post-processing too. Count this up when those change, so that
# what was cached under the model's hash is made again, and the server names the nodes that are not upgraded.
BOX_PROCESSING_VERSION = 4

Family = Literal["detr", "rt-detr", "yolo"]
Layout = Literal["rows", "columns", "objectness", "corners", "centres"]


class Graph(Schema):
    """One ONNX file. Our own exports have static shapes, so each input size has its own."""

    file: str = Field(pattern=r"^[\w.-]+$")
    size: Tuple[PositiveInt, PositiveInt]  # width, height
    stride: Optional[PositiveInt] = None  # a YOLO of dynamic shape takes any multiples of this, up to `size`


class Looks(Schema):
    """The range of `sigmatrack_edge.detection.looks.measure` over a camera's training frames."""

    low: Tuple[float, float, float, float]
    high: Tuple[float, float, float, float]


class CameraFit(Schema):
    """What is particular to one camera."""

    graph: int = 0
    a: PositiveFloat = 1.0
    b: NonNegativeFloat = 0.0  # m^2
    looks: Optional[Looks] = None
    calibration: Optional[CameraConfig] = None  # fast: learned from the truth, where the site file had none
    row: NonNegativeInt = 0  # single-object: its adapter's row of the graph's output
    size: Optional[Tuple[PositiveInt, PositiveInt]] = None  # single-object: of the frames that trained that adapter

    def recalibrated(self, covariances_m2: Array) -> Array:
        return self.a * covariances_m2 + self.b * np.eye(2)


class TrainingSpan(Schema):
    """The stretch of one recording, on its own clock, that trained or validated the model."""

    site: str
    start: float
    end: float


class Manifest(Schema):
    format_version: int = FORMAT_VERSION
    kind: Literal["fast", "single-object", "boxes"]  # which adapter reads the graphs
    backbone: str = "fast"
    objects: List[str] = Field(min_length=1)  # in the order of the graph's presence channels
    graphs: List[Graph] = Field(min_length=1)
    network: Dict[str, float] = Field(default_factory=dict)  # fast: what rebuilds the network around the weights
    least_score: float = Field(default=0.0, ge=0, le=1)  # a detection below it is not sent
    family: Optional[Family] = None  # boxes: whose pre- and post-processing it needs; 0.2.0 wrote none
    layout: Optional[Layout] = None  # boxes: of the graph's output
    centred: Optional[bool] = None  # yolo: whether the picture lies in the input's middle, or else at its top left
    max_fps: Optional[PositiveFloat] = None  # a file's frames are thinned to this
    bounds: Optional[Tuple[float, float, float, float]] = None  # single-object: what the head is scaled to
    views: Dict[str, CameraFit] = Field(default_factory=dict)
    tracker: TrackerSettings = TrackerSettings()
    trained_on: List[TrainingSpan] = Field(default_factory=list)

    def save(self, folder: Path) -> None:
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=2, exclude_none=True) + "\n", encoding="utf-8")


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise UserError(f"{folder} is not a model folder (no {MANIFEST_FILE}); make one with `sigmatrack train`")
    try:
        table = json.loads(read_text(path, limit_bytes=16 << 20))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON: {error}; copy the model folder again") from None
    version = table.get("format_version") if isinstance(table, dict) else None
    if version != FORMAT_VERSION:
        raise UserError(f"{path}: format version {version} is not {FORMAT_VERSION}; upgrade Sigmatrack")
    manifest = validate(Manifest, table, path)
    for graph in manifest.graphs:
        if not (folder / graph.file).is_file():
            raise UserError(f"{folder / graph.file} is missing; copy the whole model folder")
    if not all(0 <= view.graph < len(manifest.graphs) for view in manifest.views.values()):
        raise UserError(f"{path}: a view names a graph that the model lacks; copy the model folder again")
    return manifest


def model_hash(folder: Path) -> str:
    """A short digest of everything in the folder that decides what a node sends."""
    manifest = load_manifest(folder)
    digest = hashlib.sha256(
        json.dumps(manifest.model_dump(include={"kind", "objects", "views", "least_score", "bounds"})).encode()
    )
    if manifest.kind == "boxes":
        digest.update(bytes([BOX_PROCESSING_VERSION]))
    for graph in manifest.graphs:
        digest.update((folder / graph.file).read_bytes())
    return digest.hexdigest()[:12]


def hub_name(site: Site, override: Path | None) -> str | None:
    """The model's name, if it is that of a DETR on the hub and not a path."""
    name, path = str(override or site.model), site.model_folder(override)
    return (
        name if path and re.fullmatch(r"\w[\w-]*/[\w.-]*detr[\w.-]*", name, re.I) and not path.parent.exists() else None
    )


def tracker_settings(site: Site, model: str | os.PathLike[str] | None = None) -> TrackerSettings:
    """The site file's `[tracker]` keys, over the settings fitted with `model` or the site's own, over the defaults."""
    folder = site.model_folder(override := Path(model) if model else None)
    general = folder is None or hub_name(site, override) or folder.suffix.lower() == ".onnx"  # nothing was fitted
    fitted = load_manifest(folder).tracker if folder and not general else TrackerSettings()
    settings = fitted.model_copy(update={key: getattr(site.tracker, key) for key in site.tracker.model_fields_set})
    noises = dict(settings.noise)  # the labels' error is a fact about the model, and stays unless it is set itself
    for kind, noise in fitted.noise.items():
        if noise.labels is not None and settings.noise_of(kind).labels is None:
            noises[kind] = settings.noise_of(kind).model_copy(update={"labels": noise.labels})
    return settings.model_copy(update={"noise": noises})
