"""Writing a network into a model folder."""

from __future__ import annotations

import warnings
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

from common.errors import UserError
from common.manifest import WEIGHTS_FILE, Graph
from edge_node.runtimes.reference import pattern, write_reference

ONNX_OPSET = 16  # TensorRT 8.5 imports 17, but not the LayerNormalization that came with it


def export(network: nn.Module, graphs: list[Graph], folder: Path) -> None:
    """Write the weights, and for each input size one graph of static shape with its reference outputs."""
    network.cpu().eval()
    weights = {name: tensor.contiguous().clone() for name, tensor in network.state_dict().items()}
    save_file(weights, folder / WEIGHTS_FILE)
    for graph in graphs:
        example = torch.zeros(1, graph.size[1], graph.size[0], 3, dtype=torch.uint8)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the newer exporter can't write an opset as low as TensorRT 8.5 needs
            try:
                torch.onnx.export(
                    network,
                    (example,),
                    str(folder / graph.file),
                    input_names=["image"],
                    output_names=["output"],
                    opset_version=ONNX_OPSET,
                    dynamo=False,
                )
            except torch.onnx.OnnxExporterError as error:
                cause = str(error).splitlines()[0]
                raise UserError(f"the backbone can't be exported ({cause}); use other operators in it") from None
        with torch.no_grad():
            image = pattern(graph.size)
            expected = network(torch.from_numpy(image))
        outputs = [each.numpy() for each in (expected if isinstance(expected, tuple) else [expected])]
        write_reference(folder / graph.file, image, outputs)
