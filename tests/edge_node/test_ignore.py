import numpy as np
import pytest
from pydantic import ValidationError

from sigmatrack_common.errors import UserError
from sigmatrack_common.geometry import Camera
from sigmatrack_common.site import Site
from sigmatrack_edge.feeds.opening import observations, open_feed
from tests.cameras import PERSON, person_box, site_with

LEFT_HALF = [[[0, 0], [320, 0], [320, 480], [0, 480]]]
SPOTS = [(-1, 6), (1, 6)]


def xs(site):
    feed = open_feed(site, "c", None)
    return np.concatenate([frame.objects["x"] for frame in observations(feed, 0, 1)]), feed


@pytest.mark.parametrize(("ignore", "expected"), [(None, [-1, 1]), ([], [-1, 1]), (LEFT_HALF, [1])])
def test_nothing_is_reported_within_a_polygon(tmp_path, ignore, expected):
    boxes = [person_box(Camera(site_with(), "c"), *spot) for spot in SPOTS]
    rows = [f"1,-1,{left},{top},{right - left},{bottom - top},0.9\n" for left, top, right, bottom in boxes]
    (tmp_path / "c.txt").write_text("".join(rows))
    (tmp_path / "c.csv").write_text("time,x,y,var_x,cov_xy,var_y\n" + "".join(f"0,{x},{y},1,0,1\n" for x, y in SPOTS))
    found, feed = xs(site_with(source="c.txt", fps=5, folder=tmp_path, ignore=ignore))
    assert found == pytest.approx(expected, abs=0.1)
    assert (feed.counters["boxes"], feed.counters["dropped"]) == (len(expected), 0)
    assert xs(site_with(source="c.csv", folder=tmp_path, ignore=ignore))[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ignore", "cause"),
    [
        ([[[0, 0], [9, 9]]], "3 to 500 corners"),
        ([[[0, 0], [0.5, 0], [0.5, 1]]], "shares"),
        ([[[700, 0], [800, 0], [800, 90]]], "outside"),
        ([[[0, 0], [1e300, 0], [0, 90]]], "outside"),
        ([[[0, 0], [50, 50], [90, 90]]], "no area"),
    ],
)
def test_what_is_no_polygon_in_pixels_is_refused(ignore, cause):
    with pytest.raises(ValidationError, match=cause):
        site_with(ignore=ignore)


def test_a_sensor_without_a_picture_cannot_ignore_part_of_one(tmp_path):
    (tmp_path / "c.csv").write_text("time,x,y,var_x,cov_xy,var_y\n0,1,1,1,0,1\n")
    camera = {"source": str(tmp_path / "c.csv"), "ignore": LEFT_HALF}
    with pytest.raises(UserError, match="needs a calibration"):
        xs(Site(bounds=(0, 0, 5, 5), objects={"person": PERSON}, cameras={"c": camera}))
