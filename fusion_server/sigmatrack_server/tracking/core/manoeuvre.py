"""Beside steady motion, each track has a second hypothesis: that its object has just stopped or swerved.

Its odds build up over scans, so that one stray detection is ignored and two alike are believed. This is manoeuvre
detection by a likelihood ratio between two levels of process noise (Bar-Shalom, Li and Kirubarajan, 2001).
"""

from __future__ import annotations

from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import SCAN_S, Priors
from sigmatrack_server.tracking.core.state import Kind, Scan, Track
from sigmatrack_server.tracking.kalman import Gaussian
from sigmatrack_server.tracking.matrix import add, eye


@kernel
def prior_odds(scan: Scan, priors: Priors, track: Track) -> float:
    """Before this scan's measurements: the odds so far, plus the rate of manoeuvres times the time unseen."""
    unseen_s = max(scan.time_s - track.detected_s, 0.0) + scan.newest_s - scan.time_s
    return track.manoeuvre_odds + priors.manoeuvres_per_s * unseen_s


@kernel
def span_s(track: Track, time_s: float) -> float:
    """Within how long before `time_s` a manoeuvre would have begun."""
    return max(time_s - track.steady_s, 0.0) + SCAN_S


@kernel
def variances(priors: Priors, kind: Kind, track: Track, time_s: float) -> tuple[float, float, float]:
    """What a change of velocity of variance V, at any moment of the last T seconds, adds to each axis of A, B and C.

    That is V T^2 / 3, V T / 2 and V.
    """
    T, V = span_s(track, time_s), (priors.manoeuvre_m_s * kind.speed_factor) ** 2
    return V * T * T / 3, V * T / 2, V


@kernel
def widened(priors: Priors, kind: Kind, track: Track, state: Gaussian, time_s: float) -> Gaussian:
    """The state under the manoeuvre hypothesis."""
    more_A, more_B, more_C = variances(priors, kind, track, time_s)
    return Gaussian(state.p, state.v, add(state.A, eye(more_A)), add(state.B, eye(more_B)), add(state.C, eye(more_C)))


@kernel
def note_detection(scan: Scan, priors: Priors, track: Track, odds: float, detected_s: float) -> None:
    """Keep the posterior `odds` while they are raised but undecided. Otherwise the track is steady again from now."""
    if prior_odds(scan, priors, track) - track.manoeuvre_odds < odds <= 1:
        track.manoeuvre_odds = odds
    else:
        track.manoeuvre_odds, track.steady_s = 0.0, detected_s
