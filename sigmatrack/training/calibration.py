"""The fits on the validation span: each camera's covariance, and the tracker's noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from sigmatrack.evaluation import scoring
from sigmatrack.recordings.truth import Poses, by_instant
from sigmatrack.training.take import Take
from sigmatrack_common.manifest import CameraFit
from sigmatrack_common.observations import Array
from sigmatrack_common.settings import Noise, TrackerSettings
from sigmatrack_server.tracking import Engine, Frame, Tracks

MIN_SAMPLES = 40
WORST = 25.0  # squared deviations; beyond it an error is a wrong match, not a sign of the noise
MISSED_NLL = 15.0  # what an instant without a track costs, so that losing the object never looks like a gain
FALSE_COST = 2.0  # of a false detection, in true ones: scenery repeats its mistakes until they make a track
TRACKER_RATE = 10.0
TRACKER_EVALUATIONS = 90
SETTLE_S = 0.5


class Validation(NamedTuple):
    take: Take
    frames: list[Frame]
    single_object: bool  # then no match can be wrong, and every error counts in full

    @property
    def radius_m(self) -> float:
        sizes = self.take.site.objects.values()
        return 1e6 if self.single_object else max(max(size.length, size.width, size.height / 2) for size in sizes)

    def nll(self, errors_m: Array, covariances_m2: Array) -> Array:
        worst = math.inf if self.single_object else WORST
        excess = (scoring.squared_deviations(errors_m, covariances_m2) / worst).clip(1)
        return scoring.nll_cm(errors_m, covariances_m2 * excess[:, None, None])


def _detections(validation: Validation, name: str) -> Iterator[tuple[Array, Array, Array]]:
    """For each of the camera's frames: the scores, the covariances, and the errors, NaN if no true object is near."""
    number = validation.take.site.camera_names.index(name)
    frames = [frame for frame in validation.frames if frame.camera == number]
    poses = validation.take.truth.at(np.array([frame.time_s for frame in frames]))
    for frame, part in zip(frames, by_instant(poses.instant, len(frames)), strict=True):
        means, covariances = frame.detections.mean_m, frame.detections.covariance_m2
        offsets, errors = means[:, None] - poses.position_m[part], np.full_like(means, np.nan)
        slack = np.linalg.inv(covariances + np.eye(2) * (validation.radius_m / 10) ** 2)
        distance = np.einsum("dti,dij,dtj->dt", offsets, slack, offsets)
        i, j = linear_sum_assignment(np.minimum(distance, WORST))
        i, j = i[near := distance[i, j] < WORST], j[near]
        errors[i], judged = offsets[i, j], np.ones(len(means), bool)
        judged[i] = ~poses.uncertain[part][j]
        yield frame.detections.score[judged], covariances[judged], errors[judged]


def _gathered(validations: list[Validation], names: Collection[str]) -> list[Array]:
    parts = [each for v in validations for name in v.take.videos if name in names for each in _detections(v, name)]
    return [
        np.concatenate(column)
        for column in zip((np.zeros(0), np.zeros((0, 2, 2)), np.zeros((0, 2))), *parts, strict=True)
    ]


def least_score(validations: list[Validation], names: Collection[str]) -> float:
    """The score below which detections do more harm than good."""
    scores, _, errors = _gathered(validations, names)
    if len(scores) < MIN_SAMPLES:
        return 0.0
    worth = np.where(np.isnan(errors[:, 0]), -FALSE_COST, 1.0)
    tried = np.arange(0.0, np.median(scores[worth > 0]) - 0.1, 0.01) if (worth > 0).any() else np.zeros(0)
    return float(max(tried.round(2), key=lambda least: worth[scores >= least].sum(), default=0.0))


def recalibrate(validations: list[Validation], name: str, view: CameraFit) -> CameraFit:
    """The view whose a Sigma + b I gives the camera's detections the best likelihood."""
    _, covariances, errors = _gathered(validations, [name])
    errors, covariances = errors[true := np.isfinite(errors[:, 0])], covariances[true]
    if len(errors) < MIN_SAMPLES:
        return view
    covariances = (covariances - view.b * np.eye(2)) / view.a
    unit = np.median(np.linalg.eigvalsh(covariances)[:, 0]) * np.eye(2)

    def cost(logs: Array) -> float:
        return float(validations[0].nll(errors, np.exp(logs[0]) * covariances + np.exp(logs[1]) * unit).mean())

    logs = minimize(cost, [0.0, -1.0], bounds=[(-3, 5), (-8, 7)]).x
    return view.model_copy(update={"a": math.exp(logs[0]), "b": math.exp(logs[1]) * float(unit[0, 0])})


class TrackerFit:
    def __init__(self, validations: list[Validation]) -> None:
        self._cases: list[tuple[Validation, Array, Poses]] = []
        for validation in validations:
            times = validation.take.ticks(validation.take.split_s + SETTLE_S, validation.take.end_s, TRACKER_RATE)
            if len(times):
                self._cases.append((validation, times, validation.take.truth.at(times)))

    def _run(self, validation: Validation, times: Array, settings: TrackerSettings) -> list[Tracks]:
        return scoring.reports_at(Engine(validation.take.tracked_site, settings), validation.frames, times)

    def _nll(self, settings: TrackerSettings, kind: str | None = None) -> tuple[float, int]:
        """The mean over the true objects, of one kind or of all, and how many of them had a track."""
        total, matched, expected = 0.0, 0, 0
        for validation, times, poses in self._cases:
            site = validation.take.site
            found = scoring.match(site, poses, self._run(validation, times, settings), validation.radius_m)
            own = poses.kind[found.poses] == site.kinds.index(kind) if kind else np.ones(len(found.poses), bool)
            total += float(validation.nll(found.errors_m[own], found.covariances_m2[own]).sum())
            matched, expected = matched + int(own.sum()), expected + found.expected
        return (total + MISSED_NLL * (expected - matched)) / max(1, expected), matched

    def nll(self, settings: TrackerSettings) -> float:
        return self._nll(settings)[0]

    def fit(self, settings: TrackerSettings, kinds: list[str], advance: Callable[[], None]) -> TrackerSettings:
        """Each kind's noise by likelihood. Without enough of every kind to fit on, the tracker learns as it runs."""
        if any(self._nll(settings, kind)[1] < MIN_SAMPLES for kind in kinds):
            return settings
        settings = settings.model_copy(update={"learn": False})
        return settings.model_copy(update={"noise": {kind: self._fit_kind(settings, kind, advance) for kind in kinds}})

    def _fit_kind(self, settings: TrackerSettings, kind: str, advance: Callable[[], None]) -> Noise:
        def noise(logs: Array) -> Noise:
            acceleration, white, persistent = np.exp(logs).tolist()
            return Noise(acceleration=acceleration, white=white, persistent=persistent)

        def cost(logs: Array) -> float:
            advance()
            nll, _ = self._nll(settings.model_copy(update={"noise": {kind: noise(logs)}}), kind)
            return nll + 0.005 * float(((logs - start) ** 2).sum())

        start = np.log([0.1, 0.4, 0.6])
        options = {"maxfev": TRACKER_EVALUATIONS, "initial_simplex": start + np.vstack([np.zeros(3), np.eye(3)])}
        return noise(minimize(cost, start, method="Nelder-Mead", options={**options, "xatol": 0.05, "fatol": 0.003}).x)

    def figures(self, settings: TrackerSettings) -> list[tuple[str, dict[str, float]]]:
        return [
            (v.take.site.name, scoring.score(v.take.site, poses, self._run(v, times, settings), v.radius_m))
            for v, times, poses in self._cases
        ]
