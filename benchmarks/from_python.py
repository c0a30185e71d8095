"""The time of a call from Python: nn.Conv2d beside its tuned replacement, on conv1.

    uv run --extra peers python benchmarks/from_python.py

Times are by the wall clock, so they include Python, the checks and the allocation of the output.
"Waited for" synchronizes after every call; "back to back" only after many, as in a network.
The input is the same for every call, so it may stay in L2.
"""

import statistics
import time

import torch

from kernellab import replace_conv2d

BATCHES = (1000, 100)
ROUNDS = 7
CALLS = 100  # in a round


def microseconds(module: torch.nn.Module, x: torch.Tensor, wait_for_each: bool) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        module(x)
        if wait_for_each:
            torch.cuda.synchronize()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


@torch.no_grad()
def compare(batch: int) -> None:
    conv = torch.nn.Conv2d(1, 4, 7, bias=False).cuda()
    x = torch.randn(batch, 1, 86, 86, device="cuda")
    tuned = replace_conv2d(conv, x)
    torch.testing.assert_close(tuned(x), conv(x), rtol=1e-4, atol=1e-4)  # cuDNN chooses its algorithm now
    for label, wait_for_each in (("back to back", False), ("waited for", True)):
        rounds = [[microseconds(module, x, wait_for_each) for module in (conv, tuned)] for _ in range(ROUNDS)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"{batch:>6}  {label:<13}{theirs:>11.1f}{ours:>11.1f}{theirs / ours:>9.1f}×")


def main() -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"conv1 on the {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, in µs for each call")
    print(f"{'batch':>6}  {'calls':<13}{'nn.Conv2d':>11}{'tuned':>11}{'speedup':>10}")
    for batch in BATCHES:
        compare(batch)


if __name__ == "__main__":
    main()
