"""A track's state and existence, given its measurements in the open scan. Nothing here changes the track."""

from __future__ import annotations

from typing import NamedTuple

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core import manoeuvre
from sigmatrack_server.tracking.core.layout import Rows, mat, vec
from sigmatrack_server.tracking.core.state import NONE, Kind, Measurement, Scan, Track, gaussian
from sigmatrack_server.tracking.kalman import Gaussian, predict, update
from sigmatrack_server.tracking.matrix import Mat, add, eye, minus, outer, scaled, student_density


class Posterior(NamedTuple):
    state: Gaussian
    time_s: float  # of that state
    odds: float  # of existence
    detected_s: float  # when the track was last detected
    manoeuvre_odds: float


@kernel
def body_covariance(kind: Kind) -> Mat:
    """Of a detection that is just somewhere on the object, or a second one of it, about the object's centre."""
    return eye(kind.length_m**2 * const.BODY_DEVIATION_LENGTHS**2)


@kernel
def reported_covariance(kind: Kind, track: Track, A: Mat) -> Mat:
    """white A + persistent_R. Errors that persist within a camera are added here, so as not to average away."""
    return add(scaled(A, kind.white), mat(track.persistent_R))


@kernel
def _earliest(track: Track, measurements: Rows[Measurement], slots: int) -> int:
    """Among the slots whose bits are set."""
    earliest = NONE
    for slot in range(track.measurement_count):
        if slots >> slot & 1 and (earliest == NONE or measurements[slot].time_s < measurements[earliest].time_s):
            earliest = slot
    return earliest


@kernel
def _filter(
    priors: Priors,
    kind: Kind,
    track: Track,
    measurements: Rows[Measurement],
    slots: int,
    state: Gaussian,
    time_s: float,
    robust: bool,
    weigh: bool,
) -> tuple[Gaussian, float, float]:
    """Update `state` with the measurements in `slots`, in time order. Returns the state, its time and the likelihood.

    One that is the track's with probability beta counts as R / beta. If `robust`, an outlier counts for less still. The
    likelihood is 1 unless `weigh` asks for it.
    """
    likelihood = 1.0
    while slots:
        slot = _earliest(track, measurements, slots)
        slots ^= 1 << slot
        measurement = measurements[slot]
        if measurement.time_s > time_s:
            state, time_s = predict(state, measurement.time_s - time_s, track.q), measurement.time_s
        z, R = vec(measurement.z), scaled(mat(measurement.R), 1 / measurement.probability)
        if weigh:
            y, S = minus(z, state.p), add(state.A, R)
            off_centre = student_density(y, add(S, body_covariance(kind)))
            likelihood *= student_density(y, S) + priors.off_centre * off_centre
        state = update(state, z, scaled(R, 1 / measurement.outlier_weight) if robust else R)
    return state, time_s, likelihood


@kernel
def posterior(scan: Scan, priors: Priors, kind: Kind, track: Track, measurements: Rows[Measurement]) -> Posterior:
    """The odds of existence are multiplied by each camera's likelihood ratio, as in JIPDA (Musicki and Evans, 2004).

    If a measurement is far off, the filter also runs under the manoeuvre hypothesis, whose odds are multiplied by the
    ratio of the two likelihoods. Above 1 its state is taken. Below, the steady state's A grows by w d d', where w is
    the probability of the manoeuvre, and d the distance between the two positions.
    """
    odds, detected_s, slots, may_manoeuvre = track.odds, track.detected_s, 0, track.manoeuvre_odds > 0
    for slot in range(track.measurement_count if scan.frame_count else 0):
        measurement = measurements[slot]
        if measurement.scan == scan.number:
            odds = min(odds * measurement.existence_ratio, limits.MAX_ODDS)
            slots |= (measurement.probability > 0) << slot
            if measurement.probability > const.LIKELY:
                detected_s = max(detected_s, measurement.time_s)
                may_manoeuvre |= measurement.nis > const.ELLIPSE_NIS
    weigh, prior = may_manoeuvre and detected_s > track.detected_s, gaussian(track)
    steady, time_s, steady_likelihood = _filter(
        priors, kind, track, measurements, slots, prior, scan.time_s, True, weigh
    )
    if not weigh:
        return Posterior(steady, time_s, odds, detected_s, track.manoeuvre_odds)

    prior = manoeuvre.widened(priors, kind, track, prior, scan.time_s)
    changed, _, likelihood = _filter(priors, kind, track, measurements, slots, prior, scan.time_s, False, weigh)
    manoeuvre_odds = (
        manoeuvre.prior_odds(scan, priors, track) * likelihood / (steady_likelihood + limits.LEAST_LIKELIHOOD)
    )
    if manoeuvre_odds > 1:
        return Posterior(changed, time_s, odds, detected_s, manoeuvre_odds)
    A = add(steady.A, scaled(outer(minus(changed.p, steady.p)), manoeuvre_odds / (1 + manoeuvre_odds)))
    return Posterior(Gaussian(steady.p, steady.v, A, steady.B, steady.C), time_s, odds, detected_s, manoeuvre_odds)
