"""Making, growing and copying the state. Kernels allocate nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import Array
from sigmatrack_common.settings import Noise, TrackerSettings
from sigmatrack_common.site import Site
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.cameras import Calibration
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core import state as records
from sigmatrack_server.tracking.core.grid import Grid, empty_grid
from sigmatrack_server.tracking.core.layout import zeros
from sigmatrack_server.tracking.core.state import NONE, State

PER_TRACK = ("tracks", "measurements", "trails")
CHANGING = ("scan", "kinds", "cameras", "places", "frame_cameras", "detections", *PER_TRACK)  # and `track_grid`


def empty_state(kinds: int, cameras: int, capacity: int, trail_samples: int) -> State:
    """With room for `capacity` tracks, and as many detections in a scan."""
    return State(
        setup=zeros(records.Setup, 1),
        priors=zeros(Priors, 1),
        scan=zeros(records.Scan, 1),
        kinds=zeros(records.Kind, kinds),
        cameras=zeros(records.Camera, cameras),
        error_maps=np.zeros((cameras, limits.ERROR_MAP_SIDE, limits.ERROR_MAP_SIDE, limits.ERROR_MODES, 2)),
        places=zeros(records.Place, cameras, limits.PLACES_SIDE, limits.PLACES_SIDE),
        frame_cameras=np.zeros(cameras, int),
        detections=zeros(records.Detection, capacity),
        tracks=zeros(records.Track, capacity),
        measurements=zeros(records.Measurement, capacity, min(cameras, limits.MAX_MEASUREMENTS)),
        trails=zeros(records.TrailSample, capacity, trail_samples),
        track_grid=empty_grid(capacity),
        candidates=zeros(records.Candidate, capacity),
        hypotheses=zeros(records.Hypothesis, capacity, limits.MAX_HYPOTHESES),
        scratch_grid=empty_grid(capacity),
        found=np.zeros(capacity + 1, int),
    )


def _describe_kinds(kinds: Any, site: Site, settings: TrackerSettings, priors: Priors) -> None:
    for kind, name in zip(kinds, site.kinds, strict=True):
        size = site.objects[name]
        noise = (
            Noise(acceleration=settings.plain_acceleration) if settings.method == "plain" else settings.noise_of(name)
        )
        kind["length_m"] = (size.length + size.width) / 2
        kind["width_m"], kind["height_m"] = min(size.length, size.width), size.height
        kind["speed_factor"] = max(1.0, size.length / const.PERSON_LENGTH_M) ** const.SPEED_EXPONENT
        kind["acceleration"] = noise.acceleration or priors.acceleration_m2_s3 * kind["speed_factor"] ** 2
        kind["white"], kind["persistent"], kind["scale"] = noise.white, noise.persistent, noise.scale
        kind["label_variance_m2"] = noise.labels or 0.0


def initial_state(
    site: Site, settings: TrackerSettings, priors: Priors, trail_samples: int, trail_spacing_s: float
) -> State:
    """It has no cameras yet."""
    state = empty_state(len(site.kinds), 0, limits.FIRST_CAPACITY, trail_samples)
    setup, plain = state.setup, settings.method == "plain"
    setup["coast_s"], setup["recover_s"], setup["learn"] = settings.coast_s, settings.recover_s, settings.learn
    setup["single"], setup["plain"] = settings.single_object or plain, plain
    setup["bounds_m"], setup["trail_spacing_s"] = site.bounds, trail_spacing_s
    setup["place_m"] = const.PLACE_LENGTHS * min(size.length for size in site.objects.values())
    for name, value in priors._asdict().items():
        state.priors[name] = value
    state.scan["time_s"] = limits.BEFORE_ALL_S
    _describe_kinds(state.kinds, site, settings, priors)
    return state


def _copy_into(source: Any, target: Any) -> None:
    """Into the start of each axis. Records are copied as bytes, since NumPy would copy them field by field."""
    source, target = source.view(np.uint8), target.view(np.uint8)
    target[tuple(map(slice, source.shape))] = source


def _zeros_like(array: Any) -> Any:
    """NumPy's own would fill each field in turn."""
    return np.zeros(array.shape, array.dtype)


