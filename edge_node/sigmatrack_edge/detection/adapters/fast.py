"""The `fast` detector's votes, taken to the floor."""

from __future__ import annotations

import numpy as np

from sigmatrack_common.geometry import Camera, rescale_pixels, same_shape
from sigmatrack_common.ignored import Ignored
from sigmatrack_common.manifest import CameraFit, Manifest
from sigmatrack_common.observations import NOTHING, Array, pack_objects
from sigmatrack_common.site import Site
from sigmatrack_edge.detection.adapters import unknown_camera
from sigmatrack_edge.detection.adapters.votes import decode

MAX_DEVIATION_M = 100.0  # a vote this close to the horizon says nothing


def _fast_view(manifest: Manifest, name: str, size_px: tuple[int, int]) -> CameraFit:
    """The camera's own view, or for one added since training the mean of the views of its shape."""
    fitting = {n: v for n, v in manifest.views.items() if same_shape(manifest.graphs[v.graph].size, size_px)}
    if name in fitting:
        return fitting[name]
    if not fitting:
        raise unknown_camera(name, "has a picture shape that the model was not trained on")
    a, b = np.mean([(view.a, view.b) for view in fitting.values()], axis=0)
    known = [view.looks for view in fitting.values() if view.looks]
    looks = {"low": np.min([k.low for k in known], 0), "high": np.max([k.high for k in known], 0)} if known else None
    return CameraFit.model_validate({"graph": next(iter(fitting.values())).graph, "a": a, "b": b, "looks": looks})


class FastAdapter:
    """The site file's calibration, or else the one learned in training, takes the votes to the floor."""

    def __init__(self, site: Site, name: str, manifest: Manifest) -> None:
        if not site.camera(name).calibrated:
            learned = manifest.views[name].calibration if name in manifest.views else None
            if learned is None:
                raise unknown_camera(name, "has no calibration in the site file or in the model")
            site = site.with_camera(name, learned)
        self._camera, self._least_score = Camera(site, name), manifest.least_score
        self._ignored = Ignored(site, name)
        self.size_px, self.view = self._camera.size_px, _fast_view(manifest, name, self._camera.size_px)
        self.shrunk_px = manifest.graphs[self.view.graph].size
        self._zoom = np.divide(self.size_px, self.shrunk_px)
        self._site_kind = np.array([site.kinds.index(k) if k in site.objects else -1 for k in manifest.objects])

    def to_input(self, image: Array) -> Array:
        return image[None]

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
        return self._ignored.removed_from(pack_objects(means[keep], covariances[keep], found.scores[keep], kinds[keep]))
