"""Render an arena recording. Needs mujoco, Debian's libosmesa6 and ffmpeg.

python -m benchmarks.arena OUT --seed 1 [--dark] [--vehicles 6] [--seconds 300]

arena-day is `--seed 1`, arena-night adds `--dark`, and arena-fleet adds `--vehicles 6`.
"""

import argparse
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np

from benchmarks.arena.cameras import FPS, HEIGHT, RENDER_H, RENDER_W, WIDTH, lens_maps, place_cameras, write_site
from benchmarks.arena.driving import OCCLUDERS, TRUTH_HZ, drive
from benchmarks.arena.scene import scene_xml

EPOCH = 1_798_000_000.0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--vehicles", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--paint", type=float, nargs=3, default=[0.95, 0.42, 0.08])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    os.environ.setdefault("LP_NUM_THREADS", "1")
    import mujoco  # which reads those on import

    layout = np.random.default_rng(args.seed)  # the same seed gives the same room, lit or dark
    rng = np.random.default_rng([args.seed, args.dark, args.vehicles])
    obstacles = OCCLUDERS if args.dark else OCCLUDERS[:0]
    cameras = place_cameras(layout)
    model = mujoco.MjModel.from_xml_string(
        scene_xml(layout, cameras, obstacles, args.vehicles, args.dark, np.array(args.paint))
    )
    data, renderer, maps = mujoco.MjData(model), mujoco.Renderer(model, RENDER_H, RENDER_W), lens_maps()
    poses = drive(rng, args.seconds, args.vehicles, obstacles)
    clock = np.arange(len(poses)) / TRUTH_HZ
    write_site(args.out, cameras)
    with open(args.out / "truth.csv", "w") as truth:
        truth.write("time,id,x,y,heading\n")
        for t, row in zip(clock[: args.seconds * TRUTH_HZ + 1], poses, strict=False):
            for k, (x, y, heading) in enumerate(row, 1):
                truth.write(f"{EPOCH + t:.2f},{k},{x:.4f},{y:.4f},{(heading + np.pi) % (2 * np.pi) - np.pi:.3f}\n")

    grain = rng.normal(0, 5.0 if args.dark else 1.5, (2 * HEIGHT, 2 * WIDTH, 3)).astype(np.float32)
    for i in range(len(cameras)):
        times = np.arange(rng.uniform(0.005, 1 / FPS), args.seconds - 0.01, 1 / FPS)
        times = (times + rng.normal(0, 0.001, len(times)))[rng.random(len(times)) > 0.005]
        (args.out / f"n{i + 1}.times.csv").write_text(
            "frame,time\n" + "".join(f"{n},{EPOCH + t:.4f}\n" for n, t in enumerate(times))
        )
        command = (
            f"ffmpeg -y -loglevel error -f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i - -c:v libx264 "
            f"-threads 1 -preset veryfast -crf {25 if args.dark else 23} -g 300 -pix_fmt yuv420p"
        )
        encoder = subprocess.Popen([*command.split(), args.out / f"n{i + 1}.mp4"], stdin=subprocess.PIPE)
        tint = rng.uniform(0.92, 1.08, 3)
        for t in times:
            for k in range(args.vehicles):
                x, y, heading = (np.interp(t, clock, poses[:, k, c]) for c in range(3))
                data.mocap_pos[k], data.mocap_quat[k] = (x, y, 0), (np.cos(heading / 2), 0, 0, np.sin(heading / 2))
            data.mocap_pos[-1] = (
                5.75,
                3.5 + 3.2 * np.sin(t / 9) * np.cos(t / 23),
                0,
            )  # the driver, pacing outside the floor
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, camera=f"c{i}")
            image = cv2.resize(
                cv2.remap(renderer.render(), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
                (WIDTH, HEIGHT),
                interpolation=cv2.INTER_AREA,
            )
            top, left = rng.integers(HEIGHT), rng.integers(WIDTH)
            gain = (tint * (1 + 0.12 * np.sin(t / 41 + i))).astype(np.float32)
            encoder.stdin.write(
                np.clip(image * gain + grain[top : top + HEIGHT, left : left + WIDTH], 0, 255)
                .astype(np.uint8)
                .tobytes()
            )
        encoder.stdin.close()
        encoder.wait()
    renderer.close()


if __name__ == "__main__":
    main()
