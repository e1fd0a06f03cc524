"""Reading the tracks at an instant. Reading changes nothing."""

from __future__ import annotations

from typing import Any

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import RECENT_S
from sigmatrack_server.tracking.core import existence, steady_errors, trails
from sigmatrack_server.tracking.core.layout import Rows, put_mat, put_vec
from sigmatrack_server.tracking.core.measurements import is_detection
from sigmatrack_server.tracking.core.posterior import Posterior, posterior, reported_covariance
from sigmatrack_server.tracking.core.state import Estimates, Growth, TrailSample
from sigmatrack_server.tracking.kalman import Gaussian, predict
from sigmatrack_server.tracking.matrix import add, scaled, symmetric
from sigmatrack_server.tracking.records import NO_CAMERA


@kernel
def _write_growth(estimates: Estimates, index: int, now: Gaussian, growth: Growth) -> None:
    """As the filter would predict, and with the manoeuvres to come as further acceleration noise."""
    priors, track = estimates.priors[0], estimates.tracks[index]
    kind = estimates.kinds[track.kind]
    growth.row, growth.q = index, kind.white * track.q
    if not estimates.setup[0].plain:
        growth.q += priors.manoeuvres_per_s * (priors.manoeuvre_m_s * kind.speed_factor) ** 2
    put_mat(growth.considered_R, steady_errors.considered(kind, track))
    put_mat(growth.linear, scaled(symmetric(now.B), 2 * kind.white))
    put_mat(growth.quadratic, scaled(now.C, kind.white))


@kernel
def _write_trail(estimates: Estimates, index: int, after: Posterior, trail: Rows[TrailSample]) -> None:
    """With the open scan's sample, if it has one."""
    track = estimates.tracks[index]
    for place in range(len(trail)):
        trail[place] = estimates.trails[index][place]
    if after.detected_s > track.detected_s:
        trails.extend(estimates.setup[0], estimates.kinds[track.kind], track, trail, after.time_s, after.state)


@kernel
def _write_cameras(estimates: Estimates, index: int, detected_s: float, time_s: float, cameras: Array) -> None:
    """Those that were among the last to detect the track, unless it is far into its coasting."""
    track, count = estimates.tracks[index], 0
    for place in range(len(cameras)):
        cameras[place] = NO_CAMERA
    for slot in range(track.measurement_count):
        measurement = estimates.measurements[index][slot]
        last_s = measurement.time_s if is_detection(estimates.scan[0], measurement) else measurement.detected_s
        if last_s > detected_s - RECENT_S and last_s > time_s - track.coast_s / 2:
            cameras[count] = measurement.camera
            count += 1


def read(
    estimates: Estimates, time_s: float, reported: Rows[Any], growths: Rows[Growth], paths: Rows[Rows[TrailSample]]
) -> int:
    """Write a record of `Tracks` for each track that is likelier than not to exist at `time_s`. Returns their number.

    Each gets its growth and its trail too, unless `growths` is empty.
    """
    scan, count = estimates.scan[0], 0
    for index in range(scan.track_count):
        track = estimates.tracks[index]
        if track.dormant or not track.confirmed:
            continue
        kind = estimates.kinds[track.kind]
        after = posterior(scan, estimates.priors[0], kind, track, estimates.measurements[index])
        odds = existence.coasted(track, after.odds, after.detected_s, scan.time_s, max(time_s, scan.time_s))
        if odds < 1:
            continue
        now, record = predict(after.state, max(time_s - after.time_s, 0.0), track.q), reported[count]
        record.id, record.kind, record.existence = track.id, track.kind, odds / (1 + odds)
        put_vec(record.position_m, now.p)
        put_vec(record.velocity_m_s, now.v)
        put_mat(
            record.covariance_m2, add(reported_covariance(kind, track, now.A), steady_errors.considered(kind, track))
        )
        _write_cameras(estimates, index, after.detected_s, time_s, record.cameras)
        if len(growths):
            _write_growth(estimates, index, now, growths[count])
            _write_trail(estimates, index, after, paths[count])
        count += 1
    return count
