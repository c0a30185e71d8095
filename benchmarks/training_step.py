"""A PyTorch training step of lenet86 in fp32, with its convolutions replaced and without, as CUDA graphs.

    python benchmarks/training_step.py [BATCH]

cuDNN may use every algorithm, and PyTorch gets the better layout. Exits with 1 if the two train differently.
"""

import sys
from copy import deepcopy

import torch
from torch import nn

from kernellab import replace_conv2d
from kernellab.pytorch.agreement import distance
from kernellab.pytorch.build import wall_us

WARM_UP_STEPS = 3


def lenet86() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 4, 7, bias=False), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 16, 7, bias=False), nn.ReLU(), nn.MaxPool2d(4, ceil_mode=True)),
        *(nn.Flatten(), nn.Linear(16 * 9 * 9, 32), nn.ReLU(), nn.Linear(32, 10)),
    )


def step_as_graph(model: nn.Module, x: torch.Tensor, labels: torch.Tensor) -> torch.cuda.CUDAGraph:
    optimizer, graph = torch.optim.SGD(model.parameters(), 0.005, 0.9), torch.cuda.CUDAGraph()

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM_UP_STEPS):
            step()
    with torch.cuda.graph(graph):
        step()
    graph.replay()
    return graph


def main(batch: int) -> bool:
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    model, x = lenet86().cuda(), torch.randn(batch, 1, 86, 86, device="cuda")
    labels = torch.randint(10, [batch], device="cuda")
    channels_last, ours = deepcopy(model).to(memory_format=torch.channels_last), deepcopy(model)
    for index in (0, 3):
        ours[index] = replace_conv2d(ours[index], model[:index](x).detach())
        print(ours[index])
    steps = [step_as_graph(each, x, labels) for each in (model, channels_last, ours)]
    error = distance([ours(x).detach()], [model(x).detach()])
    *peers_us, ours_us = wall_us([step.replay for step in steps], calls=10)
    print(f"Batch {batch} on the {torch.cuda.get_device_name()}: PyTorch {min(peers_us):,.0f} µs")
    print(f"Replaced {ours_us:,.0f} µs, {min(peers_us) / ours_us:.2f}×. The outputs differ by {error:.1e}.")
    return error < 1e-3


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 1000))
