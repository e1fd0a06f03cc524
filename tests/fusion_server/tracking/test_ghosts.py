"""What one camera keeps reporting where others see nothing is no track, and the camera is told."""

import numpy as np
import pytest

from benchmarks.box_scenes import CORNERS, BoxScene, box_around, looking, person_points, street
from benchmarks.simulation import Hall
from sigmatrack.recordings.replay import replay
from sigmatrack_common.geometry import Camera
from sigmatrack_common.site import load_site
from tests.tracking import follow, ids, run_scene, watch

POSTER = (3, 5.2)
ROOM = BoxScene(seconds=1).cameras


def with_poster(scene):
    box, rng = box_around(Camera(scene.site, "c0"), person_points(POSTER)), np.random.default_rng(0)
    return {"c0": [np.vstack([frame, [*rng.normal(box, 2), 0.8]]) for frame in scene.boxes("c0")]}


@pytest.mark.parametrize("cameras", [2, 3])
def test_a_poster_is_no_track_although_people_walk_past_it(tmp_path, cameras):
    scene = BoxScene(cameras=ROOM[:cameras], seed=5)
    figures, engine = run_scene(scene, tmp_path, with_poster(scene))
    assert figures["false"] <= 0.1
    assert figures["recall"] > 0.98
    haunted, *others = engine.alignments()
    assert haunted.ghost.position_m == pytest.approx(POSTER, abs=0.4)
    assert [each.ghost for each in others] == [None] * len(others)


def test_a_poster_in_an_empty_room_is_no_track_and_replay_names_its_camera(tmp_path, caplog):
    scene = BoxScene(1, bounds=(4.5, 1, 7, 3), seconds=20)
    late = {name: [frame[: number > 100] for number, frame in enumerate(scene.boxes(name))] for name in ("c1", "c2")}
    posted = [frame[int(number <= 100) :] for number, frame in enumerate(with_poster(scene)["c0"])]
    scene.table["bounds"] = [0, 0, 8, 8]
    replay(load_site(scene.write(tmp_path, {"c0": posted, **late})), None, tmp_path / "out.csv", 10, 0, None, False)
    rows = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    assert rows["time"].min() > 10
    assert len(set(rows["id"])) == 1
    assert [message[:30] for message in caplog.messages if "ignore" in message] == ["c0: it reports something at (2"]


@pytest.mark.parametrize("cameras", [2, 3])
def test_a_frozen_camera_leaves_no_tracks_behind(tmp_path, cameras):
    scene = BoxScene(cameras=ROOM[:cameras], seed=4)
    boxes = scene.boxes("c0")
    figures, engine = run_scene(scene, tmp_path, {"c0": boxes[:100] + [boxes[100]] * (len(boxes) - 100)})
    assert figures["false"] <= 0.1
    assert figures["recall"] > 0.9
    assert [each.frozen for each in engine.alignments()] == [True, False, False][:cameras]


@pytest.mark.parametrize("from_frame", [0, 100])
@pytest.mark.parametrize("degrees", [5, -10, 15])
def test_a_turned_camera_makes_no_tracks_of_its_own(tmp_path, degrees, from_frame):
    scene, ahead = BoxScene(seed=abs(degrees)), (4 + 4j) * np.exp(1j * np.radians(degrees))
    turned = BoxScene(cameras=[looking(CORNERS[0], (ahead.real, ahead.imag, 0.5), focal_px=600)], seconds=1)
    boxes = scene.boxes("c0")[:from_frame] + scene.boxes("c0", Camera(turned.site, "c0"))[from_frame:]
    figures, engine = run_scene(scene, tmp_path, {"c0": boxes})
    assert figures["false"] <= 0.1
    assert figures["hota"] > 0.9
    assert [each.knocked for each in engine.alignments()] == [True, False, False]


@pytest.mark.parametrize("seed", range(3))
def test_ten_false_boxes_in_each_frame_of_each_camera(tmp_path, seed):
    figures, engine = run_scene(BoxScene(false_boxes=10, seed=seed), tmp_path)
    assert figures["false"] <= 0.1
    assert figures["recall"] > 0.98
    assert not any(each.knocked for each in engine.alignments())


def test_ten_false_boxes_in_each_frame_of_the_only_camera(tmp_path):
    figures, _ = run_scene(street(people=4, jitter=0.02, false_boxes=10, obstacles=[], seconds=30), tmp_path)
    assert figures["false"] <= 0.1
    assert figures["recall"] > 0.93


def hall_frames(paths, **options):
    return [frame._replace(camera=f"c000{frame.camera[1]}") for frame in watch(paths, 4, **options)]


def test_whoever_walks_to_where_only_one_camera_sees_them_stays_however_long():
    frames = hall_frames(lambda t, camera: [[2 + min(t, 4), 5]] * (camera == 0 or t < 3), seconds=120, fps=5)
    seen = follow(Hall(seconds=1).site, frames)
    assert all(len(tracks) == 1 for time, tracks in seen if time > 1)
    assert len(ids(seen)) == 1


def test_cameras_do_not_dispute_what_they_were_told_to_ignore():
    site, whole = Hall(seconds=1).site, [[(0, 0), (1000, 0), (1000, 1000), (0, 1000)]]
    frames = hall_frames(lambda _, camera: [[5, 5], [2, 2]][camera > 0 :], seconds=5)
    assert len(follow(site, frames)[-1][1]) == 1
    cameras = {name: each.model_copy(update={"ignore": whole}) for name, each in site.cameras.items()}
    site = site.model_copy(update={"cameras": cameras | {"c0000": site.cameras["c0000"]}})
    assert len(follow(site, frames)[-1][1]) == 2
