"""New tracks. Each detection that no track is likely to have made initiates a tentative one."""

from __future__ import annotations

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import noise, rest, steady_errors, trails
from sigmatrack_server.tracking.core.layout import mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.measurements import fill, open_slot
from sigmatrack_server.tracking.core.state import NONE, Camera, Detection, State, Track, detection_rows, put_gaussian
from sigmatrack_server.tracking.kalman import Gaussian
from sigmatrack_server.tracking.matrix import ORIGIN, ZERO, add, eye, trace


@kernel
def initiated_by(camera: Camera, track: Track) -> bool:
    """Whether the camera's frame in this scan initiated the track."""
    return camera.first_detection <= track.initiator < camera.first_detection + camera.detection_count


@kernel
def birth_weight(state: State, camera_id: int, detection: Detection) -> float:
    """The birth density, times the likelihood ratios of the scan's other frames for the track that it initiated."""
    weight = detection.birth
    if detection.initiated != NONE:
        for slot in range(state.tracks[detection.initiated].measurement_count):
            measurement = state.measurements[detection.initiated][slot]
            if measurement.scan == state.scan[0].number and measurement.camera != camera_id:
                weight *= measurement.existence_ratio
    return min(weight, limits.MAX_BIRTH_WEIGHT)


@kernel
def _initiate(state: State, camera_id: int, row: int) -> None:
    """The track's odds are even and its position is diffuse, so that both are left to its measurements."""
    scan, camera, detection = state.scan[0], state.cameras[camera_id], state.detections[row]
    detection.initiated = index = scan.track_count
    scan.track_count += 1
    track, kind = state.tracks[index], state.kinds[detection.stated.kind]
    track.id = track.first_id = (camera.serial + row - camera.first_detection) * len(state.cameras) + camera_id
    track.kind, track.initiator, track.measurement_count = detection.stated.kind, row, 0
    track.confirmed, track.dormant, track.odds, track.strong = False, False, 1.0, False
    track.support_s, track.kind_lead = 0.0, 0.0
    track.initiated_s = track.detected_s = track.steady_s = camera.time_s
    track.q, track.log_adaptation, track.manoeuvre_odds = kind.acceleration, 0.0, const.UNEXPECTED
    track.coast_s = state.setup[0].coast_s
    z, R = vec(detection.z), mat(detection.scaled_R[0])
    persistent_R = noise.persistent_covariance(state.setup[0], kind, camera, detection, False)
    A, C = (
        eye(limits.DIFFUSE_PRIOR * trace(R) + kind.speed_factor**2),
        eye((state.priors[0].speed_m_s * kind.speed_factor) ** 2),
    )
    put_gaussian(track, Gaussian(z, ORIGIN, A, ZERO, C))
    put_vec(track.first_p, z)
    rest.start_here(track, z, add(R, persistent_R), camera.time_s)
    put_mat(track.persistent_R, persistent_R)
    put_mat(track.calibration_R, mat(detection.calibration_R))
    put_mat(track.unaligned_R, mat(detection.unaligned_R))
    put_vec(track.innovation, ORIGIN)
    trails.clear(state.trails[index])
    measurement = state.measurements[index][open_slot(state, camera_id, index, NONE, 1.0)]
    measurement.visible = measurement.covered = measurement.detectable = 0.0
    measurement.stated, measurement.cut = detection.stated, 0.0
    fill(state, track, measurement, 1.0, 0.0, z, R)
    steady_errors.note_detection(measurement, detection, R, persistent_R)


@kernel
def initiate_tracks(state: State, camera_id: int) -> None:
    """Initiate a track where the frame needs one, and weigh again those from an earlier pass.

    A new track's likelihood ratio is birth / (clutter + the old tracks' messages): the odds that its detection is of a
    new object (Williams and Lau, 2014).
    """
    camera = state.cameras[camera_id]
    for row in detection_rows(camera):
        detection = state.detections[row]
        as_new = birth_weight(state, camera_id, detection)
        as_known = max(detection.messages - as_new, 0.0)
        if detection.initiated == NONE and as_known < detection.clutter + as_new:
            _initiate(state, camera_id, row)
        if detection.initiated != NONE:
            state.measurements[detection.initiated][0].existence_ratio = detection.birth / (
                detection.clutter + as_known
            )
            camera.contested = True
