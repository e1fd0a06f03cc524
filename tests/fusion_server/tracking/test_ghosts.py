"""What one camera keeps reporting where others see nothing is no track, and the camera is told."""

import numpy as np
import pytest

from benchmarks.box_scenes import CORNERS, BoxScene, box_around, looking, person_points, street
from benchmarks.simulation import Hall
from sigmatrack.recordings.replay import replay
from sigmatrack_common.geometry import Camera
from sigmatrack_common.site import load_site
from tests.tracking import ROBOT, follow, ids, plain_site, run_scene, watch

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


def test_a_still_thing_is_not_disputed_by_one_camera_that_has_seen_nothing_near_it():
    """The second camera's picture takes in the next room, through the wall."""
    frames = hall_frames(lambda t, camera: [[[9, 9]], [[1 + np.sin(t), 1]], [], []][camera], seconds=30, fps=5)
    seen = follow(Hall(seconds=1).site, [frame for frame in frames if frame.camera < "c0002"])
    assert all(len(tracks) == 2 for time, tracks in seen if time > 2)


@pytest.mark.parametrize("length", [0.5, 4.5])
def test_clutter_is_learned_for_things_of_any_size(length):
    rng, site = np.random.default_rng(0), plain_site(1, {"thing": {**ROBOT, "length": length}}, side=60)
    seen = follow(site, watch(lambda *_: rng.uniform(0, 60, (10, 2)), 1, seconds=60, fps=10, deviation=0.4))
    assert np.mean([len(tracks) for _, tracks in seen]) <= 0.1


def test_a_picture_that_has_frozen_but_for_its_noise_costs_the_other_camera_nothing(tmp_path):
    scene, rng = BoxScene(cameras=ROOM[:2], seed=4), np.random.default_rng(0)
    boxes = scene.boxes("c0")
    frozen = [boxes[100] + rng.normal(0, 0.5, boxes[100].shape) * [1, 1, 1, 1, 0] for _ in boxes[100:]]
    figures, engine = run_scene(scene, tmp_path, {"c0": boxes[:100] + frozen})
    assert figures["false"] <= 0.1
    assert figures["recall"] > 0.9
    assert [each.frozen for each in engine.alignments()] == [True, False]


def test_parked_things_that_a_rack_hides_from_one_of_two_cameras_are_tracks():
    pallets = [(x, y) for x in (3, 4, 5) for y in (3, 4, 5)]
    frames = hall_frames(lambda _, camera: [pallets[:6], pallets[3:], [], []][camera], seconds=40, fps=5)
    seen = follow(Hall(seconds=1).site, [frame for frame in frames if frame.camera < "c0002"])
    assert all(len(tracks) == 9 for time, tracks in seen if time > 15)


def test_cameras_whose_pictures_overlap_only_through_a_wall_do_not_suspect_each_other():
    def rooms(time, camera):
        return [[[3 + np.sin(time), 5 + np.cos(time)]], [[7 + np.sin(time / 2), 5], [7, 3]], [], []][camera]

    frames = [frame for frame in hall_frames(rooms, seconds=40, fps=10) if frame.camera < "c0002"]
    seen = follow(Hall(seconds=1).site, frames)
    assert all(len(tracks) == 3 for time, tracks in seen if time > 2)
    assert len(ids(seen)) == 3
