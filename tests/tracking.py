"""Helpers for tests of the tracker."""

import numpy as np

from benchmarks.datasets import Dataset
from benchmarks.simulation import SimulatedFrame
from sigmatrack import Tracker, TrackerSettings
from sigmatrack.evaluation import scoring
from sigmatrack_common.site import Site
from sigmatrack_server.tracking import Engine

ROBOT = {"length": 0.5, "width": 0.5, "height": 0.4}
NOTHING = np.zeros((0, 2)), np.zeros((0, 2, 2))


def plain_site(cameras=2, objects=None, side=20):
    """Cameras without calibration, named c0, c1 and so on."""
    tables = {f"c{number}": {} for number in range(cameras)}
    return Site(bounds=(0, 0, side, side), objects=objects or {"robot": ROBOT}, cameras=tables)


def watch(paths, cameras=2, seconds=6.0, fps=15, deviation=0.03, seed=0):
    """Unsynchronised frames of `paths(time, camera)`, which gives the positions that the camera sees."""
    rng, frames = np.random.default_rng(seed), []
    for step in range(int(seconds * fps * cameras)):
        time, camera = step / fps / cameras, step % cameras
        means = np.reshape(paths(time, camera), (-1, 2)).astype(float)
        covariances = np.tile(np.eye(2) * deviation**2, (len(means), 1, 1))
        frames.append(SimulatedFrame(f"c{camera}", time, means + rng.normal(0, deviation, means.shape), covariances))
    return frames


def follow(site, frames, settings=None):
    """(time, tracks) after every frame."""
    tracker, seen = Tracker(site, settings), []
    for frame in frames:
        tracker.add(*frame)
        seen.append((frame.time_s, tracker.tracks(frame.time_s)))
    return seen


def ids(seen, start=0.0, end=np.inf):
    return {track.id for time, tracks in seen if start <= time <= end for track in tracks}


def summary(tracks):
    return [(t.id, *t.position, *t.velocity, *t.covariance.ravel(), t.existence, t.cameras) for t in tracks]


def run_engine(hall, frames=None, start=2.0, settings=None):
    """A simulated hall's figures, and the engine that made them."""
    engine, times = Engine(hall.site, settings or TrackerSettings()), np.arange(start, hall.seconds, 0.2)
    reports = scoring.reports_at(engine, hall.admitted(frames), times)
    return scoring.score(hall.site, hall.poses(times), reports), engine


def run_scene(scene, folder, boxes=None):
    """The figures of a scene of boxes, with the `false` tracks an instant, and the engine that made them."""
    data = Dataset(scene.write(folder, boxes).parent, folder.name, (scene.fps, 0))
    engine = Engine(data.site, TrackerSettings())
    reports = scoring.reports_at(engine, data.frames(), data.times_s)
    figures = scoring.score(data.site, data.poses, reports)
    return figures | {"false": np.mean([len(tracks) for tracks in reports]) - figures["recall"] * scene.people}, engine
