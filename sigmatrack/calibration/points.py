"""One camera from floor points and their pixels, with a message for each usual mistake."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from common.errors import UserError
from common.geometry import Camera, rescale_pixels
from common.observations import Array
from common.site import CALIBRATION_KEYS, MAX_POINTS, CameraConfig, Site
from common.tables import read_table
from edge_node.detector import check_picture
from sigmatrack.calibration.solve import project, solve_camera

TOLERANCE = 0.012  # picture widths by which a point may miss
THINNEST = 0.03  # the points' spread across their line, over that along it
SUSPECTS = 6


class Points(NamedTuple):
    names: list[str]  # for messages
    pixels: Array  # (n, 2)
    floor_m: Array  # (n, 2)
    size_px: tuple[int, int]  # of the picture that `pixels` are in

    def label(self, index: int) -> str:
        return "{} at ({:g}, {:g})".format(self.names[index], *self.floor_m[index])


class Fit(NamedTuple):
    keys: dict[str, Any]  # for the site file
    camera: Camera
    errors_m: Array  # each point's, on the floor
    errors_px: Array


def on_floor(floor_m: Array, height_m: float = 0.0) -> Array:
    return np.column_stack([floor_m, np.full(len(floor_m), height_m)])


def stored_points(config: CameraConfig) -> Points | None:
    if not (config.points and config.size):
        return None
    rows = np.array(config.points)
    return Points([f"point {number + 1}" for number in range(len(rows))], rows[:, :2], rows[:, 2:], config.size)


def read_points(path: Path, site: Site, camera: str | None) -> dict[str, tuple[list[str], Array, Array]]:
    """Names, pixels and floor points by camera, from a table of camera,u,v,x,y. With `camera`, only that one's."""
    table = read_table(path, ("u", "v", "x", "y"))
    rows = np.column_stack([table.numbers(column) for column in "uvxy"])
    only = camera or (site.camera_names[0] if len(site.cameras) == 1 else "")
    spelled = {name.lower(): name for name in site.cameras} | {name: name for name in site.cameras}
    cells = table.text("camera") if "camera" in table else [only] * len(table)
    owners = np.array([spelled.get(cell, spelled.get(cell.lower(), "")) for cell in cells], str)
    table.require(owners != "", f"give the row a camera of the site file: {', '.join(site.camera_names[:20])}")
    found = {name: np.flatnonzero(owners == name) for name in ([camera] if camera else site.cameras) if name in owners}
    if not found:
        raise UserError(f"{path} has no point{f' of camera {camera!r}' if camera else ''}; add rows of camera,u,v,x,y")
    return {
        name: ([f"line {table.lines[n]}" for n in own], rows[own, :2], rows[own, 2:]) for name, own in found.items()
    }


