"""Why a camera's frames give no observations, or only poor ones. Nodes, replay and `label` share this."""

from __future__ import annotations

from typing import Counter

from sigmatrack_common.diagnosis import LEAST_SAMPLES, MOST, NEARLY_ALL, Finding
from sigmatrack_common.geometry import Camera
from sigmatrack_common.site import Site

HIGHEST_M = 50.0  # a camera that seems to stand higher more likely has its pose in another unit
JUDGED_BOXES = 25  # at a time, while a node runs
PATIENCE_S = 20.0  # before a node says that it has yet to detect anything


def _pose_advice(site: Site, name: str) -> str:
    height_m = Camera(site, name).centre_m[2]
    if height_m > HIGHEST_M:
        return f"the camera stands {height_m:.0f} m high; give its translation in metres, not in cm or mm"
    return f"the camera stands {height_m:.1f} m high; check its pose, its size and the kinds' sizes in metres"


def box_finding(site: Site, name: str, counters: Counter[str]) -> Finding | None:
    """From the counters of a `BoxPlacer`."""
    boxes, dropped, misfit = (counters[key] for key in ("boxes", "dropped", "misfit"))
    if boxes < LEAST_SAMPLES or dropped + misfit <= MOST * boxes:
        return None
    hopeless = dropped + misfit > NEARLY_ALL * boxes
    if dropped > misfit:
        advice = "check that its rotation is from world to camera, and that the boxes have a width and a height"
        text = f"{dropped / boxes:.0%} of its boxes are above the horizon or empty; {advice}"
        return Finding("boxes", text, hopeless)
    which = "no box fits" if dropped + misfit == boxes else f"{(dropped + misfit) / boxes:.0%} of its boxes don't fit"
    # Bodies of an odd shape fit badly too, and their tracks are still of use.
    certain = hopeless and Camera(site, name).centre_m[2] > HIGHEST_M
    return Finding("boxes", f"{which} a body of its kind's size: {_pose_advice(site, name)}", certain)


def nothing_found(other_classes: Counter[str]) -> Finding:
    """`other_classes` counts the boxes that are of no kind of the site."""
    if other_classes:
        found = ", ".join(repr(each[:20]) for each, _ in other_classes.most_common(3))
        fix = "if those are meant, list them in a kind's `classes`"
        return Finding("nothing", f"its boxes are all of other classes than the site's kinds ({found}); {fix}")
    return Finding(
        "nothing", "it has detected nothing; if something is in view, check its source, its detector and any `ignore`"
    )


class NodeWatch:
    """Judges a running node's newest boxes. A finding keeps its first words while it lasts, so it is logged once."""

    def __init__(self, site: Site, name: str) -> None:
        self._site, self._name, self._judged = site, name, Counter[str]()
        self._first_s: float | None = None
        self._found = False
        self.finding: Finding | None = None

    def look(self, time_s: float, objects: int, counters: Counter[str], other_classes: Counter[str]) -> None:
        """After each frame."""
        self._first_s = time_s if self._first_s is None else self._first_s
        self._found = self._found or bool(objects or counters["boxes"] or counters["unfamiliar"])
        if counters["boxes"] - self._judged["boxes"] >= JUDGED_BOXES:
            self._hold(box_finding(self._site, self._name, counters - self._judged))
            self._judged = counters.copy()
        elif not self._found and time_s - self._first_s > PATIENCE_S:
            self._hold(nothing_found(other_classes))
        elif self.finding and self.finding.topic == "nothing":
            self._hold(None)

    def _hold(self, finding: Finding | None) -> None:
        if not (finding and self.finding and finding.topic == self.finding.topic):
            self.finding = finding
