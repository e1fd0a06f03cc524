"""The dashboard in Chromium."""

import re

from playwright.sync_api import expect

from benchmarks.processes import Served
from benchmarks.simulation import Hall, write_recording
from benchmarks.streams import free_port
from sigmatrack.commands.tracking import DEMO
from tests.browser import shows
from tests.commands import eventually

CAMERA_COLOURS_BGR = [(255, 194, 76), (84, 180, 255), (255, 146, 199), (155, 222, 74)]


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
        expect(page.locator("#details")).to_contain_text(shown[2])

        for layer in ("forecasts", "heat", "coverage"):
            page.locator(f"[name={layer}]").check()
        expect(page.locator("#legend")).to_contain_text(re.compile("Time spent.*Red: no camera"))
        eventually(lambda: shows(page.locator("#map"), (255, 184, 159)))

        page.locator("#slider").evaluate("slider => { slider.value = +slider.min + 1; slider.oninput(); }")
        expect(page.locator("#link")).to_have_text("History")
        expect(page.locator("#tracks tr")).to_have_count(6)
        paused = page.locator("#tracks").inner_text()
        page.mouse.move(400, 400)
        before = page.locator("#map").screenshot()
        page.mouse.wheel(0, -400)
        eventually(lambda: page.locator("#map").screenshot() != before)
        page.locator("#play").click()
        expect(page.locator("#tracks")).not_to_have_text(paused, use_inner_text=True)
        page.locator("#go-live").click()
        expect(page.locator("#link")).to_have_text("Live")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator("#link")).to_contain_text("No data")
    assert all(url.startswith(demo.address) for url in requests)


def test_names_stay_text(page, tmp_path):
    names = {"objects": ["<b>robot</b>"], "cameras": ["<script>alert(1)</script>", "=1+1"]}
    with (write_recording(tmp_path, Hall(2, 2, 1, seconds=40), names=names) / "site.toml").open("a") as file:
        file.write('[zones."<script>"]\npolygon = [[-99, -99], [99, -99], [99, 99], [-99, 99]]\n')
    with Served("replay", tmp_path, "--live") as replay:
        page.goto(replay.address)
        expect(page.locator("#nodes .name")).to_have_text(names["cameras"])
        expect(page.locator("#tracks td").first).to_have_text("<b>robot</b> 1")
        expect(page.locator("#places")).to_have_text("<script>2 now, 2 entered")
        expect(page.locator("#events li").first).to_contain_text("entered <script>")
        assert page.locator("aside b, aside script").count() == 0


def test_a_token_is_given_once_and_the_page_comes_back_with_its_server(page, monkeypatch):
    monkeypatch.setenv("SIGMATRACK_TOKEN", "0123456789abcdef")
    port = free_port()
    for visit in range(2):
        with Served("server", DEMO, "--listen", "tcp://127.0.0.1:*", port=port) as server:
            if visit == 0:
                assert page.goto(server.address).status == 401
                page.goto(server.address + "?token=0123456789abcdef")
            expect(page.locator("#link")).to_have_text("Live")
            expect(page.locator("#nodes .warning").first).to_contain_text("never heard")
            assert page.url == server.address
        expect(page.locator("#link")).to_contain_text("No data")
