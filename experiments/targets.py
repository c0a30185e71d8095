"""The speed goals for convolutions and GEMM, each against the vendor's library with the same dtype."""

from dataclasses import dataclass

from experiments.layers import find_problem
from variants import Problem


@dataclass(frozen=True)
class Target:
    name: str
    layers: tuple[tuple[str, int], ...]  # each with its batch
    precision: str
    dtype: str
    mean: float  # the least geometric mean of the peer's time over ours
    each: float = 0  # the least for any one layer

    def problems(self) -> list[Problem]:
        """In the default layout. A result in either layout counts."""
        return [find_problem(layer, batch, self.precision, dtype=self.dtype) for layer, batch in self.layers]


DEEP_ALEXNET = tuple((f"alexnet.conv{number}", 128) for number in range(2, 6))
OTHER_CONVOLUTIONS = (
    *((name, 32) for name in ("mobilenet.depthwise", "mobilenet.strided", "convnext.depthwise")),
    *(("resnext.grouped", 32), ("deeplab.dilated", 8), ("inception.1x7", 32), ("conformer.depthwise", 32)),
)
TARGETS = (
    Target("AlexNet conv2–5", DEEP_ALEXNET, "tf32", "float32", mean=1.0),
    Target("AlexNet conv2–5", DEEP_ALEXNET, "fp16", "float16", mean=1.0, each=0.9),
    Target("alexnet.conv1", (("alexnet.conv1", 128),), "fp16", "float16", mean=4.0),
    Target("alexnet.fc7", (("alexnet.fc7", 128),), "fp16", "float16", mean=0.95),
    Target("Grouped, dilated and 1×K", OTHER_CONVOLUTIONS, "fp32", "float32", mean=2.5, each=1.0),
    Target("Grouped, dilated and 1×K", OTHER_CONVOLUTIONS, "fp16", "float16", mean=1.7, each=0.95),
)
