"""The tracker's step: a joint integrated probabilistic data association filter (Musicki and Evans, 2004).

Frames are grouped into scans of at most one frame per camera. A scan opens by predicting every track. Each frame is
associated as it comes. When the scan closes, frames are associated again in the light of the others, and only then are
the tracks updated, confirmed and deleted.
"""

from __future__ import annotations

import math

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel, large_kernel
from sigmatrack_server.tracking.core import detections as preparation
from sigmatrack_server.tracking.core import (
    existence,
    freezing,
    ghosts,
    grid,
    manoeuvre,
    places,
    rest,
    single,
    steady_errors,
    trails,
)
from sigmatrack_server.tracking.core.alignment import compare_with_others
from sigmatrack_server.tracking.core.association import associate
from sigmatrack_server.tracking.core.confirmation import confirm_tracks, note_support
from sigmatrack_server.tracking.core.detectability import learn_detectability
from sigmatrack_server.tracking.core.layout import put_vec, vec
from sigmatrack_server.tracking.core.learning import learn_noise
from sigmatrack_server.tracking.core.measurements import free_silent_slots, is_late
from sigmatrack_server.tracking.core.posterior import posterior
from sigmatrack_server.tracking.core.state import NONE, State, Track, gaussian, put_gaussian
from sigmatrack_server.tracking.kalman import predict

NEEDS_ROOM, OPENED = -1, -2  # what `step` returns if it has not taken the frame


@kernel
def _predict_track(state: State, track: Track, time_s: float) -> None:
    """Carry a track's state and its existence from the last scan to one that opens at `time_s`."""
    scan = state.scan[0]
    track.q = state.kinds[track.kind].acceleration * math.exp(track.log_adaptation)
    dt = min(time_s - scan.time_s, limits.LONGEST_PREDICTION * track.coast_s)
    put_gaussian(track, predict(gaussian(track), dt, track.q))
    track.odds = existence.coasted(track, track.odds, track.detected_s, scan.time_s, time_s)
    if track.confirmed and track.detected_s > scan.time_s - const.LATE_S:
        existence.may_leave(state, track, min(time_s - scan.opened_s, const.SILENT_S))
    track.log_adaptation /= 1 + (time_s - scan.opened_s) / state.priors[0].adaptation_s
    track.dormant = track.odds < track.deletion_odds * const.NEGLIGIBLE


@large_kernel
def _open(state: State, time_s: float) -> None:
    scan = state.scan[0]
    if scan.number == 0:
        scan.time_s = scan.opened_s = time_s
    time_s = max(time_s, scan.time_s)
    for index in range(scan.track_count):
        track = state.tracks[index]
        if not track.dormant:
            _predict_track(state, track, time_s)
        grid.put_point(state.track_grid, index, vec(track.p))
    grid.build(state.track_grid, scan.track_count)
    scan.number += 1
    scan.time_s = scan.newest_s = scan.opened_s = time_s
    scan.gridded_tracks, scan.detection_count, scan.expected_frames = scan.track_count, 0, 0
    for camera_id in range(len(state.cameras)):
        scan.expected_frames += state.cameras[camera_id].time_s > time_s - const.SILENT_S or scan.number == 1


@kernel
def _update_track(state: State, index: int) -> None:
    """Make the posterior of the scan that is closing the track's state, at the time of the scan's last frame."""
    scan, priors, track = state.scan[0], state.priors[0], state.tracks[index]
    kind, is_new = state.kinds[track.kind], track.initiator != NONE
    after = posterior(scan, priors, kind, track, state.measurements[index])
    learn_noise(state, index)
    track.manoeuvre_span_s = manoeuvre.span_s(track, scan.time_s) if after.manoeuvre_odds > 1 else 0.0
    detected = after.detected_s > track.detected_s or is_new
    if detected:
        put_vec(track.last_p, after.state.p)
        put_vec(track.last_v, after.state.v)
        trails.extend(state.setup[0], kind, track, state.trails[index], after.time_s, after.state)
        manoeuvre.note_detection(scan, priors, track, after.manoeuvre_odds, after.detected_s)
    put_gaussian(track, predict(after.state, scan.newest_s - after.time_s, track.q))
    track.odds = existence.coasted(track, after.odds, after.detected_s, scan.time_s, scan.newest_s)
    existence.judge(state, index)
    if track.confirmed and track.detected_s < track.initiated_s + const.LASTING_S <= after.detected_s:
        places.count_birth(state, state.measurements[index][0].camera, vec(track.first_p))
    track.detected_s, track.initiator = after.detected_s, NONE
    if detected:
        is_worth_following = note_support(state, index)
        track.dormant |= is_new and not is_worth_following
        fused_R = steady_errors.fuse(track, state.measurements[index], state.cameras, track.detected_s - const.RECENT_S)
        if state.setup[0].learn:
            steady_errors.discount_persistent(track, fused_R)
        ghosts.weigh_support(state, index, rest.note_position(kind, track))
    elif track.confirmed:
        existence.note_leaving(state, index)
    if track.confirmed:
        learn_detectability(state, index, detected)
    free_silent_slots(state, index)


