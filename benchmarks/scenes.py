"""What the tracker's constants are judged on: real scenes, each played in several ways, and simulated ones."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from benchmarks.box_scenes import BoxScene, street
from benchmarks.datasets import RATE_AND_START, Dataset, Playing
from benchmarks.simulation import Hall
from sigmatrack.evaluation import scoring
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_edge.detection.box_edges import BoxNoise
from sigmatrack_server.tracking import Engine, Frame, Priors

SIMULATED = "simulated"
SCENES = {
    "MOT17": [Playing("mot17-04"), Playing("mot17-04", backwards=True, every=3)],
    "MOT20": [Playing("mot20-01"), Playing("mot20-01", backwards=True, every=5)],
    "terrace": [
        Playing("terrace-boxes", cameras, backwards) for cameras in ((), (0,), (1,)) for backwards in (False, True)
    ],
    "CMC": [
        Playing("cmc1"),
        Playing("cmc1", (1,)),
        Playing("cmc2"),
        Playing("cmc2", backwards=True),
        Playing("cmc2", (0, 1, 3)),
        Playing("cmc2", (1, 2, 3), backwards=True),
    ],
    "WILDTRACK": [Playing("wildtrack"), Playing("wildtrack", backwards=True)],
}
TRUE_POSITIONS = {"terrace", "CMC", SIMULATED}  # the others' truth comes of their boxes, and so can't judge an ellipse
BOX_SCENES = {
    "street": street(),
    "rough street": street(1, jitter=0.06, jitter_s=0.15),
    "desk": BoxScene(obstacles=[((2, 2, 0), (4, 2.6, 0.9))], false_boxes=2, seconds=20, seed=6),
}
HALLS = {
    "white": Hall(8, seconds=15, seed=1),
    "one camera": Hall(5, 1, 1, 15, fps=10, calibrated=False, missed=0.1, clutter=0.3, seed=2),
    "clutter": Hall(12, fps=5, synchronised=True, missed=0.25, clutter=2, seed=3),
    "persistent": Hall(60, spacing_m=45, seconds=5, fps=5, persistent=0.8, seed=4),
    "crowd": Hall(16, spacing_m=8, fps=3, synchronised=True, speed=0.6, missed=0.1, seed=12),
    "dash": Hall(6, spacing_m=80, seconds=3, fps=20, speed=5, deviations_m=(0.04, 0.06), seed=13),
    "slow alone": Hall(6, 1, 1, 60, seconds=100, fps=2, speed=0.7, steady_s=8, calibrated=False, seed=15),
    "swerving": Hall(6, seconds=15, speed=1.2, steady_s=100, swerves=0.3, deviations_m=(0.01, 0.02), seed=6),
    "swerving alone": Hall(5, 1, 1, 20, speed=1.2, steady_s=100, swerves=0.2, deviations_m=(0.02, 0.04), seed=7),
    "furniture": Hall(6, seconds=15, fps=10, blocked=0.25, seed=8),
    "vague": Hall(8, spacing_m=40, fps=5, seconds=40, deviations_m=(0.2, 0.4), seed=9),
    "sluggish": Hall(8, seconds=20, fps=10, speed=0.15, seed=10),
}
Figures = dict[str, float]


def merit(scene: str, runs: list[Figures]) -> float:
    """HOTA and half of MOTA, less twice the distance of the coverage from 93 to 97%."""
    hota, mota, coverage = np.array([[run["hota"], run["mota"], run.get("coverage95", 0)] for run in runs]).T
    dishonesty = (np.abs(coverage - 0.95) - 0.02).clip(0) * (scene in TRUE_POSITIONS)
    return float(np.mean(hota + mota.clip(0) / 2 - 2 * dishonesty))


class Scenes:
    def __init__(self, recordings: Path, scratch: Path) -> None:
        self._data = {name: Dataset(recordings, name) for name in RATE_AND_START}
        for name, scene in BOX_SCENES.items():
            self._data[name] = Dataset(scene.write(scratch / name).parent, name, (scene.fps, 1))
        self._halls = [(hall, hall.admitted()) for hall in HALLS.values()]
        self._placed: tuple[BoxNoise, dict[str, list[Frame]]] | None = None

    def figures(self, priors: Priors, noise: BoxNoise) -> dict[str, list[Figures]]:
        """By scene, for each of its playings. It is quicker while the `noise` stays the same."""
        if self._placed is None or self._placed[0] != noise:
            self._placed = noise, {name: data.frames(noise) for name, data in self._data.items()}
        frames, playings = self._placed[1], SCENES | {SIMULATED: [Playing(name) for name in BOX_SCENES]}
        found = {
            scene: [self._data[each.recording].figures(frames[each.recording], each, priors) for each in own]
            for scene, own in playings.items()
        }
        for hall, hall_frames in self._halls:
            times_s = np.linspace(0.5, hall.seconds - 0.1, 50)
            reports = scoring.reports_at(Engine(hall.site, TrackerSettings(), priors=priors), hall_frames, times_s)
            found[SIMULATED].append(scoring.score(hall.site, hall.poses(times_s), reports, radius_m=0.7))
        return found
