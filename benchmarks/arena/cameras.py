"""The cameras: their places, their lens and their site file."""

import cv2
import numpy as np

from benchmarks.arena.driving import FLOOR

WIDTH, HEIGHT, FPS = 480, 270, 15
RENDER_W, RENDER_H, RENDER_FOCAL = 960, 540, 372.0
FOCAL, DISTORTION = 200.0, np.array([-0.06, 0.01, 0.0, 0.0, 0.0])


def place_cameras(rng):
    """Per camera: its centre, and the world-to-camera rotation in OpenCV's axes."""
    cameras = []
    for spot in ([2.5, -0.15], [5.15, 3.5], [2.5, 7.15], [-0.15, 3.5]):
        centre = np.array([*(spot + rng.uniform(-0.1, 0.1, 2)), rng.uniform(0.85, 1.2)])
        flat = FLOOR / 2 + rng.uniform(-0.4, 0.4, 2) - centre[:2]
        forward = np.array([*(flat / np.hypot(*flat)), -np.tan(np.radians(rng.uniform(16, 22)))])
        forward /= np.linalg.norm(forward)
        right = np.cross(forward, [0, 0, 1])
        right /= np.linalg.norm(right)
        cameras.append((centre, np.array([right, np.cross(forward, right), forward])))
    return cameras


def lens_maps():
    """For each pixel of a double-size distorted image, where it lies in the pinhole render."""
    u, v = np.meshgrid((np.arange(2 * WIDTH) - 0.5) / 2, (np.arange(2 * HEIGHT) - 0.5) / 2)
    rays = cv2.undistortPoints(np.dstack([u, v]).reshape(-1, 1, 2), intrinsics(), DISTORTION).reshape(
        2 * HEIGHT, 2 * WIDTH, 2
    )
    source = rays * RENDER_FOCAL + [(RENDER_W - 1) / 2, (RENDER_H - 1) / 2]
    return cv2.convertMaps(source.astype(np.float32), None, cv2.CV_16SC2)


def intrinsics():
    return np.array([[FOCAL, 0, (WIDTH - 1) / 2], [0, FOCAL, (HEIGHT - 1) / 2], [0, 0, 1]])


def write_site(out, cameras):
    def listed(values):
        return "[" + ", ".join(f"{v:.6f}" for v in values) + "]"

    text = f'name = "{out.name}"\nbounds = [0.0, 0.0, 5.0, 7.0]\n\n'
    text += "[objects.truck]\nlength = 0.30\nwidth = 0.15\nheight = 0.14\n"
    for i, (centre, rotation) in enumerate(cameras, 1):
        text += (
            f'\n[cameras.n{i}]\nsource = "n{i}.mp4"\nsize = [{WIDTH}, {HEIGHT}]\n'
            f"matrix = [{', '.join(listed(row) for row in intrinsics())}]\ndistortion = {listed(DISTORTION)}\n"
            f"rotation = {listed(cv2.Rodrigues(rotation)[0].ravel())}\ntranslation = {listed(-rotation @ centre)}\n"
        )
    (out / "site.toml").write_text(text)
