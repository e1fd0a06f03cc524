"""Where the tracks of one instant are going: by the filter's own model, or by a learned one."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.records import Tracks


class Motion(Protocol):
    """The place for a learned motion model. It carries coasting tracks, and makes the forecasts, of its kinds."""

    kinds: Array  # by the site's kinds: whether the model is for it
    steps: int  # how many positions it looks back on
    step_s: float  # between them

    def predict(self, times_s: Array, positions_m: Array, deviations_m: Array, ahead_s: Array) -> tuple[Array, Array]:
        """Means (n, m, 2) and covariances (n, m, 2, 2), `ahead_s` (n, m) of the newest sample of each of n trails.

        A trail has times (n, samples) and positions (n, samples, 2), the newest last, which err by `deviations_m` (n,).
        Times of minus infinity pad a short one at the front.
        """


class Coasting(NamedTuple):
    """The tracks that no camera sees, as a learned model has them."""

    rows: Array  # (n,) among the forecast's tracks
    unseen_s: Array  # (n,)
    position_m: Array  # (n, 2)
    velocity_m_s: Array  # (n, 2)
    covariance_m2: Array  # (n, 2, 2), of the model's forecast
    considered_m2: Array  # (n, 2, 2), of the calibration's and the labels' errors, which come on top


class Forecast:
    """It never changes, so any thread may read it while the engine moves on."""

    def __init__(self, time_s: float, tracks: Tracks, growths: Array, trails: Array, motion: Motion | None) -> None:
        self.time_s, self.tracks = time_s, tracks
        self._growths, self._trails, self._motion = growths, trails, motion

    def _modelled(self) -> Array:
        """The rows that the learned model speaks for: those of its kinds that have two samples."""
        if self._motion is None:
            return np.zeros(0, int)
        return np.flatnonzero(self._motion.kinds[self.tracks.kind] & np.isfinite(self._trails["time_s"][:, -2]))

    def _predict(self, rows: Array, later_s: Array) -> tuple[Array, Array]:
        assert self._motion is not None
        times_s, positions_m, deviations_m = (self._trails[name][rows] for name in ("time_s", "p", "deviation_m"))
        ahead_s = np.maximum(self.time_s - times_s[:, -1:], 0) + later_s
        return self._motion.predict(times_s, positions_m, deviations_m[:, -1], ahead_s)

    def coasting(self) -> Coasting | None:
        if not len(rows := self._modelled()):
            return None
        before_s, newest_s = self._trails["time_s"][rows, -2:].T
        interval_s, unseen_s = np.minimum(newest_s - before_s, const.RECENT_S), self.time_s - newest_s
        coasts = unseen_s > interval_s + np.maximum(const.SCAN_S, interval_s / 2)  # so it has missed a frame
        if not coasts.any():
            return None
        means_m, covariances_m2 = self._predict(rows[coasts], limits.VELOCITY_STEP_S * np.array([-1, 0, 1]))
        earlier_m, now_m, later_m = means_m.swapaxes(0, 1)
        velocity_m_s = (later_m - earlier_m) / (2 * limits.VELOCITY_STEP_S)
        considered_m2 = self._growths["considered_R"][rows[coasts]]
        return Coasting(rows[coasts], unseen_s[coasts], now_m, velocity_m_s, covariances_m2[:, 1], considered_m2)

    def ahead(self, horizons_s: Array) -> tuple[Array, Array]:
        """Positions (tracks, horizons, 2) and covariances (tracks, horizons, 2, 2).

        Without a learned model they are p + h v and A + h (B + B') + h^2 C + q h^3 / 3 I, as in `kalman.predict`.
        """
        tracks, growths, h = self.tracks, self._growths[:, None], horizons_s[:, None, None]
        means_m = tracks.position_m[:, None] + horizons_s[:, None] * tracks.velocity_m_s[:, None]
        covariances_m2 = tracks.covariance_m2[:, None] + h * growths["linear"] + h**2 * growths["quadratic"]
        covariances_m2 += h**3 / 3 * growths["q"][..., None, None] * np.eye(2)
        if len(rows := self._modelled()):
            means_m[rows], covariances_m2[rows] = self._predict(rows, horizons_s)
            covariances_m2[rows] += growths["considered_R"][rows]
        return means_m, covariances_m2
