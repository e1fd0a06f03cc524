"""Each camera's map of the floor: its misses, cut-off bodies and false detections, and where things appear.

A camera's reach is a box around all that it may see. The map is a grid of `PLACES_SIDE` cells that repeats, and its
cells are so large that it spans the reach.
"""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid
from sigmatrack_server.tracking.core.layout import Box, box, put_box, vec
from sigmatrack_server.tracking.core.state import (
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
    side_m = state.cameras[camera_id].place_m
    row, column = math.floor(p[1] / side_m) % limits.PLACES_SIDE, math.floor(p[0] / side_m) % limits.PLACES_SIDE
    return state.places[camera_id][row][column]


@kernel
def _around(setup: Setup, p: Vec) -> Box:
    """A stray point far off counts as on the site's edge."""
    least_x, least_y, most_x, most_y = box(setup.bounds_m)
    return grid.around((clip(p[0], least_x, most_x), clip(p[1], least_y, most_y)), setup.place_m)


@kernel
def extend_reach(state: State, camera_id: int, p: Vec) -> None:
    """To a place where the camera has seen a track. A map that no longer spans it starts anew, with larger cells."""
    camera = state.cameras[camera_id]
    least_x, least_y, most_x, most_y = reach = grid.union(box(camera.reach_m), _around(state.setup[0], p))
    put_box(camera.reach_m, reach)
    needed_m = max(most_x - least_x, most_y - least_y) / limits.PLACES_SIDE
    if needed_m > camera.place_m:
        camera.place_m = max(needed_m, 3 / 2 * camera.place_m)
        for place in state.places[camera_id].flat:
            place.looks = place.detections = place.reports = place.cuts = place.clutter = place.births = 0.0


@kernel
def detection_rate(place: Place, usual: float) -> float:
    """Of objects in plain view there. The `usual` rate holds until a few were looked for."""
    return (place.detections + usual * const.PRIOR_SAMPLES) / (place.looks + const.PRIOR_SAMPLES)


@kernel
def count_looks(place: Place, looks: float, detections: float) -> None:
    kept = 1 / (1 + looks / const.SHORT_MEMORY)  # furniture moves, and few objects pass any one place
    place.looks, place.detections = kept * place.looks + looks, kept * place.detections + detections


@kernel
def cut_rate(place: Place, usual: float) -> float:
    """The share of the detections there that are cut off. Those behind one desk all seem to stand along its edge."""
    return (place.cuts + usual * const.PRIOR_SAMPLES) / (place.reports + const.PRIOR_SAMPLES)


@kernel
def count_cut(place: Place, weight: float, cut: float) -> None:
    kept = 1 / (1 + weight / const.SHORT_MEMORY)
    place.reports, place.cuts = kept * place.reports + weight, kept * place.cuts + weight * cut


@kernel
def clutter_density(state: State, camera_id: int, p: Vec) -> float:
    """False detections per m^2 and frame: the camera's mean, times (1 + counted here) / (1 + expected here).

    That is the posterior mean of a Poisson rate whose prior is exponential.
    """
    camera = state.cameras[camera_id]
    least_x, least_y, most_x, most_y = grid.union(box(camera.reach_m), box(camera.cluttered_m))
    if camera.clutter <= 1:  # one says nothing, since the first detection of any object is unexplained
        return 0.0
    per_m2 = (camera.clutter - 1) / ((most_x - least_x) * (most_y - least_y))
    expected = per_m2 * camera.place_m**2
    return per_m2 / camera.frames * (1 + place_at(state, camera_id, p).clutter) / (1 + expected)


@kernel
def birth_density(state: State, camera_id: int, p: Vec) -> float:
    """New objects per m^2 and frame. The first in a place may have been there from the start, and says nothing."""
    camera, births = state.cameras[camera_id], place_at(state, camera_id, p).births
    return (births - 1) / ((camera.frames + const.SHORT_MEMORY) * camera.place_m**2) if births > 1 else 0.0


@kernel
def count_birth(state: State, camera_id: int, p: Vec) -> None:
    place_at(state, camera_id, p).births += 1


@kernel
def count_clutter(state: State, camera_id: int, p: Vec, detections: float) -> None:
    place_at(state, camera_id, p).clutter += detections
    camera = state.cameras[camera_id]
    camera.clutter += detections
    put_box(camera.cluttered_m, grid.union(box(camera.cluttered_m), _around(state.setup[0], p)))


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
        for place in state.places[camera_id].flat:
            place.clutter, place.births = place.clutter / 2, place.births / 2
