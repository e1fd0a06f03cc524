"""What users see of association: who is tracked, and under which id."""

import numpy as np
import pytest

from benchmarks.simulation import Hall, SimulatedFrame
from sigmatrack import Tracker
from sigmatrack_common.site import Site
from tests.tracking import NOTHING, ROBOT, follow, ids, plain_site, run_engine, watch


def walker(time):
    return [2 + time, 5]


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("synchronised", [True, False])
def test_a_crowd_with_misses_and_false_detections(calibrated, synchronised):
    hall = Hall(12, missed=0.15, clutter=1, calibrated=calibrated, synchronised=synchronised, seed=11)
    figures, _ = run_engine(hall)
    assert figures["mota"] > 0.98
    assert figures["hota"] > 0.93


@pytest.mark.parametrize("cameras", [1, 2, 4, 24])
def test_overlapping_cameras_give_one_track_soon(cameras):
    seen = follow(plain_site(cameras), watch(lambda time, _: walker(time), cameras, seconds=3))
    assert all(len(tracks) == 1 for time, tracks in seen if time > 0.35)
    assert len(ids(seen)) == 1
    assert len(seen[-1][1][0].cameras) == min(cameras, 16)
    assert seen[-1][1][0].existence > 0.99


@pytest.mark.parametrize(
    ("speed", "fps", "length"),
    [(3, 1, 0.5), (3.5, 2, 0.5), (4, 10, 0.5), (8, 30, 0.3), (15, 1, 4.5), (30, 5, 4.5), (45, 15, 4.5)],
)
@pytest.mark.parametrize("cameras", [1, 3])
def test_an_object_that_is_already_fast_when_first_seen(speed, fps, length, cameras):
    site = plain_site(cameras, {"thing": {**ROBOT, "length": length}}, side=400)
    seen = follow(site, watch(lambda time, _: [2 + speed * time, 5], cameras, 8, fps, deviation=0.05))
    assert len(ids(seen)) == 1
    assert all(len(tracks) == 1 for time, tracks in seen if time > 0.3 + 4 / fps)


@pytest.mark.parametrize(("score", "deviation"), [(0.95, 0.03), (0.8, 0.3), (0.5, 0.1), (0.3, 0.05)])
def test_one_camera_is_enough_whatever_the_score(score, deviation):
    tracker = Tracker(plain_site(1))
    for frame in watch(lambda time, _: walker(time), 1, seconds=2, deviation=deviation):
        tracker.add(*frame, scores=[score])
    assert len(tracker.tracks(2)) == 1


@pytest.mark.parametrize(("fps", "deviation", "length"), [(0.2, 0.1, 0.5), (1, 5, 4.5), (10, 10, 4.5), (1, 3, 0.5)])
def test_slow_and_vague_sensors_give_a_track(fps, deviation, length):
    site = plain_site(1, {"thing": {**ROBOT, "length": length}}, side=200)
    seen = follow(site, watch(lambda time, _: walker(time), 1, 100, fps, deviation))
    assert np.mean([len(tracks) == 1 for time, tracks in seen if time > 30]) > 0.95
    assert len(ids(seen, 30)) == 1


def test_a_doubtful_detection_that_keeps_coming_back_is_no_object():
    tracker = Tracker(plain_site(1))
    for frame in watch(lambda time, _: [walker(time), [9, 9]][: 1 + (time > 5)], 1, seconds=12):
        tracker.add(*frame, scores=[0.95, 0.35][: len(frame.means_m)])
    assert len(tracker.tracks(12)) == 1


def test_a_walker_who_scores_lower_than_the_rest_is_tracked():
    tracker = Tracker(plain_site(1))
    for frame in watch(lambda time, _: [walker(time), [time, 9]][: 1 + (time > 5)], 1, seconds=7):
        tracker.add(*frame, scores=[0.95, 0.55][: len(frame.means_m)])
    assert len(tracker.tracks(7)) == 2


def test_a_queue_loses_nobody():
    seen = follow(plain_site(1), watch(lambda _, __: [[3 + n * 0.55, 5] for n in range(8)], 1, deviation=0.15))
    assert len(seen[-1][1]) == 8


@pytest.mark.parametrize("calibrated", [True, False])
def test_cameras_do_not_veto_a_walker_in_a_place_where_they_have_never_seen_anything(calibrated):
    frames = watch(lambda t, camera: [[1 + t, 1 + t]] if t < 8 else [[16.5 - t, 1.5]] * (camera == 0), 4, seconds=11)
    seen = follow(
        Hall(calibrated=calibrated, seconds=1).site, [f._replace(camera=f"c000{f.camera[1]}") for f in frames]
    )
    (track,) = seen[-1][1]
    assert track.position == pytest.approx([5.5, 1.5], abs=0.15)


def test_cameras_that_disagree_by_more_than_they_claim_give_no_duplicate():
    seen = follow(plain_site(), watch(lambda time, camera: [2 + time, 5 + 0.2 * camera], deviation=0.02))
    assert max(len(tracks) for _, tracks in seen) == len(ids(seen)) == 1


def test_a_camera_that_reports_an_object_twice_gives_no_duplicate():
    seen = follow(plain_site(), watch(lambda time, camera: [walker(time), np.add(walker(time), 0.1)][: 1 + camera]))
    assert all(len(tracks) == 1 for time, tracks in seen if time > 1)


def test_paths_that_cross_keep_their_ids():
    seen = follow(plain_site(), watch(lambda time, _: [[2 + time, 2 + time], [2 + time, 8 - time]]))
    assert len(ids(seen)) == 2
    assert {t.id: t.velocity[1] > 0 for t in seen[60][1]} == {t.id: t.velocity[1] > 0 for t in seen[-1][1]}


