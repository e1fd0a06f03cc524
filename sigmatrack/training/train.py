"""From recordings with truth to a model folder."""

from __future__ import annotations

import logging
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress

from common.errors import UserError
from common.manifest import MANIFEST_FILE, Manifest, TrainingSpan, View, load_manifest
from sigmatrack.progress import progress_bars
from sigmatrack.recording import Recording
from sigmatrack.training import labels as lab
from sigmatrack.training.calibration import TRACKER_EVALUATIONS, TrackerFit, Validation, recalibrate
from sigmatrack.training.crops import CropSampler
from sigmatrack.training.fit import WEIGHTS_FILE, export, fit
from sigmatrack.training.footage import Footage, load_footage
from sigmatrack.training.network import FastNet
from sigmatrack.training.plan import input_size, make_plan
from sigmatrack.training.take import Take

log = logging.getLogger(__name__)

MEMORY_BYTES = 3 << 30  # for frames; a longer recording is thinned evenly

Sizes = dict[tuple[int, int], tuple[int, int]]  # the network's input size for each size of frame


def _input_sizes(takes: list[Take]) -> Sizes:
    sides: dict[tuple[int, int], list[np.ndarray]] = {}
    for take in takes:
        for name, video in take.videos.items():
            sides.setdefault(video.size_px, []).append(take.box_sides(name))
    if not all(sum(map(len, parts)) for parts in sides.values()):
        raise UserError("no true position is in the cameras' view; check the calibration, and that truth is in metres")
    return {size: input_size(size, np.concatenate(parts)) for size, parts in sides.items()}


def _load(takes: list[Take], sizes: Sizes, progress: Progress) -> list[Footage]:
    views = [(take, name) for take in takes for name in take.videos]

    def load(take: Take, name: str) -> Footage:
        video = take.videos[name]
        width, height = sizes[video.size_px]
        limit = max(8, MEMORY_BYTES // len(views) // (4 * width * height))
        return load_footage(take.site, take.cameras[name], video, take.truth, take.split_s, (width, height), limit)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        loaded = progress.track(pool.map(load, *zip(*views, strict=True)), len(views), description="Reading video")
        return [footage for footage in loaded if footage.images]


def _train_detector(takes: list[Take], folder: Path, steps: int | None, seed: int, progress: Progress) -> Manifest:
    sizes, site = _input_sizes(takes), takes[0].site
    footage = _load(takes, sizes, progress)
    labels = np.concatenate([np.zeros((0, lab.LABEL_WIDTH)), *(rows for view in footage for rows in view.labels)])
    if (labels[:, lab.UNCERTAIN] == 0).sum() < 20:
        raise UserError("hardly a frame has truth; give truth.csv rows less than 0.3 s apart, on the video's clock")
    plan = make_plan(lab.box_sides(labels), min(min(size) for size in sizes.values()))
    torch.manual_seed(seed)
    shape = {"width": plan.width, "context": plan.context, "reach_px": plan.reach_px}
    network = FastNet(len(site.kinds), plan.width, plan.context, plan.reach_px)
    task = progress.add_task("Training", total=steps or plan.steps)
    sampler = CropSampler(site, footage, plan.crop_px, seed)
    fit(network, sampler, steps or plan.steps, plan.batch_size, lambda: progress.advance(task))

    inputs = sorted(set(sizes.values()))
    views = {
        name: View(graph=inputs.index(sizes[video.size_px])) for take in takes for name, video in take.videos.items()
    }
    spans = [TrainingSpan(site=take.site.name, start=take.start_s, end=take.end_s) for take in takes]
    graphs = export(network, inputs, folder)
    return Manifest(kind="fast", objects=site.kinds, graphs=graphs, network=shape, views=views, trained_on=spans)


def _validate(takes: list[Take], folder: Path, manifest: Manifest) -> list[Validation]:
    """Run the exported model on the validation spans, as a node would."""
    manifest.save(folder)
    return [Validation(take, list(Recording(take.site, folder).frames(take.validation))) for take in takes]


def _calibrate(takes: list[Take], folder: Path, manifest: Manifest, progress: Progress) -> list[str]:
    """Complete and save the manifest. Returns a summary."""
    for _ in progress.track(range(2), description="Recalibrating"):  # twice, since the decoder's gates follow it
        validations = _validate(takes, folder, manifest)
        views = {name: recalibrate(validations, name, view) for name, view in manifest.views.items()}
        manifest = manifest.model_copy(update={"views": views})
    tracker, total = TrackerFit(_validate(takes, folder, manifest)), TRACKER_EVALUATIONS * len(manifest.objects)
    task = progress.add_task("Fitting the tracker", total=total)
    settings = tracker.fit(manifest.objects, lambda: progress.advance(task))
    progress.update(task, completed=total)
    manifest.model_copy(update={"tracker": settings}).save(folder)
    return [
        f"Validation on {name}: MOTA {figures['mota']:.3f}"
        + (
            f", RMSE {figures['rmse_cm']:.1f} cm, {figures['coverage95']:.0%} in the 95% ellipse"
            if "rmse_cm" in figures
            else ""
        )
        for name, figures in tracker.figures(settings)
    ]


def _old_files(out: Path) -> list[Path]:
    """What a new model replaces in `out`. A folder that holds something else is refused."""
    if (out / MANIFEST_FILE).exists():
        return [out / graph.file for graph in load_manifest(out).graphs] + [out / WEIGHTS_FILE]
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"--out {out} exists and is not a model; name a new folder")
    return []


def train(recordings: list[Path], out: Path, end: float | None = None, steps: int | None = None, seed: int = 0) -> None:
    takes, replaced = [Take(recording, end) for recording in recordings], _old_files(out)
    if any(take.site.kinds != takes[0].site.kinds for take in takes):
        raise UserError("the recordings have different kinds of object; give their site files the same [objects]")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".training-") as scratch, progress_bars() as progress:
        folder = Path(scratch)
        summary = _calibrate(takes, folder, _train_detector(takes, folder, steps, seed, progress), progress)
        for path in replaced:
            path.unlink(missing_ok=True)
        out.mkdir(exist_ok=True)
        for path in folder.iterdir():
            shutil.move(path, out / path.name)
    log.info("\n".join([*summary, f"Wrote the model to {out}"]))
