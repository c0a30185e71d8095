"""The speed goals: of layers over the vendor's library, and of whole models over `torch.compile`."""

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
        """Returns its layers in the default layout. A result in either layout counts."""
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
MODEL_BATCHES = (1, 32)
MODEL_GOALS = {  # at each of those
    "resnet50": {"fp16": (1.5, 1.25), "tf32": (1.4, 1.2), "fp32": (3.0, 1.5)},
    "resnet18": {"fp16": (1.4, 1.1), "tf32": (1.3, 1.1), "fp32": (3.0, 1.8)},
    "mobilenet_v2": {"fp16": (1.8, 1.4), "tf32": (1.8, 1.4), "fp32": (2.0, 1.8)},
}
MODEL_TARGETS = {
    (model, precision, batch): goal
    for model, of_model in MODEL_GOALS.items()
    for precision, goals in of_model.items()
    for batch, goal in zip(MODEL_BATCHES, goals, strict=True)
}