def test_kinds_never_associate():
    tracker = Tracker(plain_site(1, {"cart": ROBOT, "robot": ROBOT}))
    for step in range(20):
        tracker.add("c0", step / 10, [[3, 3], [3, 3]], [np.eye(2) / 400] * 2, kinds=["robot", "cart"])
    assert sorted(track.kind for track in tracker.tracks(2)) == ["cart", "robot"]


def test_a_track_ends_when_its_cameras_see_nothing_there():
    seen = follow(plain_site(3), watch(lambda time, _: [[5, 5]] * (time < 3), 3))
    assert ids(seen, 1, 3)
    assert not ids(seen, 4)


@pytest.mark.parametrize("gap_s", [0.3, 1.0, 3.0])
def test_a_briefly_lost_object_gets_its_id_back(gap_s):
    seen = follow(plain_site(), watch(lambda t, _: [[2 + t / 2, 5]] * (not 3 < t < 3 + gap_s), seconds=8))
    assert len(ids(seen)) == len(seen[-1][1]) == 1


def test_an_object_that_appears_elsewhere_gets_a_new_id():
    seen = follow(plain_site(), watch(lambda time, _: [3, 3] if time < 3 else [12, 12]))
    assert len(ids(seen)) == 2


@pytest.mark.parametrize("calibrated", [True, False])
def test_one_camera_of_four_keeps_an_object_that_furniture_hides_from_the_rest(calibrated):
    hall = Hall(calibrated=calibrated, seconds=1)
    frames = watch(lambda t, camera: [[5, 3 + t / 3], [8, 8]][camera > 0 and 3 < t < 9 :], 4, seconds=12)
    seen = follow(hall.site, [frame._replace(camera=f"c000{frame.camera[1]}") for frame in frames])
    assert all(len(tracks) == 2 for time, tracks in seen if time > 1)
    assert len(ids(seen)) == 2


def test_a_blind_camera_ends_no_track():
    seen = follow(plain_site(2), watch(lambda time, camera: [[5, 5]] * (camera == 0 or time < 2), seconds=10))
    assert all(len(tracks) == 1 for time, tracks in seen if time > 1)


def test_absence_behind_another_person_is_no_evidence():
    lens = {"size": (640, 480), "matrix": ((400, 0, 320), (0, 400, 240), (0, 0, 1))}
    camera = {**lens, "rotation": (np.pi / 2, 0, 0), "translation": (0, 1.5, 0)}  # 1.5 m up, looking along y
    person = {"length": 0.5, "width": 0.5, "height": 1.75}
    site = Site(bounds=(-5, 0, 5, 10), objects={"person": person}, cameras={"c0": camera})

    def still_reported(far):
        def in_sight(time, _):
            return [[0, 3], [far - 1.5 + time / 2, 6]][: 2 if time < 2.2 else 1]

        seen = follow(site, watch(in_sight, 1, seconds=3.5, fps=5))
        return len(seen[-1][1]) == 2

    assert still_reported(far=0)
    assert not still_reported(far=2.5)


def test_later_cameras_of_a_round_settle_what_the_first_could_not():
    """Two objects swap places along the first camera's line of sight, where it can hardly tell them apart."""
    rng, frames = np.random.default_rng(3), []
    for step in range(24):
        true = np.array([[5 + (step - 12) / 5, 5], [5 - (step - 12) / 5, 5.25]])
        for camera, deviations in (("c0", [1.0, 0.3]), ("c1", [0.04, 0.04]), ("c2", [0.04, 0.04])):
            means = rng.permutation(true + rng.normal(size=(2, 2)) * deviations)
            frames.append(SimulatedFrame(camera, step / 4, means, np.tile(np.diag(deviations) ** 2, (2, 1, 1))))
    seen = follow(plain_site(3), frames)
    assert {t.id: t.position[1] > 5.12 for t in seen[17][1]} == {t.id: t.position[1] > 5.12 for t in seen[-1][1]}
    assert len(ids(seen)) == 2


def test_lifetimes_are_in_seconds_whatever_the_frame_rate():
    for fps in (5, 60):
        tracker = Tracker(plain_site(1))
        for frame in watch(lambda time, _: [5, 5], 1, seconds=3, fps=fps):
            tracker.add(*frame)
        assert len(tracker.tracks(4.5)) == 1
        assert tracker.tracks(5.2) == []
        tracker.add("c0", 100, *NOTHING)
        assert tracker.tracks(100) == []


@pytest.mark.parametrize("calibrated", [True, False])
def test_silence_counts_only_against_the_kinds_that_a_camera_detects(calibrated):
    """Three cameras know only robots. A fourth sensor reports a cart in their midst, once a second."""
    hall = Hall(6, seconds=20, calibrated=calibrated)
    site = hall.site.model_copy(update={"objects": {**hall.site.objects, "cart": hall.site.objects["robot"]}})
    tracker, carts, due_s = Tracker(site), [], 5
    for frame in (frame for frame in hall.frames() if frame.camera != "c0003"):
        if frame.time_s >= due_s:
            tracker.add("c0003", due_s, [[3 + due_s / 5, 5]], [np.eye(2) / 100], kinds="cart")
            due_s += 1
        tracker.add(*frame, kinds="robot")
        if frame.time_s > 9:
            carts.append(tuple(track.id for track in tracker.tracks(frame.time_s) if track.kind == "cart"))
    assert len(set(carts)) == len(carts[0]) == 1
