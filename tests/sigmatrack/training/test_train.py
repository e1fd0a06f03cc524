"""Training on a drawn scene with two kinds, and cameras of two shapes."""

import csv

import cv2
import numpy as np
import onnx
import pytest
import tomli_w
import torch
from safetensors.torch import load_file

from benchmarks.simulation import Hall
from common.errors import UserError
from common.geometry import Camera
from common.manifest import load_manifest
from common.site import load_site
from edge_node.runtime import OnnxRuntime
from sigmatrack.replay import replay
from sigmatrack.training.network import FastNet
from sigmatrack.training.plan import input_size
from sigmatrack.training.train import train

HALL = Hall(3, spacing_m=4, seconds=36, speed=0.6, seed=61)
KINDS, COLOURS = ["red", "blue", "red"], {"red": (40, 40, 220), "blue": (220, 90, 40)}
TENSORRT_8_5_OPERATORS = {
    "Add",
    "Cast",
    "Concat",
    "Constant",
    "Conv",
    "Mul",
    "Relu",
    "Resize",
    "Shape",
    "Slice",
    "Transpose",
}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("recording"), np.random.default_rng(0)
    cameras = {
        name: {
            "source": f"{name}.avi",
            "size": [width, 144],
            "matrix": [[150, 0, width / 2], [0, 150, 72], [0, 0, 1]],
            "rotation": [np.pi, 0, 0],
            "translation": [-x, 2, 5],
        }
        for name, x, width in (("a", 1.8, 192), ("b", 2.2, 256))
    }
    objects = {kind: {"length": 0.3, "width": 0.3, "height": 0.05} for kind in COLOURS}
    (folder / "site.toml").write_text(tomli_w.dumps({"bounds": [0, 0, 4, 4], "objects": objects, "cameras": cameras}))
    for name, config in cameras.items():
        camera = Camera(load_site(folder), name)
        floor = cv2.resize(rng.integers(70, 150, (6, 8, 3), np.uint8), config["size"])
        writer = cv2.VideoWriter(str(folder / config["source"]), cv2.VideoWriter.fourcc(*"MJPG"), 10, config["size"])
        for frame in range(360):
            image = floor.copy()
            for kind, pixel in zip(KINDS, camera.project(np.column_stack([HALL.positions(frame / 10), np.zeros(3)]))):
                cv2.circle(image, np.rint(16 * pixel).astype(int), 72, COLOURS[kind], -1, cv2.LINE_AA, 4)
            writer.write(image)
        writer.release()
    rows = [f"{n / 10},{i},{x},{y},{KINDS[i]}" for n in range(360) for i, (x, y) in enumerate(HALL.positions(n / 10))]
    (folder / "truth.csv").write_text("\n".join(["time,id,x,y,kind", *rows]))
    return folder


@pytest.fixture(scope="module")
def model(recording):
    train([recording], recording / "model", end=30, steps=500)
    return recording / "model"


def test_the_model_tracks_each_kind_after_its_training_span(recording, model, tmp_path):
    replay(load_site(recording), model, tmp_path / "tracks.csv", rate=10, start=31, end=35)
    with (tmp_path / "tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == pytest.approx(3 * 41, rel=0.05)
    errors = [
        np.hypot(*(HALL.positions(float(row["time"])) - [float(row["x"]), float(row["y"])]).T)[
            np.equal(KINDS, row["kind"])
        ].min()
        for row in rows
    ]
    assert np.percentile(errors, 90) < 0.03


def test_the_folder_carries_what_was_fitted_and_no_pickle(model):
    manifest = load_manifest(model)
    assert {path.suffix for path in model.iterdir()} == {".json", ".onnx", ".safetensors"}
    assert [manifest.graphs[manifest.views[name].graph].size for name in "ab"] == [(192, 144), (256, 144)]
    assert manifest.views["a"].a != 1
    assert set(manifest.tracker.noise) == {"blue", "red"}
    assert (manifest.trained_on[0].start, manifest.trained_on[0].end) == (0, 30)


def test_the_graph_equals_the_weights_and_keeps_to_what_tensorrt_imports(model):
    manifest = load_manifest(model)
    shape, path = manifest.network, model / manifest.graphs[0].file
    network = FastNet(2, int(shape["width"]), int(shape["context"]), shape["reach_px"]).eval()
    network.load_state_dict(load_file(model / "weights.safetensors"))
    image = np.random.default_rng(0).integers(0, 256, (1, 144, 192, 3), np.uint8)
    np.testing.assert_allclose(OnnxRuntime(path).run(image)[0], network(torch.from_numpy(image)).detach(), atol=1e-3)
    graph = onnx.load(path)
    assert graph.ir_version <= 8
    assert graph.opset_import[0].version <= 16
    assert {node.op_type for node in graph.graph.node} <= TENSORRT_8_5_OPERATORS
    assert [node.op_type for node in graph.graph.node if "image" in node.input] == ["Cast"]


def test_one_seed_gives_one_model_and_nothing_after_the_end_counts(recording, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    for name in ("site.toml", "a.avi", "b.avi"):
        (other / name).symlink_to(recording / name)
    (other / "truth.csv").write_text("\n".join((recording / "truth.csv").read_text().split("\n")[: 1 + 3 * 62]))
    for folder in (recording, other):
        train([folder], tmp_path / "models" / folder.name, end=6, steps=15)
    first, second = (
        [path.read_bytes() for path in sorted(model.iterdir())] for model in (tmp_path / "models").iterdir()
    )
    assert first == second


def test_a_folder_that_is_not_a_model_is_never_overwritten(recording):
    with pytest.raises(UserError, match="exists and is not a model"):
        train([recording], recording)


@pytest.mark.parametrize(
    ("frame", "sides", "size"),
    [((1920, 1080), (75, 52), (480, 270)), ((480, 270), (19, 13), (480, 270)), ((360, 288), (38, 116), (180, 144))],
)
def test_the_input_scale_follows_the_size_of_the_objects(frame, sides, size):
    assert input_size(frame, np.array([sides])) == size
