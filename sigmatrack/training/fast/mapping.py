"""An uncalibrated camera's map from pixels to the floor, learned from where the truth says that objects were."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from common.errors import UserError
from common.geometry import Camera
from common.observations import Array
from common.site import CameraConfig, Site
from sigmatrack.calibration.solve import solve_camera
from sigmatrack.truth import Poses, by_instant

MAX_PAIRS = 20_000
MIN_PLACES = 25  # distinct places at which the map must hold
MIN_SHARE = 0.25  # of the objects in view that must have a sighting
GATES = (0.03, 0.02, 0.012, 0.008)  # picture widths within which a sighting is an object's, round by round


class Pairs(NamedTuple):
    """Every sighting with every object of its frame."""

    points_m: Array  # (n, 3)
    pixels: Array  # (n, 2)
    deviation_px: Array
    pose: Array  # which row of the truth


def pair_up(sightings: list[Array], poses: Poses, heights_m: Array) -> Pairs:
    """For each frame's sightings (n, 3) of x, y and deviation, which lie `heights_m` (by kind) above the floor."""
    rows, seen = [np.zeros(0, int)], [np.zeros((0, 3))]
    for found, part in zip(sightings, by_instant(poses.instant, len(sightings)), strict=True):
        present = part.start + np.flatnonzero(~poses.uncertain[part])
        rows.append(np.repeat(present, len(found)))
        seen.append(np.tile(found, (len(present), 1)))
    pose, sighting = np.concatenate(rows), np.concatenate(seen)
    points_m = np.column_stack([poses.position_m[pose], heights_m[poses.kind[pose]]])
    return Pairs(points_m, sighting[:, :2], sighting[:, 2], pose)


def _distinct(pairs: Pairs, rows: Array, width_px: int) -> Array:
    """One of the rows for each place, so that a parked object does not outvote a moving one."""
    floor_cell_m = np.ptp(pairs.points_m[:, :2], axis=0).max() / 100 + 1e-9
    cells = np.column_stack([pairs.points_m[rows, :2] / floor_cell_m, pairs.pixels[rows] / (width_px / 100)])
    return rows[np.unique(np.floor(cells), axis=0, return_index=True)[1]]


def _by_consensus(pairs: Pairs, width_px: int) -> Array:
    """The pairs that one homography explains."""
    rows = _distinct(pairs, np.arange(min(len(pairs.pose), 10 * MAX_PAIRS)), width_px)
    rows = np.random.default_rng(0).permutation(rows)[:MAX_PAIRS]
    floor_m = pairs.points_m[rows, :2] - pairs.points_m[rows, :2].mean(axis=0)
    found = cv2.findHomography(floor_m, pairs.pixels[rows], cv2.USAC_DEFAULT, 0.012 * width_px, None, 300_000, 0.9999)
    return rows[:0] if found[0] is None else rows[found[1].ravel() > 0]


def agreeing(pairs: Pairs, camera: Camera, gate: float = GATES[1]) -> tuple[Array, float]:
    """Each object's nearest sighting within the gate, and the share of the objects in view that have one."""
    expected = camera.project(pairs.points_m)
    distance = np.nan_to_num(np.hypot(*(expected - pairs.pixels).T), nan=np.inf)
    order = np.lexsort((distance, pairs.pose))
    nearest = order[np.unique(pairs.pose[order], return_index=True)[1]]
    in_view = nearest[((expected[nearest] > 0) & (expected[nearest] < camera.size_px)).all(axis=1)]
    near = in_view[distance[in_view] < gate * camera.size_px[0] + 2 * pairs.deviation_px[in_view]]
    return near, len(near) / max(1, len(in_view))


def learn_map(site: Site, name: str, pairs: Pairs, size_px: tuple[int, int]) -> CameraConfig:
    """The lens and pose that explain the most pairs. It starts from the site's calibration, if there is one."""
    if site.camera(name).calibrated:
        rows = agreeing(pairs, Camera(site, name))[0]
    else:
        rows = _by_consensus(pairs, size_px[0]) if len(pairs.pose) >= MIN_PLACES else pairs.pose
    for gate in GATES:
        if len(rows) < MIN_PLACES or len(rows := _distinct(pairs, rows, size_px[0])) < MIN_PLACES:
            break
        config = solve_camera(pairs.points_m[rows], pairs.pixels[rows], size_px, None, pairs.deviation_px[rows])
        try:
            rows, share = agreeing(pairs, Camera(site.with_camera(name, config), name), gate)
        except UserError:
            raise UserError(f"camera {name!r} sees the truth mirrored; give truth.csv right-handed, z up") from None
        if gate == GATES[-1] and share >= MIN_SHARE:
            return config
    raise UserError(
        f"camera {name!r} has no calibration, and what moves in its picture does not follow the truth; "
        "check that both use one clock and that the object covers its view, or calibrate it"
    )
