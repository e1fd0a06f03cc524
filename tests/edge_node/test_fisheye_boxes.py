import numpy as np
import pytest

from sigmatrack_common.geometry import Camera
from sigmatrack_edge.detection.box_geometry import BoxGeometry
from tests.cameras import FISHEYE, ceiling_site, person_box, site_with


@pytest.mark.parametrize("site", [ceiling_site(), site_with(3.0, 0.6, **FISHEYE)], ids=["ceiling", "wall"])
def test_people_anywhere_in_a_fisheyes_picture_are_placed_within_their_ellipses(site):
    rng, camera = np.random.default_rng(0), Camera(site, "c")
    spots = rng.uniform(site.bounds[:2], site.bounds[2:], (300, 2))
    boxes = np.array([person_box(camera, *spot, rng.normal(1.72, 0.09)) for spot in spots])
    boxes += rng.normal(0, 0.03, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    found = BoxGeometry(camera, site.objects["person"]).locate(boxes, np.zeros(len(boxes)))
    assert found.usable.all()
    errors = found.means_m - spots
    squared = (errors * np.linalg.solve(found.covariances_m2, errors[..., None])[..., 0]).sum(axis=1)
    assert np.median(np.hypot(*errors.T)) < 0.2
    assert (squared < 5.99).mean() > 0.9
    assert np.median(np.linalg.det(found.covariances_m2) ** 0.25) < 0.2
    assert np.median(found.plausibility) > 0.8


def test_impossible_boxes_are_not_usable():
    site = ceiling_site()
    boxes = np.array([[0, 0, 20, 20], [np.nan, 0, 9, 9], [700, 700, 600, 800], person_box(Camera(site, "c"), 0, 0)])
    geometry = BoxGeometry(Camera(site, "c"), site.objects["person"])
    found = geometry.locate(boxes, np.zeros(4))
    assert found.usable.tolist() == [False, False, False, True]
    assert found.means_m[0] == pytest.approx([0, 0], abs=0.05)
    assert not len(geometry.locate(boxes[:1], np.zeros(1)).means_m)
