"""How a track's existence fades while nobody detects it, and its deletion."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import vec
from sigmatrack_server.tracking.core.rest import is_resting
from sigmatrack_server.tracking.core.state import NONE, Kind, State, Track
from sigmatrack_server.tracking.core.visibility import in_picture
from sigmatrack_server.tracking.matrix import Vec, moved


@kernel
def coasted(track: Track, odds: float, detected_s: float, start_s: float, end_s: float) -> float:
    """The odds of existence at `end_s`, from those at `start_s`: the prediction r = r P_S of JIPDA, written in odds.

    An object that was last detected t ago has survived with P_S = 2^-((t / coast_s)^4), a Weibull law. So without any
    evidence, a sure track's odds are even after `coast_s`.
    """
    if end_s <= detected_s:
        return odds
    before, after = max(start_s - detected_s, 0.0) / track.coast_s, (end_s - detected_s) / track.coast_s
    survival = math.exp(-math.log(2) * (after**const.COAST_POWER - before**const.COAST_POWER))
    return odds * survival / (1 + odds * (1 - survival))


@kernel
def may_leave(state: State, track: Track, dt: float) -> None:
    """An object that is being detected stays for another `dt` with P_S = 1 / (1 + rate dt).

    The rate is the number of its kind's tracks that have ended, over the time that they were followed.
    """
    kind = state.kinds[track.kind]
    kind.followed_s += dt
    survival = 1 / (1 + dt * (kind.ended + 1) / (kind.followed_s + state.priors[0].lifetime_s))
    track.odds *= survival / (1 + track.odds * (1 - survival))


@kernel
def _is_watched(state: State, kind: Kind, p: Vec) -> bool:
    """Whether any camera may see an object there. Of one without calibration, nobody knows that it can't."""
    for camera_id in range(len(state.cameras)):
        camera = state.cameras[camera_id]
        if not camera.calibrated or in_picture(camera, kind, p):
            return True
    return False


@kernel
def note_leaving(state: State, index: int) -> None:
    """An undetected track that is out of every picture, and is not heading into one, has left. It ends soon."""
    track, interval_s = state.tracks[index], 0.0
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        if measurement.visible > const.LIKELY:
            return
        interval_s = max(interval_s, state.cameras[measurement.camera].interval_s)
    kind, ahead = state.kinds[track.kind], moved(vec(track.p), vec(track.v), state.setup[0].coast_s)
    if not (_is_watched(state, kind, vec(track.p)) or _is_watched(state, kind, ahead)):
        track.coast_s = min(track.coast_s, const.COAST_FRAMES * max(interval_s, state.priors[0].independent_s))


@kernel
def judge(state: State, index: int) -> None:
    """Make a track dormant if its odds are too low. However unlikely its start, it stays until evidence comes."""
    track = state.tracks[index]
    if track.confirmed:
        track.deletion_odds = const.NEGLIGIBLE
    elif track.initiator != NONE:
        track.deletion_odds = min(const.NEGLIGIBLE, const.UNEXPECTED * track.odds)
    track.dormant = track.odds < track.deletion_odds


@kernel
def _move_track(state: State, source: int, target: int) -> None:
    state.tracks[target] = state.tracks[source]
    for slot in range(state.tracks[source].measurement_count):
        state.measurements[target][slot] = state.measurements[source][slot]
    for sample in range(state.trails.shape[1]):
        state.trails[target][sample] = state.trails[source][sample]


@kernel
def delete_tracks(state: State) -> None:
    """Delete the dormant tracks, but for confirmed ones that may still be recovered, and close up the rest."""
    scan, kept = state.scan[0], 0
    for index in range(scan.track_count):
        track = state.tracks[index]
        recover_s = state.setup[0].recover_s * (const.RESTING_RECOVERY if is_resting(track) else 1.0)
        if not track.dormant or (track.confirmed and track.detected_s > scan.newest_s - recover_s):
            if kept < index:
                _move_track(state, index, kept)
            kept += 1
        elif track.confirmed:
            state.kinds[track.kind].ended += 1
    scan.track_count = kept
