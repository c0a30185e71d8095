"""What is known of a configuration before it is timed, as named numbers."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from tuner.timing.ceilings import Ceilings
from variants import Config, Problem, UserError, Variant, load_variant
from variants.cards import Architecture
from variants.header.variant import Scope

USUAL_REGISTERS = 64  # where the header has no estimate of its own
SMALLEST_US = 2.0  # what a kernel with no work takes, from a cold L2


def scale_us(problem: Problem, ceilings: Ceilings) -> float:
    """Times are learnt as multiples of this, which takes out most of the problem's size and of the card."""
    return ceilings.arithmetic_us(problem) + ceilings.memory_us(problem) + SMALLEST_US


def of_problem(problem: Problem, ceilings: Ceilings) -> dict[str, float]:
    scale, outputs = scale_us(problem, ceilings), sum(tensor.size for tensor in problem.with_role("output"))
    return {
        **{
            f"{problem.operation.name} {name}": size
            for name, size in problem.shape.items()
            if name not in problem.operation.flags
        },
        "scale": scale,
        "outputs": outputs,
        "terms": problem.flops / outputs,
        "arithmetic": ceilings.arithmetic_us(problem) / scale,
        "weights": problem.bytes_of("weight") / problem.bytes_moved,
        "operand bytes": problem.precision.operand_bytes * problem.precision.operand_parts,
        "element bytes": problem.real.itemsize,
        "tensor cores": problem.precision.allows_tensor_cores,
        "output bytes": problem.bytes_of("output") / problem.bytes_moved,
        problem.layout: 1,
    }


@cache
def lineage(variant: Variant) -> list[Variant]:
    """A built-in variant, then its ancestors. One with no trials is taken for the nearest with some."""
    return [variant, *(lineage(load_variant(variant.parent, variant.op)) if variant.parent else [])]


def of_kernel(
    variant: Variant, problem: Problem, config: Config, arch: Architecture, ceilings: Ceilings
) -> dict[str, float]:
    """The header's own parameters and derived values, and what they mean for the card."""
    scope = variant.scope(problem, config, arch)
    found = {f"variant {each.name}": 1.0 for each in lineage(variant)}
    for name in (*variant.params, *variant.derived):
        with suppress(UserError):  # one that this configuration has no use for may divide by zero
            value = scope[name]
            found |= {f"{name} {value}": 1} if isinstance(value, str) else {name: value}
    with suppress(UserError, ZeroDivisionError, ValueError):
        found.update(_on_the_card(variant, problem, scope, arch, ceilings))
    return found


def _on_the_card(
    variant: Variant, problem: Problem, scope: Scope, arch: Architecture, ceilings: Ceilings
) -> Iterator[tuple[str, float]]:
    scale = scale_us(problem, ceilings)
    launches = [
        (
            math.prod(size(scope) for size in each.block),
            math.prod(size(scope) for size in each.grid),
            each.shared(scope),
        )
        for each in variant.launches
        if each.only_if(scope)
    ]
    threads, blocks, shared = max(launches, key=lambda launch: launch[2])
    registers = int(scope["REGISTERS"]) if "REGISTERS" in variant.derived else USUAL_REGISTERS
    resident = max(1, arch.resident_blocks(int(threads), registers, int(shared)))
    each = blocks / arch.multiprocessors
    yield from {"launches": len(launches), "threads": threads, "shared": shared, "blocks each": each}.items()
    yield "warps at once", min(resident, math.ceil(each)) * threads / 32
    yield "threads each", each * threads
    yield "waves", each / resident
    yield "full waves", each / resident / math.ceil(each / resident)
    yield "balance", (balance := each / math.ceil(each))
    yield "flops a thread", problem.flops / (blocks * threads)
    outputs = sum(tensor.size for tensor in problem.with_role("output"))
    yield "outputs a thread", outputs / (blocks * threads)
    yield "outputs a block", outputs / blocks
    if variant.coarsening:
        yield "padding", variant.coarsening(scope) * blocks * threads / outputs
    saving = variant.saving(scope) if variant.saving else 1
    yield "serial", math.ceil(each / resident) * problem.flops / saving / (blocks * threads) / scale
    yield "full warps", threads / 128 / math.ceil(threads / 128)
    yield "shared at once", min(resident, math.ceil(each)) * shared
    # A block with a square tile of n outputs fetches 2 sqrt(n) operands for each term.
    fetched = problem.flops * problem.real.itemsize / math.sqrt(outputs / blocks)
    yield "fetching", fetched / ceilings.memory_bytes / balance / scale
    scratch = sum(workspace.size(scope) for workspace in variant.workspaces.values()) * problem.real.itemsize
    yield "workspace", (scratch_us := scratch / ceilings.memory_bytes) / scale
    arithmetic_us = ceilings.arithmetic_us(problem) / saving
    yield "arithmetic left", arithmetic_us / scale
    rates = {"global": ceilings.cached_loads, "shared": ceilings.shared_loads}
    loads_us = sum(
        problem.flops / 2 * loads(scope) / rates[memory] for memory, loads in variant.loads.items()
    )
    yield "loads", loads_us / scale
    busy_us = max(arithmetic_us, loads_us) / balance
    yield "bound", (busy_us + ceilings.memory_us(problem) + scratch_us + len(launches) * SMALLEST_US) / scale


def bound_us(known: Mapping[str, float]) -> float:
    """A rough time from the features, which the model only has to correct."""
    return known["scale"] * known.get("bound", 1)
