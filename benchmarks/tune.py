"""Search the tracker's priors and the box model's noise, leaving one scene out at a time.

    python -m benchmarks.tune RECORDINGS
    python -m benchmarks.tune RECORDINGS --ablate

The search starts a random step away from the defaults, so that it doesn't begin with what a scene has taught them. It
tries many sets of values around there on every scene. For each scene, a response surface is then fitted to the results
on the other scenes alone, and the scene is scored at that surface's best point. A surface is used because one swap of
identities moves a recording's HOTA by several points, and a search that kept its luckiest try would learn only luck.

With --ablate, each value is instead made a tenth and ten times as large, to show what it earns on each scene.
"""

from __future__ import annotations

import argparse
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from benchmarks.scenes import SCENES, SIMULATED, Figures, Scenes, merit
from sigmatrack_common.observations import Array
from sigmatrack_edge.detection.box_edges import BoxNoise
from sigmatrack_server.tracking import Priors

DEFAULTS = Priors()._asdict() | BoxNoise()._asdict()
BELOW_ONE = {"covered_detection", "missed_again", "strong_score", "cut_when_covered"}
STIFFNESS = {"inflation": 4, "speed_m_s": 2, "independent_s": 2} | dict.fromkeys(BoxNoise._fields[:6], 2)
SPREAD = 0.4  # of the logarithm of a value, among the tries and in the first step
SAME_BOXES = 4  # tries share one box model, as placing the boxes takes long
RIDGE, CAUTION = 2.0, 0.01  # the surface's coefficients are drawn to zero, and its best point to the start
NAMES = [*SCENES, SIMULATED]

scenes: list[Scenes] = []  # filled before the workers fork


def values(steps: Array) -> dict[str, float]:
    """The defaults, each moved by a step in its logarithm or its log odds."""
    moved = {}
    for (name, default), step in zip(DEFAULTS.items(), steps, strict=True):
        step /= STIFFNESS.get(name, 1)
        moved[name] = float(expit(logit(default) + step) if name in BELOW_ONE else default * np.exp(step))
    return moved


def figures(steps: Array) -> dict[str, list[Figures]]:
    chosen = values(steps)
    priors, noise = (record(*(chosen[name] for name in record._fields)) for record in (Priors, BoxNoise))
    return scenes[0].figures(priors, noise)


def merits(steps: Array) -> list[float]:
    return [merit(scene, runs) for scene, runs in figures(steps).items()]


def best_step(tries: Array, found: Array) -> Array:
    """Of a parabola in each value, fitted to the merits that were `found` at the `tries`, which centre on zero."""
    terms = np.hstack([tries, tries**2 - SPREAD**2])
    fitted = np.linalg.solve(terms.T @ terms + RIDGE * np.eye(terms.shape[1]), terms.T @ (found - found.mean()))
    slopes, curvatures = np.split(fitted, 2)
    return np.clip(slopes / (CAUTION - 2 * curvatures.clip(None, 0)), -2 * SPREAD, 2 * SPREAD)


def search(count: int, seed: int) -> None:
    rng, box_values = np.random.default_rng(seed), len(BoxNoise._fields)
    start, tries = rng.normal(0, SPREAD, len(DEFAULTS)), rng.normal(0, SPREAD, (count, len(DEFAULTS)))
    tries[:, -box_values:] = tries[np.arange(count) // SAME_BOXES * SAME_BOXES, -box_values:]
    with multiprocessing.get_context("fork").Pool() as pool:
        found = np.array(pool.map(merits, start + tries, SAME_BOXES))
    on_all = start + best_step(tries, found.mean(axis=1))
    tuned, shipped = figures(on_all), figures(np.zeros(len(DEFAULTS)))
    print("| Recording | HOTA, left out | MOTA | In the ellipse | HOTA, tuned on all | HOTA, defaults |")
    print("|---" * 6 + "|")
    for number, (scene, playings) in enumerate(SCENES.items()):
        left_out = figures(start + best_step(tries, np.delete(found, number, axis=1).mean(axis=1)))[scene]
        rows = [
            [run["hota"], run["mota"], 100 * run["coverage95"], with_it["hota"], default["hota"]]
            for run, with_it, default in zip(left_out, tuned[scene], shipped[scene], strict=True)
        ]
        for name, row in zip([*playings, f"**{scene}, mean**"], [*rows, np.mean(rows, axis=0)], strict=True):
            print("| {} | {:.3f} | {:.3f} | {:.1f}% | {:.3f} | {:.3f} |".format(name, *row), flush=True)
    print(f"\nMerit on all: {np.mean(merits(on_all)):.4f} tuned, {np.mean(merits(0 * on_all)):.4f} with the defaults")
    print({name: float(f"{value:.2g}") for name, value in values(on_all).items()})


def ablate() -> None:
    steps = np.log(10) * np.kron(np.eye(len(DEFAULTS)), [[-1], [1]])
    with multiprocessing.get_context("fork").Pool() as pool:
        changes = np.array(pool.map(merits, steps, 1)) - merits(np.zeros(len(DEFAULTS)))
    print(f"| Value | Set to | {' | '.join(NAMES)} | Mean |\n" + "|---" * (len(NAMES) + 3) + "|")
    for name, step, change in zip(np.repeat(list(DEFAULTS), 2), steps, changes, strict=True):
        cells = " | ".join(f"{each:+.3f}" for each in [*change, change.mean()])
        print(f"| `{name}` | {values(step)[name]:.2g} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--tries", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ablate", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scenes.append(Scenes(options.recordings, Path(scratch)))
        if options.ablate:
            ablate()
        else:
            search(options.tries, options.seed)


if __name__ == "__main__":
    main()
