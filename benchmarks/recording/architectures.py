"""The models that are recorded, with weights that make their outputs depend on their inputs."""

import torch
import torchvision
from torch import nn

IMAGE = (3, 224, 224)


class UNet(nn.Module):
    """One level, and through `below` all the narrower ones."""

    def __init__(self, inputs: int = 3, width: int = 32, depth: int = 3) -> None:
        def block(channels: int) -> nn.Module:
            layers = [
                (nn.Conv2d(each, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
                for each in (channels, width)
            ]
            return nn.Sequential(*layers[0], *layers[1])

        super().__init__()
        self.down, self.depth = block(inputs), depth
        if depth:
            up = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.below = nn.Sequential(nn.MaxPool2d(2), UNet(width, 2 * width, depth - 1), up)
            self.up = block(2 * width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.below(x)], 1)) if self.depth else x


def make(name: str) -> nn.Module:
    """Returns `unet`, or else torchvision's model of this name, or else timm's."""
    torch.manual_seed(0)
    if name == "unet":
        model = nn.Sequential(UNet(), nn.Conv2d(32, 2, 1))
    elif name in torchvision.models.list_models():
        model = torchvision.models.get_model(name)
    else:
        import timm

        model = timm.create_model(name)
    for weights in model.parameters():
        if weights.abs().max() < 1e-5:  # some heads and branches start as zeros, and would hide a mistake
            weights.uniform_(-0.1, 0.1)
    for norm in model.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm) and norm.affine:
            norm.momentum = 1.0
            norm.weight.uniform_(0.2, 0.6)
            norm.bias.uniform_(0, 0.5)
    model.train()(torch.randn(2, *IMAGE))  # sets BatchNorm's statistics
    return model.eval()