def _copy_contents(state: State, target: State) -> State:
    used_rows = dict.fromkeys(PER_TRACK, state.scan["track_count"][0])
    used_rows["detections"] = state.scan["detection_count"][0]
    for name in CHANGING:
        _copy_into(getattr(state, name)[: used_rows.get(name)], getattr(target, name))
    for name in Grid._fields:
        _copy_into(getattr(state.track_grid, name), getattr(target.track_grid, name))
    return target._replace(setup=state.setup, priors=state.priors)


def copied(state: State) -> State:
    """It shares what never changes, and the scratch space."""
    arrays = {name: _zeros_like(getattr(state, name)) for name in CHANGING}
    return _copy_contents(state, state._replace(track_grid=empty_grid(len(state.tracks)), **arrays))


def enlarged(state: State, capacity: int, cameras: int) -> State:
    """A copy with room for so many tracks and cameras."""
    larger = empty_state(len(state.kinds), cameras, capacity, state.trails.shape[1])
    mapped = np.flatnonzero(state.cameras["has_error_map"])
    larger.error_maps[mapped] = state.error_maps[mapped]
    return _copy_contents(state, larger)


def _first_reach(state: State, camera: Camera) -> Array:
    """Around the part of the site in which the camera sees the smallest kind at `SMALLEST_PX` or more."""
    size_m = np.maximum(state.kinds["length_m"], state.kinds["height_m"]).min()
    outline_m = camera.footprint(size_m * camera.matrix[0, 0] / const.SMALLEST_PX)
    within_m = outline_m.clip(*state.setup["bounds_m"].reshape(2, 2))
    margin_m = state.setup["place_m"][0]
    return np.concatenate([within_m.min(axis=0) - margin_m, within_m.max(axis=0) + margin_m])


def with_cameras(state: State, calibrations: Sequence[Calibration]) -> State:
    """A copy with more cameras, which get the next ids."""
    known = len(state.cameras)
    state = enlarged(state, len(state.tracks), known + len(calibrations))
    cameras, added = state.cameras, state.cameras[known:]
    # A track's id is a serial times the number of cameras, plus a camera's id. All ids to come must exceed all so far.
    ids_so_far = known * (cameras["serial"] + cameras["detection_count"]).max()
    cameras["serial"] = -(-ids_so_far // len(cameras))
    added["time_s"], added["compared_s"], added["ghost_s"], added["gap_s"] = -np.inf, -np.inf, -np.inf, np.inf
    added["scale"], added["repeated"], added["neighbour"] = 1.0, 1 / 2, NONE
    added["place_m"] = state.setup["place_m"]
    added["reach_m"] = added["cluttered_m"] = np.inf, np.inf, -np.inf, -np.inf
    for camera_id, (camera, ignored_px, own_error, shared_deviation_m) in enumerate(calibrations, known):
        record = cameras[:][camera_id]
        record["shared_variance_m2"] = shared_deviation_m**2
        if own_error:
            record["has_error_map"], record["error_region"] = True, own_error.region
            record["error_covariance"], state.error_maps[camera_id] = np.eye(limits.ERROR_MODES), own_error.modes_m
        if camera:
            rays = camera.rays(camera.border_px)
            record["calibrated"], record["fisheye"] = True, camera.fisheye
            record["centre_m"], record["camera_from_world"] = camera.centre_m, camera.camera_from_world
            record["picture"] = *rays.min(axis=0), *rays.max(axis=0)
            shares = (camera.rays(ignored_px) - rays.min(axis=0)) / np.ptp(rays, axis=0)
            columns, rows = (shares * limits.IGNORED_SIDE).clip(0, limits.IGNORED_SIDE - 1).astype(int).T
            record["ignored"][rows, columns] = 1
            record["reach_m"] = reach_m = _first_reach(state, camera)
            record["place_m"] = max(record["place_m"], (reach_m[2:] - reach_m[:2]).max() / limits.PLACES_SIDE)
    return state
