"""A backbone of one's own: sigmatrack train RECORDING --out MODEL --backbone examples.small_backbone:Spots"""

import torch
from torch import Tensor, nn


class Spots(nn.Module):
    """Finds the centre of mass of each of a few learned heat maps."""

    def __init__(self) -> None:
        super().__init__()
        self.heat = nn.Sequential(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Conv2d(16, 8, 3, padding=1))

    def forward(self, images: Tensor) -> Tensor:
        heat = self.heat(images)  # (batch, 3, height, width) -> (batch, 8, rows, columns)
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, int(n), device=heat.device) for n in heat.shape[2:]))
        centres = (4 * heat.flatten(2)).softmax(dim=2) @ grid  # (batch, 8, 2)
        return torch.cat([centres.flatten(1), torch.ones_like(centres[:, 0])], dim=1)  # (batch, 18)
