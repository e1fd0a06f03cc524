"""A floor under the accuracy from boxes to tracks, on simulated sites that the constants were not searched on."""

import numpy as np
import pytest

from benchmarks.box_scenes import BoxScene, looking, street
from tests.tracking import run_scene

ROOM = BoxScene(seconds=1).cameras
SITES = {
    "a street, one camera": (lambda seed: street(seed), 0.6, 0.88),
    "a street, a rough detector": (lambda seed: street(seed, jitter=0.07, jitter_s=0.3), 0.5, 0.8),
    "a room, one camera": (lambda seed: BoxScene(cameras=ROOM[:1], seed=seed), 0.7, 0.88),
    "a crowded room": (lambda seed: BoxScene(12, fps=4, missed=0.1, false_boxes=1, seed=seed), 0.85, 0.97),
    "from above": (lambda seed: BoxScene(cameras=[looking((4, 4, 5), (4, 4, 0), focal_px=350)], seed=seed), 0.85, 0.95),
}


@pytest.mark.parametrize("site", SITES)
def test_accuracy_from_boxes(tmp_path, site):
    scene, least_hota, least_mota = SITES[site]
    runs = [run_scene(scene(seed), tmp_path / str(seed))[0] for seed in (21, 22, 23)]
    hota, mota, coverage = (np.mean([run[key] for run in runs]) for key in ("hota", "mota", "coverage95"))
    assert hota > least_hota
    assert mota > least_mota
    assert coverage > 0.9
