"""Layers drawn at random, from the kinds that networks have. A seed always gives the same one."""

from contextlib import suppress
from random import Random

from experiments import find_problem
from variants import Problem, UserError

FLOPS = 1e5, 6e10
MOST_BYTES = 6e8
PLAIN = "fp32", "float32", "nchw"
FORMATS = [
    *[PLAIN] * 9,
    *[("fp16", "float16", "nhwc")] * 2,
    ("fp16", "float16", "nchw"),
    ("fp16", "float32", "nchw"),
    ("tf32", "float32", "nchw"),
    ("tf32", "float32", "nhwc"),
    ("tf32x3", "float32", "nchw"),
]
EPILOGUES = ["", ",BIAS=1", ",BIAS=1,RELU=1"]
CHANNELS = [16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512]
SIDES = [7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 38, 48, 56, 64, 80, 112]
BATCHES = [1, 1, 2, 4, 8, 16, 32, 64, 128, 256]


def few_channels(draw: Random) -> tuple[str, int]:
    """Draws a layer like those of a course's network."""
    side, k = draw.randint(12, 128), draw.choice([3, 3, 5, 5, 7, 7, 9])
    channels, outputs = draw.choice([1, 1, 1, 2, 3, 4, 6, 8, 12]), draw.choice([2, 4, 6, 8, 12, 16, 24, 32])
    sizes = f"C={channels},H={side},W={side},M={outputs}"
    return f"conv:{sizes},K={k},PAD={draw.choice([0, 0, k // 2])}", round(10 ** draw.uniform(0, 4.2))


def stem(draw: Random) -> tuple[str, int]:
    side, k = draw.choice([32, 48, 64, 96, 128, 160, 192, 240, 256, 299]), draw.choice([3, 3, 5, 7, 9, 11])
    sizes = f"C={draw.choice([1, 3, 3, 3, 4])},H={side},W={side},M={draw.choice(CHANNELS[:8])}"
    stride = draw.choice([1, 2, 2] if k < 7 else [1, 2, 2, 3, 4])
    return f"conv:{sizes},K={k},STRIDE={stride},PAD={draw.choice([0, k // 2])}", draw.choice(BATCHES)


def middle(draw: Random) -> tuple[str, int]:
    channels, side, k = draw.choice(CHANNELS), draw.choice(SIDES), draw.choice([1, 3, 3, 3, 3, 5])
    outputs = draw.choice([channels, channels, 2 * channels, draw.choice(CHANNELS)])
    sizes = f"C={channels},H={side},W={side},M={outputs}"
    return f"conv:{sizes},K={k},STRIDE={draw.choice([1, 1, 1, 1, 2])},PAD={k // 2}", draw.choice(BATCHES)


def irregular(draw: Random) -> tuple[str, int]:
    """Depthwise, grouped, dilated or 1×K."""
    channels, side, k = draw.choice(CHANNELS), draw.choice(SIDES), draw.choice([3, 3, 5, 7])
    image, long, dilation = f"H={side},W={side}", draw.choice([5, 7, 9, 15, 31]), draw.choice([2, 4, 6])
    windows = [
        *[f"{image},K={k},PAD={k // 2},STRIDE={stride},GROUPS={channels}" for stride in (1, 1, 2)],
        f"{image},K=3,PAD=1,GROUPS={channels // draw.choice([4, 8])}",
        f"{image},K=3,PAD={dilation},DILATION={dilation}",
        f"H=1,W={16 * side},K=1x{long},PAD=0x{long // 2},GROUPS={draw.choice([1, channels])}",
    ]
    return f"conv:C={channels},M={channels},{draw.choice(windows)}", draw.choice(BATCHES)


def dense(draw: Random) -> tuple[str, int]:
    widths = [10, 40, 100, 128, 256, 500, 768, 1000, 1024, 1536, 2048, 3072, 5120, 8192]
    batch = draw.choice([*BATCHES, 3, 6, 48, 96, 200, 512, 1024])
    return f"gemm:K={draw.choice(widths[1:])},N={draw.choice(widths)}", batch


def weight_gradient(draw: Random) -> tuple[str, int]:
    shape, batch = draw.choice([few_channels, stem, middle, middle, irregular])(draw)
    return shape.replace("conv:", "conv_grad_weights:"), max(batch, 8)


KINDS = [stem, *2 * [middle, dense, irregular, weight_gradient], *3 * [few_channels]]


def layer_of(seed: int) -> Problem:
    draw = Random(seed)
    while True:
        shape, batch = KINDS[seed % len(KINDS)](draw)
        epilogue = "" if "grad" in shape else draw.choice(EPILOGUES)
        with suppress(UserError):
            problem = find_problem(shape + epilogue, batch, *draw.choice(FORMATS))
            if FLOPS[0] <= problem.flops <= FLOPS[1] and problem.bytes_moved <= MOST_BYTES:
                return problem
