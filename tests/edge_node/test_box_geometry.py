"""Bodies of any shape, seen in any way, are placed within their ellipses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import unpack_objects
from sigmatrack_edge.detection.box_geometry import BoxGeometry
from sigmatrack_edge.detection.box_placer import BLOCK, BoxPlacer
from tests.cameras import FISHEYE, ceiling_site, person_box, site_with

WIDE = {"matrix": ((300, 0, 320), (0, 300, 240), (0, 0, 1)), "distortion": (-0.1, 0.01, 0, 0, 0)}
CAR = {"car": {"length": 4.5, "width": 1.8, "height": 1.5}}
RNG = np.random.default_rng


def seen(camera, boxes, seed=0):
    """With a detector's jitter, and cut off by the picture."""
    jitter = RNG(seed).normal(0, 0.02, np.shape(boxes)) * np.tile(
        np.diff(np.reshape(boxes, (-1, 2, 2)), axis=1)[:, 0], 2
    )
    return (boxes + jitter).clip(0, np.tile(camera.size_px, 2))


def blocks_box(camera, spot, heading, blocks):
    """Around blocks, each given by its least and most corner in the body's own frame."""
    points = np.concatenate([np.array(np.meshgrid(*np.transpose(block))).reshape(3, -1).T for block in blocks])
    across = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * heading) + complex(*spot)
    pixels = camera.project(np.column_stack([across.real, across.imag, points[:, 2]]))
    return np.concatenate([pixels.min(axis=0), pixels.max(axis=0)])


def placed(site, boxes, spots):
    """The median error, the share within the ellipse, the median deviation, and the median plausibility."""
    camera = Camera(site, "c")
    found = BoxGeometry(camera, site.objects[site.kinds[0]]).locate(seen(camera, boxes), np.zeros(len(boxes)))
    assert found.usable.all()
    errors = found.means_m - spots
    squared = (errors * np.linalg.solve(found.covariances_m2, errors[..., None])[..., 0]).sum(axis=1)
    deviations = np.linalg.det(found.covariances_m2) ** 0.25
    return np.median(np.hypot(*errors.T)), (squared < 5.99).mean(), np.median(deviations), np.median(found.plausibility)


