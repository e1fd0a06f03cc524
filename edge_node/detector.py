"""A trained model at work on one camera: a frame in, Gaussians on the floor out."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from common.errors import UserError
from common.geometry import Camera, rescale_pixels, same_shape
from common.manifest import Manifest, View, load_manifest
from common.observations import NOTHING, Array, pack_objects
from common.site import Site
from edge_node.fast_decoder import decode
from edge_node.looks import Verdict, judge
from edge_node.runtimes.choice import open_runtime
from edge_node.single_decoder import gaussian
from edge_node.sources.video import shrink

MAX_DEVIATION_M = 100.0  # a vote this close to the horizon says nothing
UNFAMILIAR_SHARE = 0.5  # of the recent frames, from which the node reports them
RECENT_FRAMES = 15


def check_picture(name: str, fitted_px: tuple[int, int], size_px: tuple[int, int]) -> None:
    """A calibration or an adapter holds for any resolution of its own shape, and for no other."""
    if not same_shape(size_px, fitted_px):
        raise UserError(
            f"camera {name!r} gives {size_px[0]} x {size_px[1]} frames but is calibrated for "
            f"{fitted_px[0]} x {fitted_px[1]}, another shape; calibrate it in the mode that it runs in"
        )


def _unknown(name: str, cause: str) -> UserError:
    return UserError(f"camera {name!r} {cause}; add it with `sigmatrack train RECORDING --from MODEL --camera {name}`")


class Adapter(Protocol):
    """What is particular to one camera and one kind of model."""

    view: View
    size_px: tuple[int, int]  # a picture size that it is right for

    def objects(self, outputs: list[Array], caution: float) -> Array:
        """OBJECT rows for the graph's outputs, with covariances widened by `caution`."""


def _fast_view(manifest: Manifest, name: str, size_px: tuple[int, int]) -> View:
    """The camera's own view, or for one added since training the mean of the views of its shape."""
    fitting = {n: v for n, v in manifest.views.items() if same_shape(manifest.graphs[v.graph].size, size_px)}
    if name in fitting:
        return fitting[name]
    if not fitting:
        raise _unknown(name, "has a picture shape that the model was not trained on")
    a, b = np.mean([(view.a, view.b) for view in fitting.values()], axis=0)
    known = [view.looks for view in fitting.values() if view.looks]
    looks = {"low": np.min([k.low for k in known], 0), "high": np.max([k.high for k in known], 0)} if known else None
    return View.model_validate({"graph": next(iter(fitting.values())).graph, "a": a, "b": b, "looks": looks})


class FastAdapter:
    """The site file's calibration, or else the one learned in training, takes the votes to the floor."""

    def __init__(self, site: Site, name: str, manifest: Manifest) -> None:
        if not site.camera(name).calibrated:
            learned = manifest.views[name].calibration if name in manifest.views else None
            if learned is None:
                raise _unknown(name, "has no calibration in the site file or in the model")
            site = site.with_camera(name, learned)
        self._camera, self._least_score = Camera(site, name), manifest.least_score
        self.size_px, self.view = self._camera.size_px, _fast_view(manifest, name, self._camera.size_px)
        self._zoom = np.divide(self.size_px, manifest.graphs[self.view.graph].size)
        self._site_kind = np.array([site.kinds.index(k) if k in site.objects else -1 for k in manifest.objects])

    def objects(self, outputs: list[Array], caution: float) -> Array:
        found = decode(outputs[0][0], max(1.0, self.view.a))
        if not len(found.scores):
            return NOTHING
        means, covariances = self._camera.gaussians_to_floor(
            rescale_pixels(found.means_px, self._zoom), found.covariances_px2 * np.outer(self._zoom, self._zoom)
        )
        covariances = caution * self.view.recalibrated(covariances)
        kinds = self._site_kind[found.kinds]
        keep = (kinds >= 0) & (covariances[:, 0, 0] + covariances[:, 1, 1] < MAX_DEVIATION_M**2)  # false for NaN
        keep &= found.scores >= self._least_score
        return pack_objects(means[keep], covariances[keep], found.scores[keep], kinds[keep])


class SingleAdapter:
    """The paper's adapters are in the graph, which has a row of output for each."""

    def __init__(self, site: Site, name: str, manifest: Manifest) -> None:
        if name not in manifest.views:
            raise _unknown(name, "has no adapter in the model")
        self.view, self._bounds = manifest.views[name], manifest.bounds or site.bounds
        self.size_px = self.view.size or manifest.graphs[self.view.graph].size
        self._kind = site.kinds.index(manifest.objects[0])

    def of_values(self, values: Array, caution: float = 1.0) -> Array:
        mean, covariance = gaussian(values.tolist(), self._bounds)
        covariances = caution * self.view.recalibrated(np.reshape(covariance, (1, 2, 2)))
        return pack_objects(np.array([mean]), covariances, kinds=self._kind)

    def objects(self, outputs: list[Array], caution: float) -> Array:
        return self.of_values(outputs[0][0, self.view.row], caution)


class Detector:
    """The shared network, then this camera's adapter. A frame unlike those of training gives nothing."""

    def __init__(self, site: Site, name: str, model: Path, runtime: str | None = None) -> None:
        manifest = load_manifest(model)
        if not set(manifest.objects) & set(site.objects):
            raise UserError(
                f"{model} finds {', '.join(manifest.objects)}, but the site tracks {', '.join(site.objects)}; "
                "use a model trained for this site"
            )
        self._name, self._always_answers = name, manifest.kind == "single-object"
        self.adapter: Adapter = (SingleAdapter if self._always_answers else FastAdapter)(site, name, manifest)
        graph = manifest.graphs[self.adapter.view.graph]
        self.graph, self._size_px = model / graph.file, graph.size
        self.network = open_runtime(self.graph, runtime)
        self.runtime, self.counters, self._recent_share = self.network.name, Counter(unfamiliar=0), 0.0
        self.complaint = ""  # of the last unfamiliar frame
        self.warning: str | None = None

    def check(self, size_px: tuple[int, int]) -> None:
        check_picture(self._name, self.adapter.size_px, size_px)

    def prepare(self, image: Array) -> tuple[Array, Verdict]:
        """The graph's input for one BGR frame."""
        self.check((image.shape[1], image.shape[0]))
        image = shrink(image, self._size_px)
        verdict = judge(image, self.adapter.view.looks)
        return (image if verdict.gain == 1 else cv2.convertScaleAbs(image, alpha=verdict.gain))[None], verdict

    def observe(self, frame: Array) -> Array:
        """OBJECT rows for one BGR frame."""
        prepared, (_, caution, difference) = self.prepare(frame)
        self._recent_share += (bool(difference) - self._recent_share) / RECENT_FRAMES
        if difference:
            self.counters["unfamiliar"] += 1
            self.complaint = f"its picture is {difference} than the model's training footage; train on such footage too"
        self.warning = self.complaint if self._recent_share > UNFAMILIAR_SHARE else None
        if difference and not self._always_answers:
            return NOTHING
        return self.adapter.objects(self.network.run(prepared), caution)
