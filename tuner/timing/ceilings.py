"""A card's measured limits, and the floor that they put under a problem."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner.devices.base import Buffer
from tuner.timing import graphs
from variants import Problem, UserError
from variants.header.reading import INCLUDE_FOLDER
from variants.header.text import Body, read_text
from variants.model.precision import PRECISIONS

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

KERNELS = Path(__file__).parents[1] / "devices" / "cuda" / "ceilings.cu"
MARGIN = 1.15  # a kernel may move data this much faster than the ones that measure the rates


@dataclass(frozen=True)
class Ceilings:
    """Rates for each microsecond."""

    fp32_flops: float
    fp64_flops: float
    memory_bytes: float  # read and written in equal parts
    shared_loads: float  # of 4 bytes by one thread
    cached_loads: float  # likewise, from global memory through L1
    launch_us: float  # an empty kernel in a graph
    l2_bytes: int
    tf32_flops: float | None = None  # by wgmma on Hopper, otherwise by mma.sync; None on a card with neither
    fp16_flops: float | None = None
    read_bytes: float | None = None  # by a kernel that only reads; None in older records

    def __post_init__(self) -> None:
        if not all(rate is None or rate > 0 for rate in vars(self).values()):
            raise ValueError("every rate must be above 0")

    @property
    def bf16_flops(self) -> float | None:
        """Tensor cores multiply both 16-bit formats at one rate."""
        return self.fp16_flops

    def floor_of(self, flops: float, bytes_moved: float, precision: str) -> float:
        numbers = PRECISIONS[precision]
        rate = getattr(self, f"{numbers.operand}_flops") or math.inf
        products = 3 if numbers.operand_parts == 2 else 1
        return max(products * flops / rate, bytes_moved / self.memory_bytes)

    def arithmetic_us(self, problem: Problem) -> float:
        return self.floor_of(problem.flops, 0, problem.precision.name)

    def memory_us(self, problem: Problem) -> float:
        """What is read beyond the amount written moves at the read-only rate."""
        only_read = max(0, problem.bytes_moved - 2 * problem.bytes_of("output"))
        return (problem.bytes_moved - only_read) / self.memory_bytes + only_read / self._best_memory_rate

    def floor_us(self, problem: Problem) -> float:
        return max(self.arithmetic_us(problem), self.memory_us(problem))

    def impossible_below_us(self, problem: Problem) -> float:
        """No honest kernel is faster: the memory floor, less the outputs that may be left in L2."""
        unwritten = min(self.l2_bytes, problem.bytes_of("output"))
        return (problem.bytes_moved - unwritten) / (MARGIN * self._best_memory_rate)

    @property
    def _best_memory_rate(self) -> float:
        return max(self.memory_bytes, self.read_bytes or 0)


def _large_buffers(gpu: "Gpu") -> tuple[Buffer, Buffer]:
    size = min(2**28, gpu.card.memory_bytes // 64) // 4096 * 4096
    try:
        return gpu.allocate(size, np.float32), gpu.allocate(size, np.float32)
    except MemoryError:
        raise UserError(
            f"Measuring the {gpu.card.name} needs {8 * size / 2**30:.1f} GiB of its memory. "
            "Less is free: `nvidia-smi` shows what holds it."
        ) from None


def measure_ceilings(gpu: "Gpu") -> Ceilings:
    kernels = [
        "multiply_add<float>",
        "multiply_add<double>",
        "load<true>",
        "load<false>",
        "elementwise",
        "read_only",
    ]
    has_tensor_cores = gpu.card.arch.number >= 80
    product = "multiply_by_warpgroups" if gpu.card.arch.number == 90 else "multiply_tiles"
    if has_tensor_cores:
        kernels += [f"{product}<8>", f"{product}<16>"]
    lines = Body(KERNELS, read_text(KERNELS), [INCLUDE_FOLDER]).lines({})
    module = gpu.compile("\n".join(line.text for line in lines), kernels)
    first, second = _large_buffers(gpu)
    size = first.size
    second.randomize(0, 1)
    out, values = np.uint64(first.address), np.uint64(second.address)

    def best_us(kernel: str, blocks: int, *args: Any) -> float:
        replay = graphs.capture(lambda _: module.call(kernel, [blocks], [256], args), 1)
        graphs.sample(gpu, [replay] * 9)
        return min(replay.samples_us)

    blocks, rounds = 16 * gpu.card.multiprocessors, 128
    loads = blocks * 256 * rounds * 32
    flops = 2 * 16 * loads

    def fp32_flops(blocks_each: int, rounds: int) -> float:
        """Short blocks can be dealt out unevenly and long ones may not all fit at once, so both are tried."""
        blocks = blocks_each * gpu.card.multiprocessors
        time_us = best_us("multiply_add<float>", blocks, out, np.int32(rounds), np.float32(0.999))
        return 2 * 16 * 32 * 256 * blocks * rounds / time_us

    def tensor_flops(terms: int) -> float | None:
        if not has_tensor_cores:
            return None
        blocks, rounds = gpu.card.multiprocessors, 4096  # long blocks, so that their start does not count
        time_us = best_us(f"{product}<{terms}>", blocks, out, values, np.int32(rounds))
        return 2 * 16 * 8 * terms * 16 * 8 * blocks * rounds / time_us  # 16 chains in each of 8 warps

    return Ceilings(
        fp32_flops=max(fp32_flops(16, 128), fp32_flops(8, 1024)),
        fp64_flops=flops / best_us("multiply_add<double>", blocks, out, np.int32(rounds), np.float64(0.999)),
        memory_bytes=2 * first.nbytes / best_us("elementwise", size // 1024, out, values),
        shared_loads=loads / best_us("load<true>", blocks, out, values, np.int32(rounds), np.int32(0)),
        cached_loads=loads / best_us("load<false>", blocks, out, values, np.int32(rounds), np.int32(0)),
        launch_us=graphs.empty_launch_us(gpu),
        l2_bytes=gpu.card.l2_bytes,
        tf32_flops=tensor_flops(8),
        fp16_flops=tensor_flops(16),
        read_bytes=second.nbytes / best_us("read_only", size // 4096, out, values),
    )
