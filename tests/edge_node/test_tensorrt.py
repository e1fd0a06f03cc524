import importlib.machinery
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from common.errors import UserError
from common.observations import unpack_objects
from common.site import load_site
from edge_node.detector import Detector
from edge_node.runtimes.choice import open_runtime
from edge_node.sources.video import VideoFile
from sigmatrack.commands.tracking import DEMO
from tests.fakes.gpu import fake_cuda, fake_tensorrt

GRAPH = DEMO / "model/fast-480x270.onnx"


@pytest.fixture
def install(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cuda = fake_cuda()

    def install(version="8.5.2.2"):
        trt = fake_tensorrt(version, cuda)
        trt.__spec__ = importlib.machinery.ModuleSpec("tensorrt", None)
        monkeypatch.setitem(sys.modules, "tensorrt", trt)
        monkeypatch.setitem(sys.modules, "pycuda.driver", cuda)
        return trt, cuda

    yield install
    assert cuda.depth() == 0


@pytest.mark.parametrize(("version", "precision"), [("8.5.2.2", "fp16"), ("10.3.0", "fp16"), ("11.4.0", "fp32")])
def test_each_generation_is_chosen_and_finds_what_the_cpu_finds_on_any_thread(install, version, precision):
    install(version)
    gpu, cpu = (Detector(load_site(DEMO), "n1", DEMO / "model", runtime) for runtime in (None, "onnxruntime"))
    assert gpu.runtime == f"tensorrt {version} {precision}"
    with ThreadPoolExecutor(1) as pool:
        for _, image in VideoFile(DEMO / "n1.mp4").frames(end_s=1798000200.2):
            found = unpack_objects(pool.submit(gpu.observe, image).result())[0]
            np.testing.assert_allclose(found, unpack_objects(cpu.observe(image))[0], atol=0.01)


def test_an_engine_is_built_once_for_each_model_version_and_gpu(install, tmp_path):
    trt, cuda = install()
    open_runtime(GRAPH), open_runtime(GRAPH)
    assert trt.builds == ["fp16"]
    (engine,) = tmp_path.rglob("*.engine")
    engine.write_bytes(engine.read_bytes()[:1000])
    open_runtime(GRAPH)
    cuda.gpu = "Orin"
    open_runtime(GRAPH)
    assert trt.builds == ["fp16"] * 3
    assert install("10.3.0")[0].builds == []
    assert open_runtime(GRAPH).name == "tensorrt 10.3.0 fp16"
    assert len(list(tmp_path.rglob("*.engine"))) == 3


def test_an_engine_that_misses_the_reference_is_never_used_or_kept(install, tmp_path, caplog):
    trt, _ = install()
    trt.wrong = {"fp16", "fp32"}
    assert open_runtime(GRAPH).name == "onnxruntime"
    assert "no TensorRT engine matches" in caplog.text
    assert not list(tmp_path.rglob("*.engine"))
    trt.wrong = {"fp16"}
    assert open_runtime(GRAPH).name.endswith("fp32")


def test_what_keeps_tensorrt_from_working_is_named(install, tmp_path, monkeypatch):
    install()[0].buildable = False
    with pytest.raises(UserError, match=r"Cuda Runtime \(out of memory\)"):
        open_runtime(GRAPH, "tensorrt")
    with pytest.raises(UserError, match=r"reference\.npz is missing"):
        open_runtime(tmp_path / shutil.copy(GRAPH, tmp_path), "tensorrt")
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    with pytest.raises(UserError, match="builds pycuda"):
        open_runtime(GRAPH, "tensorrt")
