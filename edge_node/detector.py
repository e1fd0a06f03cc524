"""A trained model at work on one camera: a frame in, Gaussians on the floor out."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from common.errors import UserError
from common.geometry import Camera, rescale_pixels, same_shape
from common.manifest import Manifest, View, load_manifest
from common.observations import NOTHING, Array, pack_objects
from common.site import Site
from edge_node.fast_decoder import decode
from edge_node.runtime import OnnxRuntime, Runtime
from edge_node.video import shrink

MAX_DEVIATION_M = 100.0  # a vote this close to the horizon says nothing


def check_picture(name: str, camera: Camera, size_px: tuple[int, int]) -> None:
    """A calibration holds for any resolution of its own shape, and for no other."""
    if not same_shape(size_px, camera.size_px):
        raise UserError(
            f"camera {name!r} gives {size_px[0]} x {size_px[1]} frames but is calibrated for "
            f"{camera.size_px[0]} x {camera.size_px[1]}, another shape; calibrate it in the mode that it runs in"
        )


def _view(manifest: Manifest, name: str, camera: Camera) -> View:
    """The camera's own view, or for one added since training the mean of the views of its shape."""
    fitting = {n: v for n, v in manifest.views.items() if same_shape(manifest.graphs[v.graph].size, camera.size_px)}
    if name in fitting:
        return fitting[name]
    if not fitting:
        raise UserError(f"the model was trained on no camera with the picture shape of {name!r}; train it again")
    a, b = np.mean([(view.a, view.b) for view in fitting.values()], axis=0)
    return View(graph=next(iter(fitting.values())).graph, a=a, b=b)


class Detector:
    """The shared network, then this camera's view adapter: its calibration and its covariance recalibration."""

    def __init__(self, site: Site, name: str, model: Path) -> None:
        manifest = load_manifest(model)
        if not set(manifest.objects) & set(site.objects):
            raise UserError(
                f"{model} finds {', '.join(manifest.objects)}, but the site tracks {', '.join(site.objects)}; "
                "use a model trained for this site"
            )
        self._name, self._camera = name, Camera(site, name)
        self._view = _view(manifest, name, self._camera)
        graph = manifest.graphs[self._view.graph]
        self._size_px = graph.size
        self._zoom = np.divide(self._camera.size_px, graph.size)
        self._site_kind = np.array([site.kinds.index(k) if k in site.objects else -1 for k in manifest.objects])
        self.runtime: Runtime = OnnxRuntime(model / graph.file)

    def check(self, size_px: tuple[int, int]) -> None:
        check_picture(self._name, self._camera, size_px)

    def detect(self, image: Array) -> Array:
        """OBJECT rows for one BGR frame."""
        self.check((image.shape[1], image.shape[0]))
        found = decode(self.runtime.run(shrink(image, self._size_px)[None])[0][0], max(1.0, self._view.a))
        if not len(found.scores):
            return NOTHING
        means, covariances = self._camera.gaussians_to_floor(
            rescale_pixels(found.means_px, self._zoom), found.covariances_px2 * np.outer(self._zoom, self._zoom)
        )
        covariances = self._view.a * covariances + self._view.b * np.eye(2)
        kinds = self._site_kind[found.kinds]
        keep = (kinds >= 0) & (covariances[:, 0, 0] + covariances[:, 1, 1] < MAX_DEVIATION_M**2)  # false for NaN
        return pack_objects(means[keep], covariances[keep], found.scores[keep], kinds[keep])
