"""`optimize` on ten other architectures, beside eager PyTorch: `python benchmarks/other_models.py [PATTERN]`.

In float16 at batch 8, with `seconds=0`. Each is compared and timed again on new data. Exits with 1 if one is
wrong or slower. It needs torchvision.
"""

import re
import sys
from functools import partial

import torch
import torchvision
from recording.models import alive
from torch import nn

from kernellab import optimize
from kernellab.pytorch.agreement import distance
from kernellab.pytorch.build import wall_us
from tuner.devices.cuda.card import cards

BATCH, MOST_ERROR = 8, 0.01
TORCHVISION = (
    "vgg11_bn", "squeezenet1_1", "densenet121", "resnext50_32x4d", "efficientnet_b0", "mobilenet_v3_small",
    "convnext_tiny", "vit_b_32",
)  # fmt: skip


class UNet(nn.Module):
    def __init__(self, inputs: int = 3, width: int = 32, depth: int = 3) -> None:
        def block(channels: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())

        super().__init__()
        self.down, self.depth = block(inputs), depth
        if depth:
            up = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.below = nn.Sequential(nn.MaxPool2d(2), UNet(width, 2 * width, depth - 1), up)
            self.up = block(2 * width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.below(x)], 1)) if self.depth else x


def audio_network() -> nn.Module:
    layers = [nn.Conv1d(1, 64, 80, 16), nn.BatchNorm1d(64), nn.ReLU(), nn.MaxPool1d(4)]
    for step in (1, 2, 4):
        layers += [nn.Conv1d(64, 64, 3, padding=step, dilation=step), nn.BatchNorm1d(64), nn.SiLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 35))


MODELS = {
    "unet": (UNet, (3, 128, 128)),
    "audio": (audio_network, (1, 16000)),
    **{name: (partial(torchvision.models.get_model, name), (3, 224, 224)) for name in TORCHVISION},
}


def example(name: str) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    make, shape = MODELS[name]
    model, x = make(), torch.randn(BATCH, *shape)
    for weights in model.parameters():
        if weights.abs().max() < 1e-5:  # some heads and branches start as zeros, and would hide a mistake
            weights.uniform_(-0.1, 0.1)
    return alive(model, x[:2]), x


@torch.no_grad()
def is_right_and_faster(name: str) -> bool:
    model, x = example(name)
    with cards()[0].reserved():
        model, x = model.to("cuda", torch.half), x.to("cuda", torch.half)
    fast = optimize(model, (x,), 0, name=name)
    with cards()[0].reserved():
        x = torch.randn_like(x)
        error = distance([fast(x)], [model(x)])
        eager_us, ours_us = wall_us([partial(model, x), partial(fast, x)], calls=3)
    print(
        f"| `{name}` | {ours_us:,.0f} | {eager_us:,.0f} | {eager_us / ours_us:.2f}× | {error:.1e} |",
        flush=True,
    )
    return error < MOST_ERROR and ours_us <= eager_us


if __name__ == "__main__":
    print("| Model | Ours µs | Eager µs | Speedup | Error |\n" + "| --- " * 5 + "|")
    passed = [is_right_and_faster(name) for name in MODELS if re.search("".join(sys.argv[1:]), name)]
    sys.exit(not all(passed))