@kernel
def _associate_again(state: State) -> None:
    """Twice for a frame that is in doubt and due to be compared with the others, and once if it is only one of them."""
    frame_count = state.scan[0].frame_count
    for passes_left in range(2, 0, -1):
        for frame in range(frame_count):
            camera_id = state.frame_cameras[frame]
            camera = state.cameras[camera_id]
            due = camera.time_s >= camera.compared_s + limits.COMPARISON_S
            if camera.contested + due >= passes_left:
                candidate_count = associate(state, camera_id)
                if passes_left == 1 and not is_late(state.scan[0], camera):
                    compare_with_others(state, camera_id, candidate_count)


@large_kernel
def _close(state: State) -> None:
    scan = state.scan[0]
    if scan.frame_count > 1:
        _associate_again(state)
    for frame in range(scan.frame_count):
        places.count_frame(state, state.frame_cameras[frame])
    for index in range(scan.track_count):
        if not state.tracks[index].dormant:
            _update_track(state, index)
    confirm_tracks(state)
    existence.delete_tracks(state)
    scan.frame_count, scan.time_s = 0, scan.newest_s


@kernel
def _add_frame(state: State, camera_id: int, time_s: float, detections: Array) -> None:
    scan, camera = state.scan[0], state.cameras[camera_id]
    if camera.time_s <= scan.time_s - const.SILENT_S and scan.number > 1:
        scan.expected_frames += 1
    gap_s = time_s - camera.time_s
    camera.interval_s = min(gap_s, camera.gap_s, limits.LONGEST_INTERVAL_S) if gap_s < math.inf else const.LATE_S
    serial_by_time = int(time_s * limits.IDS_PER_SECOND / len(state.cameras))
    camera.serial = max(camera.serial + camera.detection_count, serial_by_time)
    camera.time_s, camera.gap_s, camera.scan = time_s, gap_s, scan.number
    freezing.note_frame(camera, time_s, detections)
    camera.first_detection, camera.detection_count = scan.detection_count, 0 if camera.frozen else len(detections)
    for row in range(camera.detection_count):
        detection = state.detections[camera.first_detection + row]
        detection.stated = detections[row]
        preparation.prepare(state, camera_id, detection)
    state.frame_cameras[scan.frame_count] = camera_id
    scan.frame_count += 1
    scan.detection_count += camera.detection_count
    scan.newest_s = max(scan.newest_s, time_s)


def step(state: State, camera_id: int, time_s: float, detections: Array, pause: bool) -> int:
    """Take one frame, and return the number of tracks.

    With `pause` it stops as soon as it has opened a scan for the frame, so that a motion model can move the tracks.
    """
    scan = state.scan[0]
    for row in range(len(detections)):
        if not 0 <= detections[row].kind < len(state.kinds):
            raise IndexError("a detection is of no kind of the site")
    if state.setup[0].single:
        return single.step(state, camera_id, time_s, detections)
    # Each detection of a scan can initiate one track, in whichever pass.
    if scan.track_count + (scan.detection_count if scan.frame_count else 0) + len(detections) > len(state.tracks):
        return NEEDS_ROOM
    if scan.frame_count and (state.cameras[camera_id].scan == scan.number or time_s > scan.time_s + const.SCAN_S):
        _close(state)
    if not scan.frame_count:
        _open(state, time_s)
        if pause:
            return OPENED
    _add_frame(state, camera_id, time_s, detections)
    associate(state, camera_id)
    if scan.frame_count >= scan.expected_frames:
        _close(state)
    return scan.track_count
