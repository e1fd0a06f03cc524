"""What one camera keeps reporting where others see nothing: a poster, or what a frozen or turned camera sees.

A ghost is tracked, so that its detections disturb no other track, but it stays tentative and is never reported. Each
track gathers `support_s`: time in which several cameras detected it, less time in which it was disputed. A track that
has moved, or has full support, is real. It stays so when it then stops where only one camera sees it, unless that is
just where the camera has had a ghost.
"""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import places
from sigmatrack_server.tracking.core.layout import put_vec, vec
from sigmatrack_server.tracking.core.rest import is_resting
from sigmatrack_server.tracking.core.state import (
    NONE,
    Camera,
    State,
)
from sigmatrack_server.tracking.matrix import dot, minus


@kernel
def _witnesses(state: State, index: int) -> tuple[int, int]:
    """How many trusted cameras detected the track in their last frames, and one that did, if possible of those."""
    count, witness = 0, NONE
    for slot in range(state.tracks[index].measurement_count):
        measurement = state.measurements[index][slot]
        if measurement.probability > const.LIKELY:
            trusted = not state.cameras[measurement.camera].suspect
            count += trusted
            if trusted or witness == NONE:
                witness = measurement.camera
    return count, witness


@kernel
def _disputed(state: State, index: int) -> tuple[bool, bool]:
    """Whether the trusted cameras that missed the track would likely have seen a real object: now, and uncovered.

    A wall may stand in the way of a camera that has seen nothing there, so it takes two of those. And one camera's
    word counts for little against a kind whose real objects mostly rest, as parked things behind a rack do.
    """
    track, silent, silence, uncovered_silence = state.tracks[index], 0, 1.0, 1.0
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        camera = state.cameras[measurement.camera]
        if measurement.probability <= const.LIKELY and not camera.suspect:
            place = places.place_at(state, measurement.camera, vec(track.last_p))
            rate = measurement.visible * places.detection_rate(place, camera.calibrated * const.UNCHARTED)
            silent += rate > const.UNEXPECTED
            silence *= 1 - rate * (1 - measurement.covered)
            uncovered_silence *= 1 - rate
    kind = state.kinds[track.kind]
    moving_share = 1 - kind.rested_s / (kind.real_s + const.LASTING_S)
    least = const.LIKELY if silent > 1 else const.LIKELY * moving_share**2
    return silence < least, uncovered_silence < least


@kernel
def _weigh_lone_witness(state: State, index: int, camera: Camera, elapsed_s: float) -> None:
    track, (disputed, disputed_if_uncovered) = state.tracks[index], _disputed(state, index)
    if disputed:
        before_s = min(track.support_s, 0.0) if camera.suspect else track.support_s
        track.support_s = max(before_s - elapsed_s, -const.LASTING_S)
    elif track.support_s < 0 and not disputed_if_uncovered:
        track.support_s = min(track.support_s + elapsed_s, 0.0)


@kernel
def weigh_support(state: State, index: int, has_moved: bool) -> None:
    """For a track that was detected in the scan that is closing."""
    track, (witnesses, camera_id) = state.tracks[index], _witnesses(state, index)
    camera, kind, p = state.cameras[camera_id], state.kinds[track.kind], vec(track.last_p)
    elapsed_s, from_ghost_m = min(camera.interval_s, const.RECENT_S), minus(p, vec(camera.ghost_m))
    haunted = camera.ghost_s > -math.inf and dot(from_ghost_m, from_ghost_m) < kind.length_m**2
    if witnesses > 1:
        track.support_s = min(track.support_s + elapsed_s, const.LASTING_S)
    elif has_moved and not camera.suspect:
        track.support_s = const.LASTING_S
    elif camera.suspect or haunted or track.support_s < const.LASTING_S:
        _weigh_lone_witness(state, index, camera, elapsed_s)
    track.confirmed &= track.support_s >= 0
    if track.support_s == const.LASTING_S:
        kind.real_s, kind.rested_s = kind.real_s + elapsed_s, kind.rested_s + elapsed_s * is_resting(track)
    elif track.support_s == -const.LASTING_S:
        places.count_clutter(state, camera_id, p, 1.0)
        camera.ghost_s = camera.time_s
        put_vec(camera.ghost_m, p)
