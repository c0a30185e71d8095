"""`replace_conv2d` on every distinct convolution of three torchvision models, none of them swept.

    python benchmarks/replace_layers.py [BATCH]

PyTorch keeps its defaults, so TF32 is on. Each replacement is then timed again beside the module, on new
data, by Triton's timer for a CUDA graph and by the wall clock for eager calls. Exits with 1 if one is slower.
"""

import sys
import time
import warnings

import torch
import torchvision
from triton.testing import do_bench_cudagraph

from kernellab import replace_conv2d
from kernellab.pytorch.conv2d import layer_of

MODELS = ("resnet18", "resnet50", "mobilenet_v2")
CALLS = 30


def convolutions(model: torch.nn.Module, batch: int) -> dict[str, tuple[torch.nn.Conv2d, tuple[int, ...]]]:
    """One module of each shape, with the shape of its input."""
    found = {}

    def note(module: torch.nn.Conv2d, inputs: tuple[torch.Tensor]) -> None:
        found[layer_of(module, inputs[0].shape)] = module, (batch, *inputs[0].shape[1:])

    hooks = [m.register_forward_pre_hook(note) for m in model.modules() if isinstance(m, torch.nn.Conv2d)]
    model(torch.randn(1, 3, 224, 224))
    for hook in hooks:
        hook.remove()
    return found


def times_us(module: torch.nn.Module, x: torch.Tensor) -> tuple[float, float]:
    """Times it in a graph, and eagerly."""
    eager_us = []
    for _ in range(3):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            module(x)
        torch.cuda.synchronize()
        eager_us.append((time.perf_counter() - start) / CALLS * 1e6)
    return 1000 * do_bench_cudagraph(lambda: module(x), rep=1, return_mode="median"), min(eager_us)


@torch.no_grad()
def main(batch: int) -> bool:
    warnings.filterwarnings("ignore", ".* is kept")
    print(f"Batch {batch} on the {torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    gains: dict[str, tuple[float, ...] | None] = {}
    for name in MODELS:
        layers = convolutions(torchvision.models.get_model(name).eval(), batch)
        for layer in (layer for layer in layers if layer not in gains):
            module, shape = layers[layer]
            tuned, gains[layer] = replace_conv2d(module.cuda(), torch.randn(shape, device="cuda")), None
            if tuned is not module:
                x = torch.randn(shape, device="cuda")
                assert (tuned(x) - module(x)).norm() < 2e-3 * module(x).norm()
                gains[layer] = tuple(
                    a / b for a, b in zip(times_us(module, x), times_us(tuned, x), strict=True)
                )
                print("  {}: {:.2f}× in a graph, {:.2f}× eagerly".format(tuned.extra_repr(), *gains[layer]))
        replaced = [gain for layer in layers if (gain := gains[layer])]
        slower = sum(min(gain) < 1 for gain in replaced)
        print(f"{name}: {len(layers)} shapes, {len(replaced)} replaced, {slower} slower")
    return all(min(gain) >= 1 for gain in gains.values() if gain)


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 32))
