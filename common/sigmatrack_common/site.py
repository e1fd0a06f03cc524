"""The site file: one description of a place for nodes, the server and the offline tools."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Dict, List, Optional, Tuple, Union

import tomli
from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr, StrictInt, field_validator, model_validator

from sigmatrack_common.errors import UserError, read_text
from sigmatrack_common.schema import Schema, validate
from sigmatrack_common.settings import TrackerSettings

MAX_CAMERAS = 10_000
MAX_KINDS = 64
MAX_POINTS = 500
LEAST_PIXEL, MAX_PIXEL = 20, 10**6  # that a polygon in pixels reaches to
MAX_NAME_LENGTH = 64
FISHEYE_TERMS = 4
MAX_COORDINATE_M = 100_000.0  # float32 on the wire still resolves 8 mm here

CALIBRATION_KEYS = ("size", "matrix", "distortion", "fisheye", "rotation", "translation")
POSE_KEYS = ("rotation", "translation")

Point = Tuple[float, float]
Vector = Tuple[float, float, float]

EXAMPLES = {
    "name": 'name = "lab"',
    "bounds": "bounds = [0.0, 0.0, 5.0, 7.0] (x min, y min, x max, y max in metres)",
    "model": 'model = "models/lab"',
    "objects": "[objects.person] with length, width and height",
    "cameras": "[cameras.n1] with a source",
    "length": "length = 0.5 (metres)",
    "width": "width = 0.5 (metres)",
    "height": "height = 1.75 (metres)",
    "classes": 'classes = ["car", "truck"], or by number, classes = [2, 7]',
    "source": 'source = "n1.mp4"',
    "fps": "fps = 15",
    "floor_deviation": "floor_deviation = 0.02 (metres)",
    "ignore": "ignore = [[[0, 0], [90, 0], [90, 60]]] (polygons, in pixels)",
    "delay": "delay = 0.07 (seconds)",
    "rectified": "rectified = false",
    "size": "size = [1920, 1080] (pixels)",
    "matrix": "matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]",
    "distortion": "distortion = [k1, k2, p1, p2, k3]",
    "fisheye": "fisheye = true",
    "pixel_aspect": "pixel_aspect = 2 (a pixel's width over its height)",
    "rotation": "rotation = [1.9, 0.0, 0.0] (a Rodrigues vector, world to camera)",
    "translation": "translation = [-2.5, 0.9, 0.5] (metres, world to camera)",
    "anchors": "[[anchors]] with x, y, lat and lon",
    "url": 'url = "mqtt://host:1883"',
    "polygon": "polygon = [[1, 1], [2, 1], [2, 2]]",
    "points": "points = [[0, 3], [2, 3]]",
}


class ObjectKind(Schema):
    """The size in metres of one kind of thing."""

    length: PositiveFloat
    width: PositiveFloat
    height: PositiveFloat
    classes: Optional[List[Union[StrictInt, str]]] = None  # a detector's that count as this kind, if not its own name

    @property
    def upright(self) -> bool:
        """Shaped like a person, not like a vehicle."""
        return self.height > 2 * max(self.length, self.width)


def _fault_in_pixels(polygon: List[Point], size_px: Optional[Tuple[int, int]]) -> Optional[str]:
    if not 3 <= len(polygon) <= MAX_POINTS:
        return f"needs 3 to {MAX_POINTS} corners"
    (xs, ys), (width, height) = zip(*polygon), size_px or (MAX_PIXEL, MAX_PIXEL)
    if max(map(abs, xs + ys)) > MAX_PIXEL or max(xs) <= 0 or max(ys) <= 0 or min(xs) >= width or min(ys) >= height:
        return "lies outside the picture"
    if max(xs + ys) < LEAST_PIXEL:
        return "seems to be in shares of the picture or in metres"
    x0, y0 = polygon[0]
    if all((ax - x0) * (by - y0) == (bx - x0) * (ay - y0) for (ax, ay), (bx, by) in zip(polygon, polygon[1:])):
        return "has no area"
    return None


class CameraConfig(Schema):
    """A source and, where known, its calibration in OpenCV's conventions."""

    source: str = Field(default="", repr=False)  # it may hold a password
    kind: Optional[str] = None  # of the objects in a file of boxes
    fps: Optional[PositiveFloat] = None
    delay: float = Field(default=0.0, ge=-5, le=5)  # seconds from the exposure to the frame's stamp
    rectified: Optional[bool] = None  # which of a ZED's pictures it gives
    size: Optional[Tuple[PositiveInt, PositiveInt]] = None
    matrix: Optional[Tuple[Vector, Vector, Vector]] = None
    distortion: Tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)
    fisheye: Optional[bool] = None  # the lens's model; without it a pinhole, unless floor points show otherwise
    pixel_aspect: Optional[float] = Field(default=None, ge=0.2, le=5)  # width over height, for estimating the lens
    rotation: Optional[Vector] = None
    translation: Optional[Vector] = None
    estimated_lens: bool = False  # from floor points, so calibrating again may change it
    points: List[Tuple[float, float, float, float]] = Field(default_factory=list, max_length=MAX_POINTS)  # u, v, x, y
    floor_deviation: Optional[float] = Field(default=None, ge=0, le=100)  # metres; in place of what `points` imply
    ignore: Optional[List[List[Point]]] = Field(default=None, max_length=MAX_POINTS)  # polygons of the picture

    @property
    def calibrated(self) -> bool:
        return self.rotation is not None

    @field_validator("distortion")
    @classmethod
    def _opencv_length(cls, values: Tuple[float, ...]) -> Tuple[float, ...]:
        if len(values) not in (4, 5, 8, 12, 14):
            raise ValueError(f"has {len(values)} numbers; give 4, 5, 8, 12 or 14, like {EXAMPLES['distortion']}")
        return values

    @model_validator(mode="after")
    def _ignored_pixels(self) -> CameraConfig:
        for number, polygon in enumerate(self.ignore or (), 1):
            if fault := _fault_in_pixels(polygon, self.size):
                raise ValueError(f"polygon {number} of 'ignore' {fault}; write {EXAMPLES['ignore']}")
        return self

    @model_validator(mode="after")
    def _whole_calibration(self) -> CameraConfig:
        if self.rotation is not None or self.translation is not None:
            for key in ("size", "matrix", "rotation", "translation"):
                if getattr(self, key) is None:
                    raise ValueError(f"the calibration lacks {key!r}; add {EXAMPLES[key]}")
        if self.fisheye and any(self.distortion[FISHEYE_TERMS:]):
            raise ValueError("a fisheye's distortion has four numbers, [k1, k2, k3, k4]")
        if self.matrix and not self.size:
            raise ValueError(f"'matrix' needs the size that it is for; add {EXAMPLES['size']}")
        if self.matrix and (min(self.matrix[0][0], self.matrix[1][1]) <= 0 or self.matrix[2] != (0, 0, 1)):
            raise ValueError(f"'matrix' is no camera matrix (transposed?); write {EXAMPLES['matrix']}")
        return self


