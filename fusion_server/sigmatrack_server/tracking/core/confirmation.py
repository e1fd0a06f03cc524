"""A tentative track is confirmed once it is likelier than not, and is strong or moves. That settles its id."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid
from sigmatrack_server.tracking.core.layout import mat, vec
from sigmatrack_server.tracking.core.measurements import is_detection
from sigmatrack_server.tracking.core.posterior import body_covariance
from sigmatrack_server.tracking.core.rest import is_moving, is_resting
from sigmatrack_server.tracking.core.state import NONE, State, Track, is_similar
from sigmatrack_server.tracking.matrix import Vec, add, determinant, dot, eye, mahalanobis, minus, moved, trace


@kernel
def _vote(track: Track, kind: int) -> None:
    """The track takes the kind that most of its recent detections have (Boyer and Moore's majority vote)."""
    track.kind_lead = min(track.kind_lead + (1 if kind == track.kind else -1), const.SHORT_MEMORY)
    if track.kind_lead < 0:
        track.kind, track.kind_lead = kind, 0.0


@kernel
def note_support(state: State, index: int) -> bool:
    """Note which cameras detected a track in the scan that is closing.

    A track is strong once two did, or once a score was near its camera's mean. Returns whether it is worth following:
    if it is strong, or if a score says that it is likelier than not.
    """
    track, count = state.tracks[index], 0
    track.coast_s, is_likely = math.inf, False
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        if is_detection(state.scan[0], measurement):
            camera, score = state.cameras[measurement.camera], measurement.stated.score
            measurement.detected_s, count = measurement.time_s, count + 1
            measurement.followed_s += camera.interval_s
            is_likely |= score >= const.LIKELY
            track.strong |= count > 1 or score >= state.priors[0].strong_score * camera.mean_score
            track.coast_s = min(track.coast_s, max(state.setup[0].coast_s, const.COAST_FRAMES * camera.interval_s))
            _vote(track, measurement.stated.kind)
    return track.strong or is_likely


@kernel
def _is_detected_by(state: State, index: int, camera_id: int) -> bool:
    for slot in range(state.tracks[index].measurement_count):
        measurement = state.measurements[index][slot]
        if measurement.camera == camera_id:
            return measurement.probability > const.LIKELY
    return False


@kernel
def _whereabouts(state: State, track: Track) -> Vec:
    """Where its object would be by now, t after it was last detected, if it slowed down: p + v t / (1 + t / T).

    T is the time for which it can be recovered.
    """
    t = max(state.scan[0].newest_s - track.detected_s, 0.0)
    carried_s = 0.0 if is_resting(track) else t / (1 + t / (state.setup[0].recover_s + limits.EPSILON))
    return moved(vec(track.last_p), vec(track.last_v), carried_s)


@kernel
def _recovery_density(state: State, new: Track, old: Track, y: Vec) -> float:
    """N(y; 0, S) up to a factor, where S adds a random walk over the time unseen to the two tracks' covariances.

    It is 0 beyond three deviations, and where the object would have had to turn too sharply.
    """
    priors, kind = state.priors[0], state.kinds[new.kind]
    unseen_s = min(new.detected_s - old.detected_s, state.setup[0].recover_s)
    wandered = add(eye(priors.wander_m2_s * kind.speed_factor**2 * unseen_s), body_covariance(kind))
    S, turn_m_s = add(add(mat(new.A), mat(old.persistent_R)), wandered), minus(vec(new.v), vec(old.last_v))
    nis, turn_nis = mahalanobis(y, S), dot(turn_m_s, turn_m_s) / (priors.manoeuvre_m_s * kind.speed_factor) ** 2
    return math.exp(-nis / 2) / math.sqrt(determinant(S)) if max(nis, turn_nis) < const.OUTLIER_NIS else 0.0


@kernel
def _confirm(state: State, index: int) -> None:
    """Keep the track's own id, recover that of a track that was last seen here, or give it up as a duplicate.

    Tracks of similar kinds in one place are duplicates too, unless one camera reports both.
    """
    new, camera_id = state.tracks[index], state.measurements[index][0].camera
    kind, p, best, best_density = state.kinds[new.kind], _whereabouts(state, new), NONE, 0.0
    wandered_m2 = state.priors[0].wander_m2_s * kind.speed_factor**2 * state.setup[0].recover_s
    near = grid.around(p, math.sqrt(const.OUTLIER_NIS * (trace(mat(new.A)) + wandered_m2 + kind.length_m**2)))
    for place in range(grid.search(state.scratch_grid, near, state.found)):
        other = state.found[place]
        old = state.tracks[other]
        if not (old.confirmed and is_similar(kind, state.kinds[old.kind])):
            continue
        y = minus(p, _whereabouts(state, old))
        had_ended = old.detected_s < min(new.initiated_s + state.priors[0].independent_s, new.detected_s)
        if had_ended and state.cameras[camera_id].has_seen_kind[old.kind]:
            density = _recovery_density(state, new, old, y)
            if density > best_density:
                best, best_density = other, density
            continue
        overlaps = not old.dormant and dot(y, y) < (const.APART_WIDTHS * kind.width_m) ** 2
        if overlaps and (old.kind == new.kind or not _is_detected_by(state, other, camera_id)):
            new.dormant = True
            return
    new.confirmed = True
    if best != NONE:
        old = state.tracks[best]
        new.id, new.support_s = old.id, max(new.support_s, old.support_s)
        old.confirmed, old.dormant = False, True


@kernel
def confirm_tracks(state: State) -> None:
    track_count, gridded = state.scan[0].track_count, False
    for index in range(track_count):
        track = state.tracks[index]
        if track.confirmed or track.dormant or track.odds < 1 or track.support_s < 0:
            continue
        if not (track.strong or is_moving(track)):  # so a doubtful detection confirms nothing by repeating
            continue
        if not gridded:
            for other in range(track_count):
                grid.put_point(state.scratch_grid, other, _whereabouts(state, state.tracks[other]))
            grid.build(state.scratch_grid, track_count)
            gridded = True
        _confirm(state, index)
