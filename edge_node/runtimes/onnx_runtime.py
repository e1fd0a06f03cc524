"""A graph on one core of the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime

from common.errors import UserError
from common.observations import Array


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
        first = self._session.get_inputs()[0]
        self._input, self.input_shape = first.name, first.shape
        self.input_type = np.dtype({"tensor(float)": "f4", "tensor(float16)": "f2"}.get(first.type, "u1"))
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, image: Array) -> list[Array]:
        return self._session.run(None, {self._input: image.astype(self.input_type, copy=False)})