VIEWS = {
    "from the side": (site_with(), (-1.5, 4.5, 1.5, 9)),
    "from straight above": (site_with(3.0, np.pi / 2, **WIDE), (-1.6, -1.2, 1.6, 1.2)),
    "steeply": (site_with(5.0, 1.1, **WIDE), (-3, 0, 3, 5)),
    "a fisheye on the ceiling": (ceiling_site(), (-5, -5, 5, 5)),
    "a fisheye on a wall": (site_with(3.0, 0.6, **FISHEYE), (-5, 0, 5, 10)),
    "cut off by the picture": (site_with(3.0, 0.25), (-1, 2.8, 1, 3.6)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_people_who_stand_are_placed_closely(view):
    site, region = VIEWS[view]
    spots, camera = RNG(0).uniform(region[:2], region[2:], (300, 2)), Camera(site, "c")
    boxes = [person_box(camera, *spot, height) for spot, height in zip(spots, RNG(1).normal(1.72, 0.09, 300))]
    error_m, inside, deviation_m, plausibility = placed(site, boxes, spots)
    assert error_m < (0.4 if "cut" in view else 0.2)
    assert inside > 0.9
    assert deviation_m < 0.3
    assert plausibility > 0.8


POSTURES = {
    "lying": [((-0.88, -0.22, 0), (0.88, 0.22, 0.25))],
    "bent": [((-0.3, -0.17, 0), (-0.05, 0.17, 1.0)), ((-0.3, -0.22, 0.85), (0.45, 0.22, 1.15))],
    "sitting": [((-0.3, -0.22, 0.45), (0, 0.22, 1.25)), ((0, -0.18, 0), (0.3, 0.18, 0.55))],
}


@pytest.mark.parametrize(
    ("posture", "view"),
    [(posture, view) for posture in POSTURES for view in ("from the side", "steeply")]
    + [("bent", "a fisheye on the ceiling"), ("sitting", "a fisheye on the ceiling")],
)
def test_people_who_lie_bend_or_sit_are_kept_and_placed_within_their_ellipses(view, posture):
    site, region = VIEWS[view]
    spots, camera = RNG(0).uniform(region[:2], region[2:], (300, 2)), Camera(site, "c")
    boxes = [blocks_box(camera, spot, heading, POSTURES[posture]) for heading, spot in enumerate(spots)]
    error_m, inside, _, plausibility = placed(site, boxes, spots)
    assert error_m < 0.88  # half the length of a body that lies
    assert inside > 0.75
    assert plausibility > 0.7


@pytest.mark.parametrize(
    ("site", "region"),
    [
        (site_with(2.5, 0.15, CAR), (-3, 12, 3, 25)),
        (site_with(8.0, 0.5, CAR), (-4, 11, 4, 25)),
        (site_with(15.0, np.pi / 2, CAR, **WIDE), (-9, -7, 9, 7)),
    ],
    ids=["low", "high", "above"],
)
def test_cars_are_placed_from_any_side(site, region):
    car = [((-2.25, -0.9, 0), (2.25, 0.9, 0.9)), ((-1.5, -0.75, 0.9), (0.8, 0.75, 1.5))]
    spots, camera = RNG(0).uniform(region[:2], region[2:], (300, 2)), Camera(site, "c")
    boxes = [blocks_box(camera, spot, heading, car) for heading, spot in enumerate(spots)]
    error_m, inside, deviation_m, plausibility = placed(site, boxes, spots)
    assert error_m < 0.6
    assert inside > 0.9
    assert deviation_m < 0.7
    assert plausibility > 0.8


def test_a_camera_learns_where_furniture_hides_the_legs():
    site = site_with(3.0, 0.35)
    camera, placer = Camera(site, "c"), BoxPlacer(site, "c")
    spots = RNG(0).uniform((-0.5, 5.8), (0.5, 6.2), (BLOCK, 2))
    boxes = np.array([person_box(camera, *spot) for spot in spots])
    boxes[:, 3] = camera.project(np.array([0, 6, 0.9]))[1]

    def error_m(seed):
        objects = placer.place(seen(camera, boxes, seed), np.ones(BLOCK), np.zeros(BLOCK, int), np.zeros(BLOCK))[1]
        return np.median(np.hypot(*(unpack_objects(objects)[0] - spots).T))

    errors_m = [error_m(seed) for seed in range(8)]
    assert errors_m[-1] < 0.6 * errors_m[0]


@pytest.mark.parametrize("whole", [True, False])
def test_a_camera_learns_whether_its_detector_draws_the_hidden_part_too(whole):
    site = site_with(4.0, 0.45)
    camera, placer = Camera(site, "c"), BoxPlacer(site, "c")
    boxes = np.array([person_box(camera, *spot) for spot in RNG(0).uniform((-2, 5), (2, 9), (BLOCK, 2))])
    if not whole:
        boxes[:, 3] -= RNG(1).uniform(0.2, 0.7, BLOCK) * (boxes[:, 3] - boxes[:, 1])
    for seed in range(8):
        placer.place(seen(camera, boxes, seed), np.ones(BLOCK), np.zeros(BLOCK, int), np.ones(BLOCK))
    cut = placer.geometries[0].habits.cut(boxes, np.ones(BLOCK))
    assert (cut < 0.08).all() if whole else (cut > 0.4).all()


def test_impossible_boxes_are_not_usable():
    site = ceiling_site()
    boxes = np.array([[0, 0, 20, 20], [np.nan, 0, 9, 9], [700, 700, 600, 800], person_box(Camera(site, "c"), 0, 0)])
    geometry = BoxGeometry(Camera(site, "c"), site.objects["person"])
    found = geometry.locate(boxes, np.zeros(4))
    assert found.usable.tolist() == [False, False, False, True]
    assert found.means_m[0] == pytest.approx([0, 0], abs=0.05)
    assert not len(geometry.locate(boxes[:1], np.zeros(1)).means_m)


@pytest.mark.parametrize("view", VIEWS)
@given(
    corner=st.tuples(*[st.floats(-2000, 3000)] * 2),
    sides=st.tuples(*[st.floats(1e-6, 5000)] * 2),
    covered=st.floats(0, 1),
)
def test_any_box_gives_a_proper_gaussian_or_none(view, corner, sides, covered):
    site = VIEWS[view][0]
    geometry = BoxGeometry(Camera(site, "c"), site.objects["person"])
    found = geometry.locate(np.array([[*corner, *np.add(corner, sides)]]), np.array([covered]))
    geometry.habits.update()
    assert np.isfinite(found.means_m).all()
    assert (found.covariances_m2[:, [0, 1], [0, 1]] > 0).all()
    assert ((found.plausibility >= 0) & (found.plausibility <= 1)).all()
    assert np.isfinite(geometry.habits.plumb)
