"""The training loop, and the export of its result."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file

from common.manifest import Graph
from common.observations import Array
from sigmatrack.training.crops import CropSampler
from sigmatrack.training.loss import vote_loss
from sigmatrack.training.network import FastNet

LEARNING_RATE = 6e-3
MISTAKES_EVERY = 10  # steps
WEIGHTS_FILE = "weights.safetensors"
ONNX_OPSET = 13  # TensorRT 8.5 imports up to 17


def fit(network: FastNet, sampler: CropSampler, steps: int, batch_size: int, advance: Callable[[], None]) -> None:
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, (0.9, 0.98), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.03 * steps), 1.0, (steps - step) / (0.7 * steps))
    )
    half_precision = torch.cpu._is_avx512_bf16_supported()  # without the instructions it is slower

    def presence(image: Array) -> Array:
        with torch.no_grad():
            cells = network.eval()(torch.from_numpy(image)[None])
        network.train()
        return cells[0, :-5].amax(dim=0).numpy()

    for step in range(steps):
        if step % MISTAKES_EVERY == MISTAKES_EVERY - 1:
            sampler.find_mistakes(presence)
        images, labels = map(torch.from_numpy, sampler.batch(batch_size))
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
            cells = network(images)
        loss = vote_loss(cells, labels)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        schedule.step()
        advance()
    network.eval()


def export(network: FastNet, sizes_px: list[tuple[int, int]], folder: Path) -> list[Graph]:
    """Write the weights, and one graph of static shape per input size."""
    save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, folder / WEIGHTS_FILE)
    graphs = [Graph(file=f"fast-{width}x{height}.onnx", size=(width, height)) for width, height in sizes_px]
    for graph in graphs:
        example = torch.zeros(1, graph.size[1], graph.size[0], 3, dtype=torch.uint8)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the newer exporter can't write an opset as low as TensorRT 8.5 needs
            torch.onnx.export(
                network,
                (example,),
                str(folder / graph.file),
                input_names=["image"],
                output_names=["cells"],
                opset_version=ONNX_OPSET,
                dynamo=False,
            )
    return graphs
