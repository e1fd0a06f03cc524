"""Runtimes map arrays to arrays. They know nothing of cameras or of what the arrays mean."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

import onnxruntime

from common.errors import UserError
from common.observations import Array


class Runtime(Protocol):
    name: str

    def run(self, image: Array) -> list[Array]:
        """The graph's outputs for one uint8 input of shape (1, height, width, 3)."""


class OnnxRuntime:
    name = "onnxruntime"

    def __init__(self, graph: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # results then do not depend on the number of cores
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            cause = str(error).splitlines()[0]
            raise UserError(f"{graph} does not load ({cause}); copy the model folder again") from None
        self._input = self._session.get_inputs()[0].name

    def run(self, image: Array) -> list[Array]:
        return self._session.run(None, {self._input: image})
