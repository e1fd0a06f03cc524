"""HOTA and ellipse coverage on the recordings of boxes, beside the peers.

    python -m benchmarks.accuracy RECORDINGS

We run one set of defaults. For several cameras, Norfair and Stone Soup each get the best of a grid of settings for each
recording. For one camera, the peers are ByteTrack and OC-SORT.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import box_peers, peers
from benchmarks.datasets import Dataset, Playing
from sigmatrack.evaluation import scoring
from sigmatrack.recordings.recording import span_of
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_server.tracking import Engine, Frame, Tracks, smooth

SEVERAL = [Playing(name) for name in ("cmc1", "cmc2", "wildtrack", "terrace-boxes")]
ONE = [Playing("mot17-04"), Playing("mot20-01"), Playing("terrace-boxes", (0,)), Playing("terrace-boxes", (1,))]
BEYOND_THE_EDGE_M = 6.3  # `mot20-01`'s truth holds whoever walks out of the picture's bottom at its edge, x = 5.9 m
REPLAYS, DROPPED = 10, 0.01


def figures(data: Dataset, reports: Iterable[tuple[float, Tracks]]) -> dict[str, float]:
    by_time, nothing = dict(reports), Tracks.of(0)
    return scoring.score(data.site, data.poses, [by_time.get(time_s, nothing) for time_s in data.times_s.tolist()])


def thinned(frames: list[Frame], seed: int) -> list[Frame]:
    rng = np.random.default_rng(seed)
    return [each._replace(detections=each.detections[rng.random(len(each.detections)) > DROPPED]) for each in frames]


def our_cells(data: Dataset, frames: list[Frame], playing: Playing) -> list[str]:
    """One swap of identities moves HOTA by points, so it is also given over replays that each drop a few boxes."""
    ours = data.figures(frames, playing)
    replayed = [data.figures(thinned(frames, seed), playing)["hota"] for seed in range(REPLAYS)]
    backwards = data.figures(frames, playing._replace(backwards=True))["hota"]
    cells = [f"{ours['hota']:.3f}", f"{ours['mota']:.3f}", f"{ours['rmse_cm']:.1f} cm", f"{ours['coverage95']:.1%}"]
    return [*cells, f"{np.mean(replayed):.3f} ± {np.std(replayed):.3f}", f"{backwards:.3f}"]


def several_cameras(recordings: Path, playing: Playing) -> str:
    data, smoothed = Dataset(recordings, playing.recording), {}
    frames = data.frames()
    smooth(Engine(data.site, TrackerSettings()), frames, span_of(0), data.rate, smoothed.__setitem__)
    fused = [list(peers.merged(frames, min_cameras)) for min_cameras in (1, 2, 3)]
    norfair = max(
        figures(data, peers.run_norfair(iter(instants), distance, life, delay, noise))["hota"]
        for instants, distance, (life, delay), noise in itertools.product(
            fused, (0.6, 1.0, 1.5), ((1, 0), (2, 0), (3, 1), (8, 2)), (0.1, 1.0)
        )
    )
    cameras, interval_s = len(data.site.cameras), 1 / data.rate
    stone_soup = max(
        figures(data, peers.run_stone_soup(frames, 0.3, life * interval_s, hits))["hota"]
        for life, hits in ((0.5, 2), (1.5, cameras), (1.5, 4 * cameras))
    )
    others = [f"{hota:.3f}" for hota in (figures(data, smoothed.items())["hota"], norfair, stone_soup)]
    return f"| {playing} | {' | '.join(our_cells(data, frames, playing) + others)} |"


def one_camera(recordings: Path, playing: Playing, least_x_m: float | None = None) -> str:
    data, name = Dataset(recordings, playing.recording), str(playing)
    frames, camera = data.frames(), data.site.camera_names[(*playing.cameras, 0)[0]]
    if least_x_m:
        data.site = data.site.model_copy(update={"bounds": (least_x_m, *data.site.bounds[1:])})
        name += f", from x = {least_x_m} m"
    theirs = [scoring.score(data.site, data.poses, box_peers.run(peer, data, camera)) for peer in box_peers.PEERS]
    others = [f"{each['hota']:.3f}, {each['mota']:.3f}" for each in theirs]
    return f"| {name} | {' | '.join(our_cells(data, frames, playing) + others)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    recordings = parser.parse_args().recordings
    ours = "| Recording | HOTA | MOTA | RMSE | In the ellipse | HOTA, thinned | HOTA, backwards"
    print(f"{ours} | {' | '.join(box_peers.PEERS)} |\n" + "|---" * 9 + "|")
    for playing in ONE:
        print(one_camera(recordings, playing), flush=True)
    print(one_camera(recordings, Playing("mot20-01"), BEYOND_THE_EDGE_M))
    print(f"\n{ours} | HOTA, smoothed | Norfair | Stone Soup |\n" + "|---" * 10 + "|")
    with ProcessPoolExecutor() as pool:
        for row in pool.map(several_cameras, itertools.repeat(recordings), SEVERAL):
            print(row, flush=True)


if __name__ == "__main__":
    main()