class Zone(Schema):
    polygon: List[Point] = Field(min_length=3, max_length=MAX_POINTS)
    dwell: PositiveFloat = 10.0  # seconds inside that make a dwell event


class Line(Schema):
    points: List[Point] = Field(min_length=2, max_length=MAX_POINTS)


class Anchor(Schema):
    """A point of the floor whose WGS84 degrees are known."""

    x: float
    y: float
    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)


class HistorySettings(Schema):
    enabled: bool = True
    path: Optional[str] = None
    days: PositiveFloat = 30.0
    gigabytes: PositiveFloat = 10.0
    rate: float = Field(default=5.0, ge=0.1, le=50)  # a second, at which tracks are stored and events are decided


class MqttSettings(Schema):
    url: str = Field(repr=False)  # it may hold a password
    topic: Optional[str] = Field(default=None, pattern=r"^[^+#\x00]+$")
    rate: float = Field(default=5.0, ge=0.01, le=100)  # tracks messages a second


class Site(Schema):
    name: str = "site"
    bounds: Tuple[float, float, float, float]
    model: Optional[str] = None
    motion: Optional[str] = None
    max_fps: Optional[PositiveFloat] = None  # of a video file, for the detector
    plan: Optional[str] = None  # a picture that covers the bounds
    objects: Dict[str, ObjectKind] = Field(min_length=1, max_length=MAX_KINDS)
    cameras: Dict[str, CameraConfig] = Field(min_length=1, max_length=MAX_CAMERAS)
    zones: Dict[str, Zone] = Field(default_factory=dict, max_length=MAX_CAMERAS)
    lines: Dict[str, Line] = Field(default_factory=dict, max_length=MAX_CAMERAS)
    anchors: List[Anchor] = Field(default_factory=list, max_length=MAX_POINTS)
    history: HistorySettings = HistorySettings()
    mqtt: Optional[MqttSettings] = None
    tracker: TrackerSettings = TrackerSettings()  # the keys that are given override the model's
    _folder: Path = PrivateAttr(default_factory=Path)

    @field_validator("bounds")
    @classmethod
    def _ordered(cls, bounds: Tuple[float, ...]) -> Tuple[float, ...]:
        if bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
            raise ValueError(f"each minimum must be below its maximum; write {EXAMPLES['bounds']}")
        if max(map(abs, bounds)) > MAX_COORDINATE_M:
            raise ValueError(f"reaches past {MAX_COORDINATE_M:.0f} m; use metres from an origin near the site")
        return bounds

    @field_validator("objects", "cameras", "zones", "lines")
    @classmethod
    def _readable_names(cls, tables: dict) -> dict:
        for name in tables:
            if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
                raise ValueError(f"rename {name[:80]!r}: a name is 1 to {MAX_NAME_LENGTH} printable characters")
        return tables

    @property
    def kinds(self) -> list[str]:
        """Names of the kinds, sorted. An observation's `kind` is an index into this."""
        return sorted(self.objects)

    @property
    def camera_names(self) -> list[str]:
        """Sorted, so that tracks don't depend on the order of the file. The tracker numbers cameras by this."""
        return sorted(self.cameras)

    def path(self, relative: str) -> Path:
        """A path as written in the site file, with either kind of slash."""
        return self._folder / relative.replace("\\", "/")

    def camera(self, name: str) -> CameraConfig:
        if name not in self.cameras:
            raise UserError(f"the site has no camera {name!r}; use one of {', '.join(list(self.cameras)[:20])}")
        return self.cameras[name]

    def with_camera(self, name: str, calibration: CameraConfig) -> Site:
        """This site with the camera's lens and pose taken from `calibration`."""
        config = self.camera(name).model_copy(update=calibration.model_dump(include=set(CALIBRATION_KEYS)))
        return self.model_copy(update={"cameras": {**self.cameras, name: config}})

    def model_folder(self, override: Path | None = None) -> Path | None:
        return override or (self.path(self.model) if self.model else None)


def site_file(path: Path) -> Path:
    return path / "site.toml" if path.is_dir() else path


def load_site(path: str | os.PathLike[str]) -> Site:
    """Read a site file, or the `site.toml` in a recording's folder."""
    path = site_file(Path(path))
    try:
        table = tomli.loads(read_text(path, limit_bytes=16 << 20))
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: not valid TOML: {error}; mend that line") from None
    site = validate(Site, table, path, EXAMPLES)
    site._folder = path.parent
    return site
