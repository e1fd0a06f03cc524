"""What one camera keeps reporting where others see nothing: a poster, or what a frozen or turned camera sees.

A ghost is tracked, so that its detections disturb no other track, but it stays tentative and is never reported. Each
track gathers `support_s`: time in which several cameras detected it, less time in which it was disputed. A track that
has moved, or has full support, is real. It stays so when it then stops where only one camera sees it.
"""

from __future__ import annotations

from typing import NamedTuple

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import places
from sigmatrack_server.tracking.core.layout import put_vec, vec
from sigmatrack_server.tracking.core.state import (
    NONE,
    State,
)


class Testimony(NamedTuple):
    """What the cameras said of a track in their last frames."""

    witnesses: int  # trusted cameras that detected it
    witness: int  # the slot of a camera that did, a trusted one if there is one
    silence: float  # the chance that all the trusted cameras that missed it would miss a real object there


@kernel
def _testimony(state: State, index: int) -> Testimony:
    witnesses, witness, silence = 0, NONE, 1.0
    for slot in range(state.tracks[index].measurement_count):
        measurement = state.measurements[index][slot]
        trusted = not state.cameras[measurement.camera].suspect
        if measurement.probability > const.LIKELY:
            witnesses += trusted
            if trusted or witness == NONE:
                witness = slot
        elif trusted:
            silence *= 1 - measurement.in_view * (1 - measurement.covered)
    return Testimony(witnesses, witness, silence)


@kernel
def weigh_support(state: State, index: int, has_moved: bool) -> None:
    """For a track that was detected in the scan that is closing."""
    track, testimony = state.tracks[index], _testimony(state, index)
    camera_id = state.measurements[index][testimony.witness].camera
    camera, p = state.cameras[camera_id], vec(track.last_p)
    elapsed_s = min(camera.interval_s, const.RECENT_S)
    disputed = testimony.witnesses <= 1 and testimony.silence < const.LIKELY
    if testimony.witnesses > 1:
        track.support_s = min(track.support_s + elapsed_s, const.LASTING_S)
    elif disputed and camera.suspect:
        track.support_s = max(min(track.support_s, 0.0) - elapsed_s, -const.LASTING_S)
    elif has_moved:
        track.support_s = const.LASTING_S
    elif disputed and (track.support_s < const.LASTING_S or places.is_haunted(state, camera_id, p)):
        track.support_s = max(track.support_s - elapsed_s, -const.LASTING_S)
    track.confirmed &= track.support_s >= 0
    if track.support_s == -const.LASTING_S:
        places.count_clutter(state, camera_id, p, 1.0)
        camera.ghost_s = camera.time_s
        put_vec(camera.ghost_m, p)
