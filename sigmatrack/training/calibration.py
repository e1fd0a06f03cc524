"""What is fitted on the validation span: each camera's covariance, then the tracker's noise."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from common.manifest import View
from common.observations import Array
from common.settings import Noise, TrackerSettings
from common.site import Site
from fusion_server.core.engine import Engine, Frame
from fusion_server.core.priors import Priors
from sigmatrack import scoring
from sigmatrack.training.take import Take
from sigmatrack.truth import Poses, by_instant

MIN_SAMPLES = 40
WORST = 25.0  # squared deviations; beyond it an error is a wrong match, not a sign of the noise
TRACKER_RATE = 10.0
TRACKER_EVALUATIONS = 90
SETTLE_S = 0.5


class Validation(NamedTuple):
    take: Take
    frames: list[Frame]


def _robust_nll(errors_m: Array, covariances_m2: Array) -> Array:
    excess = (scoring.squared_deviations(errors_m, covariances_m2) / WORST).clip(1)
    return scoring.nll_cm(errors_m, covariances_m2 * excess[:, None, None])


def _radius_m(site: Site) -> float:
    return max(max(size.length, size.width, size.height / 2) for size in site.objects.values())


def _detector_errors(validation: Validation, name: str) -> tuple[list[Array], list[Array]]:
    """Errors and covariances of the camera's detections that lie near a true object."""
    site, number = validation.take.site, validation.take.site.camera_names.index(name)
    frames = [frame for frame in validation.frames if frame.camera == number]
    poses = validation.take.truth.at(np.array([frame.time_s for frame in frames]))
    errors, covariances = [], []
    for frame, part in zip(frames, by_instant(poses.instant, len(frames)), strict=True):
        means, covariance = frame.gaussians()
        error = means[:, None] - poses.position_m[part][~poses.uncertain[part]]
        slack = np.linalg.inv(covariance + np.eye(2) * (_radius_m(site) / 10) ** 2)
        distance = np.einsum("dti,dij,dtj->dt", error, slack, error)
        i, j = linear_sum_assignment(np.minimum(distance, WORST))
        near = distance[i, j] < WORST
        errors.append(error[i[near], j[near]])
        covariances.append(covariance[i[near]])
    return errors, covariances


def recalibrate(validations: list[Validation], name: str, view: View) -> View:
    """The view whose a Sigma + b I gives the camera's detections the best likelihood."""
    parts = [_detector_errors(validation, name) for validation in validations if name in validation.take.videos]
    if sum(len(error) for errors, _ in parts for error in errors) < MIN_SAMPLES:
        return view
    errors, covariances = (np.concatenate([array for part in parts for array in part[side]]) for side in (0, 1))
    covariances = (covariances - view.b * np.eye(2)) / view.a
    unit = np.median(np.linalg.eigvalsh(covariances)[:, 0])

    def cost(logs: Array) -> float:
        return float(_robust_nll(errors, np.exp(logs[0]) * covariances + np.exp(logs[1]) * unit * np.eye(2)).mean())

    logs = minimize(cost, [0.0, -1.0], bounds=[(-1.5, 5), (-8, 5)]).x
    return View(graph=view.graph, a=np.exp(logs[0]), b=np.exp(logs[1]) * unit)


class TrackerFit:
    def __init__(self, validations: list[Validation]) -> None:
        self._cases: list[tuple[Validation, Array, Poses]] = []
        for validation in validations:
            times = np.arange(validation.take.split_s + SETTLE_S, validation.take.end_s, 1 / TRACKER_RATE)
            if len(times):
                self._cases.append((validation, times, validation.take.truth.at(times)))

    def _run(self, validation: Validation, times: Array, settings: TrackerSettings) -> list[Array]:
        return scoring.reports_at(Engine(validation.take.site, settings), validation.frames, times)

    def _nll(self, settings: TrackerSettings, kind: str) -> Array:
        values = [np.zeros(0)]
        for validation, times, poses in self._cases:
            site = validation.take.site
            found = scoring.match(site, poses, self._run(validation, times, settings), _radius_m(site))
            own = poses.kind[found.poses] == site.kinds.index(kind)
            values.append(_robust_nll(found.errors_m[own], found.covariances_m2[own]))
        return np.concatenate(values)

    def fit(self, kinds: list[str], advance: Callable[[], None]) -> TrackerSettings:
        """Each kind's noise by likelihood. Without enough of every kind to fit on, the tracker learns as it runs."""
        noise: dict[str, Noise] = {}
        for kind in kinds:
            baseline = self._nll(TrackerSettings(), kind)
            if len(baseline) < MIN_SAMPLES:
                return TrackerSettings()
            noise[kind] = self._fit_kind(kind, len(baseline), float(baseline.mean()), advance)
        return TrackerSettings(learn=False, noise=noise)

    def _fit_kind(self, kind: str, matches: int, typical_nll: float, advance: Callable[[], None]) -> Noise:
        def noise(logs: Array) -> Noise:
            acceleration, white, persistent = np.exp(logs).tolist()
            return Noise(acceleration=acceleration, scale=Priors().caution, white=white, persistent=persistent)

        def cost(logs: Array) -> float:
            advance()
            nll = self._nll(TrackerSettings(learn=False, noise={kind: noise(logs)}), kind)
            missed = matches - len(nll)  # losing the object must not look like a gain
            return float(nll.sum() + missed * (typical_nll + 5)) / matches + 0.005 * float(((logs - start) ** 2).sum())

        start = np.log([0.1, 0.4, 0.6])
        options = {"maxfev": TRACKER_EVALUATIONS, "initial_simplex": start + np.vstack([np.zeros(3), np.eye(3)])}
        return noise(minimize(cost, start, method="Nelder-Mead", options={**options, "xatol": 0.05, "fatol": 0.003}).x)

    def figures(self, settings: TrackerSettings) -> list[tuple[str, dict[str, float]]]:
        sites = [
            (validation.take.site, poses, self._run(validation, times, settings))
            for validation, times, poses in self._cases
        ]
        return [(site.name, scoring.score(site, poses, reports, _radius_m(site))) for site, poses, reports in sites]
