"""The best offline tracks: the tracker's states, corrected by everything that came later.

A Rauch-Tung-Striebel pass runs back along each track. Hindsight also tells when a track really began and ended,
and bridges the gap before a dormant one was recovered.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.core.state import NONE, State
from sigmatrack_server.tracking.engine import Engine
from sigmatrack_server.tracking.records import NO_CAMERA, Frame, Tracks
from sigmatrack_server.tracking.sampling import Sink, Span, check_rate, tick_at_or_after

POSITION, VELOCITY = slice(0, 2), slice(2, None)  # of a state x


class Filtered(NamedTuple):
    """Each track after each scan, a row for each."""

    times_s: Array
    records: Array  # of `core.state.Track`
    cameras: Array  # (n, slots): those that had just seen it, or NO_CAMERA


def _settled_tracks(state: State) -> Filtered:
    """Those that are neither dormant nor waiting for their first scan to close."""
    time_s, used = state.scan["time_s"][0], slice(state.scan["track_count"][0])
    tracks, measurements = state.tracks[used], state.measurements[used]
    settled = (tracks["initiator"] == NONE) & ~tracks["dormant"]
    filled = np.arange(measurements.shape[1]) < tracks["measurement_count"][:, None]
    recent = filled & (measurements["detected_s"] > time_s - const.RECENT_S)
    cameras = np.where(recent, measurements["camera"], NO_CAMERA)[settled].astype(np.int16)
    return Filtered(np.full(len(cameras), time_s), tracks[settled], cameras)


def _filter(engine: Engine, frames: Iterable[Frame]) -> Filtered:
    """Run the engine, and keep its tracks whenever a scan has opened or closed."""
    parts, last_stage = [_settled_tracks(engine._state)], (0, False)
    for frame in frames:
        engine.step(frame)
        scan = engine._state.scan
        stage = scan["number"][0], scan["frame_count"][0] == 0
        if stage != last_stage:
            parts.append(_settled_tracks(engine._state))
        last_stage = stage
    return Filtered(*map(np.concatenate, zip(*parts, strict=True)))


def _process_noise(dt: Array) -> Array:
    """Q (n, 4, 4) of unit density over times (n, 1, 1)."""
    return np.kron(np.block([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]), np.eye(2))


def _backward_pass(times_s: Array, records: Array, manoeuvre_m_s: float) -> tuple[Array, Array]:
    """Means (n, 4) and covariances (n, 4, 4) of one unbroken track, given all of it (Rauch, Tung and Striebel, 1965).

    With the prediction x-, P- from step k, and the gain G = P F' (P-)^-1, the smoothed state of step k is
    x + G (x_next - x-), and its covariance is P + G (P_next - P-) G'.
    """
    x = np.hstack([records["p"], records["v"]])
    P = np.block([[records["A"], records["B"]], [records["B"].swapaxes(1, 2), records["C"]]])
    dt = np.diff(times_s)[:, None, None]
    F = np.eye(x.shape[1]) + dt * np.eye(x.shape[1], k=2)
    span_s = records["manoeuvre_span_s"][1:, None, None]  # a manoeuvre is as much noise as its change of velocity
    Q = records["q"][1:, None, None] * _process_noise(dt)
    Q = Q + manoeuvre_m_s**2 / np.maximum(span_s, limits.EPSILON) * _process_noise(span_s)
    x_predicted, P_predicted = (F @ x[:-1, :, None])[..., 0], F @ P[:-1] @ F.swapaxes(1, 2) + Q
    G = np.linalg.solve(P_predicted, F @ P[:-1]).swapaxes(1, 2)
    for k in reversed(range(len(x) - 1)):
        x[k] += G[k] @ (x[k + 1] - x_predicted[k])
        P[k] += G[k] @ (P[k + 1] - P_predicted[k]) @ G[k].T
    return x, P


def _pieces_by_id(filtered: Filtered) -> dict[int, list[Array]]:
    """For each id that was ever reported, the rows of its unbroken pieces, without their coasting ends."""
    times_s, records, _ = filtered
    order = np.lexsort((times_s, records["first_id"]))
    pieces: dict[int, list[Array]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(records["first_id"][order])) + 1):
        reported = rows[records["confirmed"][rows] & (records["odds"][rows] >= 1)]
        if len(reported):
            last, start_s = records[reported[-1]], times_s[reported[0]] - const.LASTING_S / 2
            rows = rows[np.append(np.diff(times_s[rows]) > 0, True) & (times_s[rows] >= start_s)]
            detected = np.searchsorted(records["detected_s"][rows], last["detected_s"]) + 1
            pieces.setdefault(int(last["id"]), []).append(rows[:detected])
    return pieces


def _one_after_another(pieces: list[Array], times_s: Array) -> list[Array]:
    """In time order, each cut off where the next begins."""
    pieces = sorted(pieces, key=lambda rows: times_s[rows[0]])
    ends_s = [times_s[rows[0]] for rows in pieces[1:]] + [np.inf]
    return [kept for rows, end_s in zip(pieces, ends_s, strict=True) if len(kept := rows[times_s[rows] < end_s])]


def _interpolated(at_s: Array, times_s: Array, x: Array, covariances_m2: Array, q: Array) -> tuple[Tracks, Array]:
    """One track at each of `at_s`, and the index of the nearest state.

    Between two states, white acceleration gives the cubic Hermite curve as the mean, and adds q (T s (1 - s))^3 / 3 to
    the variance, a share s into a gap of T seconds. Beyond the ends the track goes straight on.
    """
    after = np.searchsorted(times_s, at_s).clip(0, len(times_s) - 1)
    before, inside_s = (after - 1).clip(0), at_s.clip(times_s[0], times_s[-1])
    T = np.maximum(times_s[after] - times_s[before], limits.EPSILON)[:, None]
    s = (inside_s - times_s[before])[:, None] / T
    p0, v0, p1, v1 = x[before, POSITION], x[before, VELOCITY], x[after, POSITION], x[after, VELOCITY]
    p = p0 + s * s * (3 - 2 * s) * (p1 - p0) + T * s * (1 - s) * ((1 - s) * v0 - s * v1)
    v = 6 * s * (1 - s) * (p1 - p0) / T + (1 - s) * (1 - 3 * s) * v0 + s * (3 * s - 2) * v1
    bridge_m2, share = q[after, None] * (T * s * (1 - s)) ** 3 / 3, s[..., None]
    spread_m2 = (1 - share) * covariances_m2[before] + share * covariances_m2[after] + bridge_m2[..., None] * np.eye(2)
    position_m = p + v * (at_s - inside_s)[:, None]
    tracks = Tracks.of(len(at_s), position_m=position_m, velocity_m_s=v, covariance_m2=spread_m2)
    return tracks, np.where(s[:, 0] < 1 / 2, before, after)


def _smoothed(
    state: State, filtered: Filtered, pieces: list[Array], span: Span, rate: float, considered: bool
) -> Iterator[tuple[Array, Tracks]]:
    """For each stretch of one id that has no long gap, its ticks and the track at each."""
    times_s, records, cameras = filtered
    rows = np.concatenate(pieces)
    kind_number, odds = records["kind"][rows[-1]], records["odds"][rows].max()
    kind = state.kinds[:][kind_number]
    manoeuvre_m_s = state.priors["manoeuvre_m_s"][0] * kind["speed_factor"]
    passes = [_backward_pass(times_s[piece], records[piece], manoeuvre_m_s) for piece in pieces]
    x, P = map(np.concatenate, zip(*passes, strict=True))
    covariances_m2 = kind["white"] * P[:, POSITION, POSITION] + records["persistent_R"][rows]
    if considered:
        covariances_m2 += records["calibration_R"][rows] + kind["label_variance_m2"] * np.eye(2)
    long_gaps = np.diff(times_s[rows]) > 2 * state.setup["coast_s"][0]
    for stretch in np.split(np.arange(len(rows)), np.flatnonzero(long_gaps) + 1):
        own = rows[stretch]
        first_s = max(times_s[own[0]] - const.SCAN_S / 2, span.start_s)
        last_s = min(times_s[own[-1]] + const.SCAN_S / 2, span.end_s)
        ticks = np.arange(tick_at_or_after(first_s, rate), tick_at_or_after(np.nextafter(last_s, np.inf), rate))
        states = x[stretch], covariances_m2[stretch], records["q"][own]
        tracks, nearest = _interpolated(ticks / rate, times_s[own], *states)
        tracks.kind, tracks.existence = kind_number, odds / (1 + odds)
        tracks.cameras[:, : cameras.shape[1]] = cameras[own[nearest]]
        yield ticks, tracks


def smooth(
    engine: Engine, frames: Iterable[Frame], span: Span, rate: float, sink: Sink, considered: bool = True
) -> None:
    """Like `sampling.track`, but with hindsight. The sink gets no empty instants, but for the first of each pause.

    Without `considered`, the covariances leave out the errors of the calibration and of the detector's labels.
    """
    check_rate(rate)
    filtered, all_ticks, all_tracks = _filter(engine, frames), [np.zeros(0, int)], []
    for track_id, pieces in _pieces_by_id(filtered).items():
        pieces = _one_after_another(pieces, filtered.times_s)
        for ticks, tracks in _smoothed(engine._state, filtered, pieces, span, rate, considered):
            tracks.id = track_id
            all_ticks.append(ticks)
            all_tracks.append(tracks)
    ticks = np.concatenate(all_ticks)
    order = np.argsort(ticks, kind="stable")
    tracks = Tracks.joined(all_tracks)[order]
    distinct, starts, counts = np.unique(ticks[order], return_index=True, return_counts=True)
    pauses = np.diff(distinct, append=distinct[-1:] + 1) > 1
    for tick, start, count, pause in zip(distinct.tolist(), starts, counts, pauses, strict=True):
        sink(tick / rate, tracks[start : start + count])
        if pause:
            sink((tick + 1) / rate, tracks[:0])
