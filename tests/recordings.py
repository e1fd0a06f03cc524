"""Small recordings written for a test, and running commands on them."""

import subprocess
import time

import numpy as np
import tomli_w

from benchmarks.processes import SIGMATRACK


def write_recording(folder, hall, frames=None, origin=0.0, names=None):
    """A simulated hall as observation files, with its truth."""
    folder.mkdir(exist_ok=True)
    table = hall.site_table()
    rows = {camera: ["time,x,y,var_x,cov_xy,var_y"] for camera in hall.cameras}
    for camera, time_s, means, covariances in frames or hall.frames():
        cells = np.column_stack([means, covariances.reshape(-1, 4)[:, [0, 1, 3]]]).tolist() or [[]]
        rows[camera] += [",".join(map(str, [round(origin + time_s, 4), *row])) for row in cells]
    for camera, lines in rows.items():
        (folder / f"{camera}.csv").write_text("\n".join(lines))
        table["cameras"][camera]["source"] = f"{camera}.csv"
    for section, renamed in (names or {}).items():
        table[section] = dict(zip(renamed, table[section].values()))
    (folder / "site.toml").write_text(tomli_w.dumps(table))
    times = np.arange(0, hall.seconds, 0.05)
    poses = hall.poses(times)
    truth = np.column_stack([origin + times[poses.instant], poses.identity, poses.position_m])
    np.savetxt(folder / "truth.csv", truth, "%.2f,%d,%.4f,%.4f", header="time,id,x,y", comments="")
    return folder


def sigmatrack(*arguments, **options):
    return subprocess.run([*SIGMATRACK, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options)


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value
