"""Whether a track stands still. It does while it stays within the errors of where it came to be."""

from __future__ import annotations

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.posterior import body_covariance, reported_covariance
from sigmatrack_server.tracking.core.state import (
    Kind,
    Track,
)
from sigmatrack_server.tracking.matrix import (
    Mat,
    Vec,
    add,
    mahalanobis,
    minus,
)


@kernel
def start_here(track: Track, p: Vec, covariance: Mat, time_s: float) -> None:
    track.rest_since_s = time_s
    put_vec(track.rest_p, p)
    put_mat(track.rest_R, covariance)


@kernel
def note_position(kind: Kind, track: Track) -> bool:
    """For a track that was just detected. Returns whether it has left the place where it was."""
    p, covariance = vec(track.last_p), reported_covariance(kind, track, mat(track.A))
    S = add(add(covariance, mat(track.rest_R)), body_covariance(kind))
    has_moved = mahalanobis(minus(p, vec(track.rest_p)), S) > const.OUTLIER_NIS
    if has_moved:
        start_here(track, p, covariance, track.detected_s)
    return has_moved


@kernel
def is_moving(track: Track) -> bool:
    """A new track neither rests nor moves, until it has shown which."""
    return track.rest_since_s > track.initiated_s and not is_resting(track)


@kernel
def is_resting(track: Track) -> bool:
    """When it was last detected."""
    return track.detected_s >= track.rest_since_s + const.LASTING_S
