"""What `sigmatrack calibrate` does to a site file without its page."""

from __future__ import annotations

import logging
import re
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.geometry import Camera
from common.keys import file_stem
from common.site import CALIBRATION_KEYS, Site, load_site
from common.tables import read_table
from sigmatrack.aruco import MarkerFinder
from sigmatrack.calibration.lenses import is_zed_file, read_lens
from sigmatrack.calibration.points import Points, fit_camera, read_points, stored_points, summary
from sigmatrack.calibration.site_file import edit_cameras
from sigmatrack.calibration.stills import find_still, picture_size, still

log = logging.getLogger(__name__)


def import_lens(path: Path, name: str, file: Path, stills: Path | None, units: str | None = None) -> None:
    site = load_site(path)
    config, image = site.camera(name), find_still(site, name, stills)
    own_px = (image.shape[1], image.shape[0]) if image is not None else None
    lens = read_lens(file, config.size or own_px, units)
    keys = lens.model_dump(include=set(CALIBRATION_KEYS)) | {"estimated_lens": None, "points": None}
    if is_zed_file(file) and re.search(r"^zed://|\.svo2?$", config.source, re.IGNORECASE):
        if config.rectified:
            raise UserError(
                f"{file} is for raw frames, and camera {name!r} has rectified = true; use its snapshot's lens"
            )
        if config.rectified is None and config.calibrated:
            raise UserError(
                f"{file} is for raw frames, and camera {name!r} was calibrated on rectified ones; "
                "remove its calibration, set rectified = false and take a new snapshot"
            )
        keys["rectified"] = False
    elif config.source.lower().startswith("zed://") and config.rectified is None and any(lens.distortion or ()):
        keys["rectified"] = False  # rectified frames have no distortion
    if lens.calibrated:
        Camera(site.with_camera(name, lens), name)
    elif points := stored_points(config):
        known = config.model_copy(update={"estimated_lens": False})
        keys |= fit_camera(
            site.model_copy(update={"cameras": {name: known}}).with_camera(name, lens), name, points
        ).keys
    elif config.calibrated:
        keys |= {"rotation": config.rotation, "translation": config.translation}
        log.warning("%s: its pose was found with another lens; give its floor points again", name)
    edit_cameras(path, {name: keys})
    log.info("%s: took the lens%s of %s", name, " and the pose" * lens.calibrated, file)


def take_makers_lenses(path: Path, stills: Path | None) -> Site:
    """The site, after cameras without a lens have got the one that `edge snapshot` left beside their picture."""
    site = load_site(path)
    for name, config in site.cameras.items():
        file = (stills or site.path(".")) / f"{file_stem(name)}.lens.yml"
        if config.matrix is None and file.exists():
            import_lens(path, name, file, stills)
    return load_site(path)


def _fit_all(path: Path, site: Site, points: dict[str, Points]) -> None:
    """The file changes only if every camera fits."""
    fits = {name: fit_camera(site, name, each) for name, each in points.items()}
    edit_cameras(path, {name: fit.keys for name, fit in fits.items()})
    for name, fit in fits.items():
        print(summary(name, points[name], fit))


def from_pairs(path: Path, file: Path, camera: str | None, stills: Path | None) -> None:
    site = take_makers_lenses(path, stills)
    found = read_points(file, site, camera)
    _fit_all(path, site, {name: Points(*each, picture_size(site, name, stills)) for name, each in found.items()})


def from_markers(path: Path, file: Path, camera: str | None, stills: Path | None, dictionary: str) -> None:
    site, table, finder = take_makers_lenses(path, stills), read_table(file, ("id", "x", "y")), MarkerFinder(dictionary)
    ids, floor_m = table.numbers("id"), np.column_stack([table.numbers("x"), table.numbers("y")])
    table.require(np.isin(np.arange(len(ids)), np.unique(ids, return_index=True)[1]), "this id is listed twice")
    points = {}
    for name in [camera] if camera else site.camera_names:
        centres = finder.centres(image := still(site, name, stills))
        seen = np.isin(ids, list(centres))
        if seen.sum() < 4:
            raise UserError(
                f"camera {name!r} sees {seen.sum()} of the listed markers, and needs 4; "
                "lay more or larger ones near it, check --dictionary, or name each other camera with --camera"
            )
        pixels = np.array([centres[int(number)] for number in ids[seen]])
        points[name] = Points([f"marker {n:g}" for n in ids[seen]], pixels, floor_m[seen], image.shape[1::-1])
    _fit_all(path, site, points)
