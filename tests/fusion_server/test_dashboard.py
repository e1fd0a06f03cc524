"""The dashboard in Chromium."""

import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.processes import Served
from benchmarks.simulation import Hall
from tests.recordings import eventually, write_recording

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CAMERA_COLOURS_BGR = [(255, 194, 76), (84, 180, 255), (255, 146, 199), (155, 222, 74)]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", errors.append)
        expect.set_options(timeout=20_000)
        yield page
        assert errors == []


def shows(canvas, colour):
    picture = cv2.imdecode(np.frombuffer(canvas.screenshot(), np.uint8), cv2.IMREAD_COLOR)
    return (np.abs(picture.astype(int) - colour).max(axis=2) < 30).sum() > 10


def test_shows_the_demo_from_its_own_server_and_says_when_that_is_gone(page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    with Served("demo") as demo:
        page.goto(demo.address)
        expect(page.locator("#link")).to_have_text("Live")
        expect(page.locator("#tracks tr")).to_have_count(6)
        expect(page.locator("#nodes li")).to_have_text(
            [re.compile(rf"n{n}1[45]\.\d fps\d+ ms delay") for n in (1, 2, 3, 4)]
        )
        shown = page.locator("#tracks tr").evaluate_all("rows => rows.map(row => row.dataset.id)")
        assert set(map(int, shown)) == {track["id"] for track in demo.get("tracks")["tracks"]}
        for colour in [*CAMERA_COLOURS_BGR, (255, 255, 255)]:
            assert shows(page.locator("#map"), colour)
        eventually(lambda: sum(shows(page.locator("#close-up"), colour) for colour in CAMERA_COLOURS_BGR) >= 2)
        page.locator("#tracks tr").nth(2).dispatch_event("pointerdown")
        expect(page.locator("#focus-name")).to_contain_text("truck 3")
    expect(page.locator("#link")).to_contain_text("No data")
    assert all(url.startswith(demo.address) for url in requests)


def test_names_stay_text(page, tmp_path):
    names = {"objects": ["<b>robot</b>"], "cameras": ["<script>alert(1)</script>", "=1+1"]}
    with Served("replay", write_recording(tmp_path, Hall(2, 2, 1, seconds=40), names=names), "--live") as replay:
        page.goto(replay.address)
        expect(page.locator("#nodes .name")).to_have_text(names["cameras"])
        expect(page.locator("#tracks td").first).to_have_text("<b>robot</b> 1")
        assert page.locator("aside b, aside script").count() == 0
