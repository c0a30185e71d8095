"""What a card would refuse to launch, found out before it is asked."""

import re
from math import prod

from tuner.compile.nvrtc import Cubin
from tuner.compile.ptx import cluster_of
from tuner.verdict import Rejected, Resources, Status
from variants import Source
from variants.cards import MAX_BLOCK, MAX_CLUSTER, MAX_GRID, MAX_THREADS, REGISTERS
from variants.source import Launch


def _invalid(launch: Launch, complaint: str) -> Rejected:
    return Rejected(Status.INVALID, f"{launch.kernel} {complaint}. Change that, or rule it out in `when`.")


def check_launches(source: Source) -> None:
    if not source.launches:
        raise Rejected(Status.INVALID, "Nothing is launched: every `only_if` is false.")
    for name, size in source.workspaces.items():
        if size < 1:
            raise Rejected(Status.INVALID, f"The workspace {name} has {size} elements. It needs at least 1.")
    for launch in () if source.host else (*source.prepare, *source.launches):
        if launch.threads > MAX_THREADS:
            raise _invalid(launch, f"has {launch.threads:,} threads in a block; the limit is {MAX_THREADS:,}")
        for key, sizes, limits in (("block", launch.block, MAX_BLOCK), ("grid", launch.grid, MAX_GRID)):
            for axis, size, limit in zip("xyz", sizes, limits, strict=True):
                if not 1 <= size <= limit:
                    raise _invalid(launch, f"has a {key} of {size:,} along {axis}, outside 1 to {limit:,}")
        _check_shared(source, launch, 0)


def check_resources(source: Source, cubin: Cubin) -> Resources | None:
    precision = source.problem.precision
    if cubin.uses_tensor_cores and not precision.allows_tensor_cores:
        raise Rejected(Status.INVALID, f"It uses tensor cores, which {precision.name} rules out.")
    if source.host:  # only its run tells what it launches
        return None
    resources = []
    for launch in (*source.prepare, *source.launches):
        usage = cubin.usage.get(cubin.symbols[launch.kernel])
        if usage is None:
            if re.search(rf"\.func\b[^;{{]*\b{cubin.symbols[launch.kernel]}\b[^;{{]*\{{", cubin.ptx):
                raise Rejected(Status.INVALID, f"{launch.kernel} is not a kernel. Mark it __global__.")
            raise Rejected(Status.COMPILE_ERROR, f"{launch.kernel} is declared, but not defined.")
        _check_shared(source, launch, usage.shared_bytes)
        _check_cluster(launch, cluster_of(cubin.ptx, cubin.symbols[launch.kernel]))
        shared = usage.shared_bytes + launch.shared
        occupancy = source.arch.occupancy(launch.threads, usage.registers, shared)
        if launch.threads > usage.max_threads:
            bounds = f"__launch_bounds__({usage.max_threads})"
            raise _invalid(launch, f"has {launch.threads} threads, more than its {bounds}")
        if occupancy == 0:
            needs = f"{usage.registers} registers for each of {launch.threads} threads"
            raise _invalid(launch, f"needs {needs}, and a multiprocessor has {REGISTERS:,}")
        resources.append(Resources(launch.threads, usage.registers, shared, usage.spill_bytes, occupancy))
    return max(resources[len(source.prepare) :], key=lambda kernel: (kernel.shared_bytes, kernel.registers))


def _check_cluster(launch: Launch, cluster: tuple[int, ...]) -> None:
    if (blocks := prod(cluster)) > MAX_CLUSTER:
        raise _invalid(launch, f"has clusters of {blocks} blocks; the limit is {MAX_CLUSTER}")
    for axis, size, step in zip("xyz", launch.grid, cluster, strict=False):
        if size % step:
            raise _invalid(launch, f"has {size:,} blocks along {axis}, no multiple of its cluster's {step}")


def _check_shared(source: Source, launch: Launch, static_bytes: int) -> None:
    total, limit = launch.shared + static_bytes, source.arch.shared_per_block
    if launch.shared < 0 or total > limit:
        raise _invalid(launch, f"asks for {total:,} bytes of shared memory; {source.arch} allows {limit:,}")
