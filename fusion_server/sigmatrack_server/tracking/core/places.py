"""Each camera's map of the floor: how often it misses what is in a place, cuts it off, or reports what is not there.

The map is a grid that repeats every `PLACES_SIDE` cells. A camera's reach is a box around all that it may see.
"""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid
from sigmatrack_server.tracking.core.layout import box, put_box, vec
from sigmatrack_server.tracking.core.state import (
    Camera,
    Place,
    Setup,
    State,
    detection_rows,
)
from sigmatrack_server.tracking.matrix import (
    Vec,
    clip,
)


@kernel
def place_at(state: State, camera_id: int, p: Vec) -> Place:
    side_m = state.setup[0].place_m
    row, column = math.floor(p[1] / side_m) % limits.PLACES_SIDE, math.floor(p[0] / side_m) % limits.PLACES_SIDE
    return state.places[camera_id][row][column]


@kernel
def extend_reach(setup: Setup, camera: Camera, p: Vec) -> None:
    """To a place where it has detected something. A stray detection far off counts as on the site's edge."""
    least_x, least_y, most_x, most_y = box(setup.bounds_m)
    within = clip(p[0], least_x, most_x), clip(p[1], least_y, most_y)
    put_box(camera.reach_m, grid.union(box(camera.reach_m), grid.around(within, setup.place_m)))


@kernel
def detection_rate(place: Place, usual: float) -> float:
    """Of objects in plain view there. The `usual` rate holds until a few were looked for."""
    return (place.detections + usual * const.PRIOR_SAMPLES) / (place.looks + const.PRIOR_SAMPLES)


@kernel
def count_looks(place: Place, looks: float, detections: float) -> None:
    kept = 1 / (1 + looks * const.PRIOR_SAMPLES / const.MEMORY)  # furniture moves, and few objects pass any one place
    place.looks, place.detections = kept * place.looks + looks, kept * place.detections + detections


@kernel
def cut_rate(place: Place, usual: float) -> float:
    """The share of the detections there that are cut off. Those behind one desk all seem to stand along its edge."""
    return (place.cuts + usual * const.PRIOR_SAMPLES) / (place.reports + const.PRIOR_SAMPLES)


@kernel
def count_cut(place: Place, weight: float, cut: float) -> None:
    kept = 1 / (1 + weight * const.PRIOR_SAMPLES / const.MEMORY)
    place.reports, place.cuts = kept * place.reports + weight, kept * place.cuts + weight * cut


@kernel
def clutter_density(state: State, camera_id: int, p: Vec) -> float:
    """False detections per m^2 and frame: the camera's mean, times (1 + counted here) / (1 + expected here).

    That is the posterior mean of a Poisson rate whose prior is exponential.
    """
    camera, (least_x, least_y, most_x, most_y) = state.cameras[camera_id], box(state.cameras[camera_id].reach_m)
    if camera.clutter <= 1:  # one says nothing, since the first detection of any object is unexplained
        return 0.0
    per_m2 = (camera.clutter - 1) / ((most_x - least_x) * (most_y - least_y))
    expected = per_m2 * state.setup[0].place_m ** 2
    return per_m2 / camera.frames * (1 + place_at(state, camera_id, p).clutter) / (1 + expected)


@kernel
def is_haunted(state: State, camera_id: int, p: Vec) -> bool:
    """Whether the camera has a false detection there in most of its frames."""
    return place_at(state, camera_id, p).clutter > const.LIKELY * state.cameras[camera_id].frames


@kernel
def count_clutter(state: State, camera_id: int, p: Vec, detections: float) -> None:
    place_at(state, camera_id, p).clutter += detections
    state.cameras[camera_id].clutter += detections
    extend_reach(state.setup[0], state.cameras[camera_id], p)


@kernel
def count_frame(state: State, camera_id: int) -> None:
    """Each detection of a frame that is settled counts as far as nothing else explains it, and as its score is high.

    The counts are halved whenever they span `MEMORY` frames, so that they follow a change.
    """
    camera = state.cameras[camera_id]
    for row in detection_rows(camera):
        detection = state.detections[row]
        unexplained = detection.background / (detection.clutter + detection.messages)
        if unexplained > const.NEGLIGIBLE:
            count_clutter(state, camera_id, vec(detection.z), unexplained * detection.stated.score)
    camera.frames += 1
    if camera.frames >= const.MEMORY:
        camera.frames, camera.clutter = camera.frames / 2, camera.clutter / 2
        for row in range(limits.PLACES_SIDE):
            for column in range(limits.PLACES_SIDE):
                state.places[camera_id][row][column].clutter /= 2
