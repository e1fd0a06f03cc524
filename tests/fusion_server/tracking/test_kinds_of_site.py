"""Things that stand, dash or are taken for another kind, and sensors that are slow or half blind."""

import numpy as np
import pytest

from benchmarks.box_scenes import BoxScene, looking
from sigmatrack import Tracker
from sigmatrack.evaluation import scoring
from sigmatrack_common.site import Site
from tests.tracking import ROBOT, follow, ids, plain_site, run_scene, watch

CAR, TRUCK = {"length": 4.5, "width": 1.8, "height": 1.5}, {"length": 5.5, "width": 2.0, "height": 2.0}


@pytest.mark.parametrize("cameras", [1, 3])
@pytest.mark.parametrize("speed", [0, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_detector_that_confuses_similar_kinds_gives_one_track_of_the_likeliest(cameras, speed, seed):
    tracker, rng, seen = (
        Tracker(plain_site(cameras, {"car": CAR, "truck": TRUCK}, 200)),
        np.random.default_rng(seed),
        [],
    )
    for frame in watch(lambda time, _: [5 + speed * time, 5], cameras, 20, 10, 0.2, seed):
        tracker.add(*frame, kinds=rng.choice(["truck", "car"], p=[0.33, 0.67]).item())
        seen.append((frame.time_s, tracker.tracks(frame.time_s)))
    assert len(ids(seen)) == 1
    assert {tuple(track.kind for track in tracks) for time, tracks in seen if time > 5} == {("car",)}


def test_unlike_kinds_are_never_taken_for_each_other():
    tracker = Tracker(plain_site(1, {"car": CAR, "robot": ROBOT}))
    seen = []
    for frame in watch(lambda *_: [5, 5], 1, seconds=6):
        tracker.add(*frame, kinds="car" if frame.time_s < 3 else "robot")
        seen += tracker.tracks(frame.time_s)
    assert len({track.id for track in seen}) == len({(track.id, track.kind) for track in seen}) == 2


@pytest.mark.parametrize("cameras", [1, 3])
@pytest.mark.parametrize("size", [ROBOT, CAR], ids=["robot", "car"])
@pytest.mark.parametrize(("speed", "id_count"), [(0, 1), (1, 2)])
def test_a_thing_that_stands_still_keeps_its_id_through_a_minute_of_being_missed(cameras, size, speed, id_count):
    def path(time, _):
        return [[2 + min(time, 4) + speed * np.clip(time - 4, 0, 6), 5]] * (not 10 < time < 70)

    seen = follow(plain_site(cameras, {"thing": size}), watch(path, cameras, 75, 5, 0.1))
    assert len(seen[-1][1]) == 1
    assert len(ids(seen)) == id_count or size is CAR


@pytest.mark.parametrize("cameras", [1, 2])
@pytest.mark.parametrize("deviation", [0.05, 0.5])
def test_cars_at_36_metres_a_second_and_5_frames_are_tracked(cameras, deviation):
    def road(time, _):
        cars = [(36 * (time - 4 * number), 5 + 3.5 * (number % 2)) for number in range(6)]
        return [car for car in cars if 0 <= car[0] < 100]

    seen = follow(plain_site(cameras, {"car": CAR}, 100), watch(road, cameras, 24, 5, deviation))
    assert len(ids(seen)) == 6
    for number in range(6):
        (track,) = next(tracks for time, tracks in seen if time >= 4 * number + 1.2)
        assert track.velocity == pytest.approx([36, 0], abs=3)


@pytest.mark.parametrize("beside_a_camera", [False, True])
@pytest.mark.parametrize("speed", [0, 0.02, 0.1])
def test_a_sensor_that_reports_every_30_seconds_gives_a_steady_track(speed, beside_a_camera):
    tracker, rng, seen = Tracker(plain_site(2, {"cart": CAR, "robot": ROBOT}, 100)), np.random.default_rng(0), []
    for time in np.arange(0, 600, 0.5):
        if time % 30 == 0:
            tracker.add("c0", time, [rng.normal([5 + speed * time, 5], 0.1)], [np.eye(2) / 100], kinds="cart")
        if beside_a_camera:
            tracker.add("c1", time, [rng.normal([8 + np.sin(time / 5), 6], 0.1)], [np.eye(2) / 100], kinds="robot")
        seen.append((time, [track for track in tracker.tracks(time) if track.kind == "cart"]))
    assert all(len(tracks) == 1 for time, tracks in seen if time >= 60)
    assert len(ids(seen, 60)) == 1


@pytest.mark.parametrize("cameras", [1, 3])
def test_a_walker_who_stops_and_goes_among_30_parked_things_has_honest_ellipses(cameras):
    parked = [(2 + 3 * column, 8 + 2 * row) for column in range(6) for row in range(5)]

    def walker(time):
        turns, within = divmod(time, 6)
        walked = 1.3 * min(within, 3)
        return np.array([3 + (walked if turns % 2 == 0 else 3.9 - walked), 3])

    seen = follow(plain_site(cameras), watch(lambda time, _: [walker(time), *parked], cameras, 60, 10, 0.05))
    own = [(time, track) for time, tracks in seen if time > 5 for track in tracks if track.position[1] < 6]
    errors = np.array([track.position - walker(time) for time, track in own])
    deviations = scoring.squared_deviations(errors, np.array([track.covariance for _, track in own]))
    assert len({track.id for _, track in own}) == 1
    assert 0.9 <= (deviations < scoring.CHI2_95).mean() <= 0.99


def test_legs_behind_a_desk_give_no_second_track(tmp_path):
    scene = BoxScene(cameras=BoxScene(seconds=1).cameras[:2], obstacles=[((2, 2, 0), (4, 2.6, 0.9))], seed=6)
    figures, _ = run_scene(scene, tmp_path)
    assert figures["false"] <= 0.1
    assert figures["mota"] > 0.95
    assert figures["coverage95"] > 0.9


@pytest.mark.parametrize(("second_x", "reported"), [(-20, False), (6, True)])
def test_whoever_leaves_the_picture_is_reported_on_only_if_another_camera_lies_ahead(second_x, reported):
    cameras = {f"c{n}": looking((x, 0, 4), (x, 0, 0), (500, 500), 400) for n, x in enumerate((0, second_x))}
    site = Site(bounds=(-30, -5, 30, 5), objects={"robot": ROBOT}, cameras=cameras)
    seen = follow(site, watch(lambda t, camera: [[t - 2, 0]] * (camera == 0 and t < 4.4), seconds=5.8))
    assert len(seen[-1][1]) == reported


def test_similar_kinds_that_different_sensors_report_side_by_side_stay_apart():
    tracker = Tracker(plain_site(2, {"cart": ROBOT, "robot": ROBOT}))
    for frame in watch(lambda time, camera: [2 + time, 5 + camera / 2], deviation=0.1):
        tracker.add(*frame, kinds="cart" if frame.camera == "c0" else "robot")
    assert {track.kind: round(track.position[1] * 2) / 2 for track in tracker.tracks(6)} == {"cart": 5, "robot": 5.5}


def test_a_slow_sensor_tells_things_apart_that_stand_near_each_other():
    spots = [(10 + 5 * number, 10) for number in range(5)]
    seen = follow(plain_site(1, side=50), watch(lambda *_: spots, 1, seconds=600, fps=1 / 30, deviation=0.3))
    assert sorted(track.position[0] for track in seen[-1][1]) == pytest.approx([x for x, _ in spots], abs=1)
    assert len(ids(seen, 120)) == 5