def _check_places(site: Site, points: Points) -> None:
    if not 4 <= len(points.names) <= MAX_POINTS:
        raise UserError(
            f"it has {len(points.names)} points; give 4 to {MAX_POINTS}, spread over the floor that it sees"
        )
    outside = np.abs((points.pixels + 0.5) / points.size_px - 0.5).max(axis=1)
    if outside.max() > 0.51:
        picture = "{} x {}".format(*points.size_px)
        raise UserError(f"{points.label(int(outside.argmax()))} lies outside its picture of {picture}; check u and v")
    low, high = np.reshape(site.bounds, (2, 2))
    beyond = np.abs(points.floor_m - (low + high) / 2).max(axis=1) / (high - low).max()
    if beyond.max() > 3:
        worst = int(beyond.argmax())
        unit = next(
            (
                u
                for u, per in (("cm", 100), ("mm", 1000))
                if np.abs(points.floor_m[worst] / per - (low + high) / 2).max() < (high - low).max()
            ),
            None,
        )
        cause = f"it looks like {unit}, so write it in metres" if unit else "check it, and the site's bounds"
        raise UserError(f"{points.label(worst)} lies far outside the bounds; {cause}")
    # A homography needs four points of which no three are on a line.
    for left_out in range(len(points.names)):
        rest = np.delete(points.floor_m, left_out, axis=0)
        _, spread, axes = np.linalg.svd(rest - rest.mean(axis=0), full_matrices=False)
        if spread[1] <= THINNEST * spread[0]:
            middle = int(np.argsort(rest @ axes[0])[len(rest) // 2])
            worst = middle + (middle >= left_out)
            raise UserError(
                f"the points are collinear, or all but one are; move {points.label(worst)} well off their line"
            )


def _solve(points: Points, lens: tuple[Array, Array] | None) -> tuple[CameraConfig, Array, bool]:
    """The fit, each point's error in pixels, and whether the camera is above the floor."""
    world_m = on_floor(points.floor_m)
    config = solve_camera(world_m, points.pixels, points.size_px, lens, max(1.0, points.size_px[0] / 1000))
    pose = np.concatenate([np.array(config.rotation), np.array(config.translation)])
    errors = np.hypot(*(project(world_m, pose, np.array(config.matrix), np.array(config.distortion)) - points.pixels).T)
    camera_from_world = cv2.Rodrigues(pose[:3])[0]
    errors[world_m @ camera_from_world[2] + pose[5] <= 0] = np.inf
    return config, errors, bool((camera_from_world.T @ pose[3:])[2] < 0)


def _diagnose(points: Points, lens: tuple[Array, Array] | None, errors: Array, above: bool) -> UserError:
    tolerance_px, worst, count = TOLERANCE * points.size_px[0], int(errors.argmax()), len(errors)
    if errors.max() < tolerance_px and not above:
        swap = "; with four points, two opposite ones may also be swapped" * (count == 4)
        return UserError(
            f"the points put the camera below the floor, so the map is mirrored (the worst is {points.label(worst)}); "
            f"seen from above, y must lie to the left of x{swap}"
        )
    suspects = np.argsort(-errors)[: count if count <= 2 * SUSPECTS else SUSPECTS]
    swaps = []
    for i, j in itertools.combinations(sorted(suspects.tolist()), 2):
        order = np.arange(count)
        order[[i, j]] = j, i
        _, after, upright = _solve(points._replace(pixels=points.pixels[order]), lens)
        swaps.append((after.max() if upright else np.inf, i, j))
    if (best := min(swaps))[0] < tolerance_px:
        return UserError(f"{points.label(best[1])} and {points.label(best[2])} seem swapped; exchange them")
    if count > 5:
        kept = [np.arange(count) != suspect for suspect in suspects]
        rests = [points._replace(pixels=points.pixels[rows], floor_m=points.floor_m[rows]) for rows in kept]
        worst = int(suspects[np.argmin([_solve(rest, lens)[1].max() for rest in rests])])
    return UserError(f"the points fit no camera, and the worst is {points.label(worst)}; check it, or import the lens")


def fit_camera(site: Site, name: str, points: Points) -> Fit:
    """With the site file's lens, unless it has none or that was only estimated."""
    config, lens = site.camera(name), None
    try:
        _check_places(site, points)
        if config.matrix and config.size and not config.estimated_lens:
            check_picture(name, config.size, points.size_px)
            pixels = rescale_pixels(points.pixels, np.divide(config.size, points.size_px))
            points, lens = (
                points._replace(pixels=pixels, size_px=config.size),
                (np.array(config.matrix), np.array(config.distortion)),
            )
        fitted, errors_px, above = _solve(points, lens)
        if errors_px.max() > TOLERANCE * points.size_px[0] or not above:
            raise _diagnose(points, lens, errors_px, above)
    except cv2.error:
        raise UserError(f"camera {name!r}: its points lie too close together in the picture; spread them out") from None
    except UserError as error:
        raise UserError(f"camera {name!r}: {error}") from None
    camera = Camera(site.with_camera(name, fitted), name)
    keys = fitted.model_dump(include=set(CALIBRATION_KEYS[3:] if lens else CALIBRATION_KEYS))
    keys |= {"estimated_lens": None if lens else True, "points": np.hstack([points.pixels.round(2), points.floor_m])}
    return Fit(keys, camera, np.hypot(*(camera.to_floor(points.pixels) - points.floor_m).T), errors_px)


def summary(name: str, points: Points, fit: Fit) -> str:
    worst, (x, y, z) = int(np.argmax(fit.errors_px)), fit.camera.centre_m
    return (
        f"{name}: {len(points.names)} points, {100 * np.sqrt(np.nanmean(fit.errors_m**2)):.1f} cm off on the floor and "
        f"{np.sqrt(np.mean(fit.errors_px**2)):.1f} px in the picture; the worst is {points.label(worst)}. "
        f"It stands at ({x:.2f}, {y:.2f}), {z:.2f} m high."
    )
