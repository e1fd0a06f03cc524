"""One camera's training frames in memory, with their labels and cut-outs of the objects in them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from common.geometry import Camera
from common.observations import Array
from common.site import Site
from edge_node.video import VideoFile, shrink
from sigmatrack.training import labels as lab
from sigmatrack.truth import Truth, by_instant

BACKGROUND_FRAMES = 40
MAX_CUTOUTS = 1500


class Cutout(NamedTuple):
    image: Array
    mask: Array
    label: Array  # in the cut-out's own pixels
    corner_px: tuple[int, int]  # where it stood in its frame


@dataclass
class Footage:
    images: list[Array]
    masks: list[Array]  # what differs from the empty scene
    labels: list[Array]
    cutouts: list[Cutout]


def load_footage(
    site: Site, camera: Camera, video: VideoFile, truth: Truth, end_s: float, size_px: tuple[int, int], limit: int
) -> Footage:
    """At most `limit` frames, evenly spread over the time up to `end_s`."""
    frames, every = [], 1
    for number, (time_s, image) in enumerate(video.frames(truth.start_s, min(end_s, truth.end_s))):
        if number % every == 0:
            frames.append((time_s, shrink(image, size_px)))
            if len(frames) > limit:
                frames, every = frames[::2], 2 * every
    if not frames:
        return Footage([], [], [], [])
    images = [image for _, image in frames]
    poses = truth.at(np.array([time_s for time_s, _ in frames]))
    rows, in_view = lab.project_labels(site, camera, poses)
    rows = lab.rescale_labels(rows, *np.divide(size_px, camera.size_px))
    labels = [rows[part] for part in by_instant(poses.instant[in_view], len(images))]
    background = _background(images)
    masks = [_foreground(image, objects, background) for image, objects in zip(images, labels, strict=True)]
    step = max(1, len(rows) // (2 * MAX_CUTOUTS))
    cutouts = [cut for n in range(0, len(images), step) for cut in _cut_out(images[n], masks[n], labels[n])]
    return Footage(images, masks, labels, cutouts)


def _margin(label: Array) -> float:
    return 2 + 0.1 * float(label[2] - label[0])


def _background(images: list[Array]) -> Array:
    """The median picture. It only helps to cut objects out; the network never sees it."""
    return np.median(images[:: max(1, len(images) // BACKGROUND_FRAMES)], axis=0).astype(np.uint8)


def _foreground(image: Array, labels: Array, background: Array) -> Array:
    """Inside the labels' boxes, the pixels that differ from the background at this frame's exposure."""
    mask = np.zeros(image.shape[:2], np.uint8)
    seen, usual = image[::12, ::12].reshape(-1, 3) + 1.0, background[::12, ::12].reshape(-1, 3) + 1.0
    gain = np.median(seen / usual, axis=0)
    threshold = 8 + 0.12 * seen.mean()
    for label in labels:
        window = lab.box_window(label, image.shape, _margin(label))
        if mask[window].size:
            differs = (np.abs(image[window] - background[window] * gain).max(axis=2) > threshold).astype(np.uint8)
            mask[window] = cv2.morphologyEx(differs, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return mask


def _cut_out(image: Array, mask: Array, labels: Array) -> list[Cutout]:
    """The objects that stand alone, wholly within the frame's width and clear against the background."""
    cutouts = []
    touching = ((labels[:, None, :2] < labels[:, 2:4]) & (labels[:, None, 2:4] > labels[:, :2])).all(axis=2)
    for label in labels[(touching.sum(axis=1) == 1) & (labels[:, lab.UNCERTAIN] == 0)]:
        if label[0] < 0 or label[2] > image.shape[1]:
            continue
        window = lab.box_window(label, image.shape, _margin(label))
        count, parts, stats, _ = cv2.connectedComponentsWithStats(mask[window])
        if count < 2:
            continue
        largest = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
        fill = stats[largest, cv2.CC_STAT_AREA] / max(1, mask[lab.box_window(label, image.shape)].size)
        if fill > 0.3:
            left, top = window[1].start, window[0].start
            own = (parts == largest).astype(np.uint8)
            cutouts.append(Cutout(image[window], own, lab.move_labels(label, -left, -top), (left, top)))
    return cutouts
