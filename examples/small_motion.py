"""A motion model of one's own: sigmatrack motion train DATA --out MOTION --design examples.small_motion:Gated"""

from torch import Tensor, nn


class Gated(nn.Module):
    """One gated layer."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 128), nn.GLU(), nn.Linear(64, outputs))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)  # (batch, inputs) -> (batch, outputs)
