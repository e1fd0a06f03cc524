"""Record the README's moving picture from the demo. Needs Chromium.

python -m tools.record_dashboard
"""

import io
import shutil
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.processes import Served

OUT, WARM_UP_S, LENGTH_S = Path(__file__).parents[1] / "docs/dashboard.webp", 8, 7

with sync_playwright() as playwright, Served("demo") as demo:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1100, "height": 680})
    page.goto(demo.address)
    page.locator("[name=forecasts]").check()
    time.sleep(WARM_UP_S)
    shots, times_s = [], [time.monotonic()]
    while times_s[-1] < times_s[0] + LENGTH_S:
        shots.append(page.screenshot(type="jpeg", quality=95))
        time.sleep(max(0, times_s[-1] + 0.1 - time.monotonic()))
        times_s.append(time.monotonic())
first, *rest = (Image.open(io.BytesIO(shot)) for shot in shots)
first.save(OUT, save_all=True, append_images=rest, duration=(1000 * np.diff(times_s)).astype(int).tolist(), quality=60)
