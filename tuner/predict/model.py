"""From counts to a time: how long each resource is busy, and a soft maximum of those times.

Every number may be an array with an entry for each launch, so that a fit can try many at once.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tuner.predict.cards import Card, double_lanes, float_lanes
from tuner.predict.counts import GLOBAL, SECTOR_BYTES, SHARED, Counts, Tally

Numbers = Mapping[str, Any]
SCHEDULERS, WARP = 4, 32
WARP_PRODUCTS = 5000  # an instruction with more multiply-adds for each warp is a wgmma


def work_of(tallies: Iterable[Tally]) -> dict[str, float]:
    """An average block's instructions by kind, and what they ask of the memories."""
    work: dict[str, float] = defaultdict(float)
    for tally in tallies:
        work[tally.kind] += tally.instructions
        work["warpgroup_products" if tally.products > WARP_PRODUCTS * tally.instructions else "products"] += (
            tally.products
        )
        work["partial_writes"] += (tally.sectors - tally.ideal_sectors) * (tally.kind == "global_store")
        work["cache_lines"] += tally.cache_lines
        work["l2_writes" if tally.kind in GLOBAL[1:] else "l2_reads"] += tally.l2_sectors
        work["shared_collisions"] += tally.collisions * (tally.kind == "shared_atomic")
        work["atomics"] += (tally.sectors + tally.collisions) * (tally.kind == "global_atomic")
        memory = "shared" if tally.kind in SHARED else "global" if tally.kind in GLOBAL else "constant"
        work[f"{memory}_wavefronts"] += tally.wavefronts
    return work


def facts_of(counts: Counts, card: Card, launches: Sequence[Counts]) -> dict[str, float]:
    """The work, and the launch's shape. What one launch leaves for the next stays in L2 if it fits."""
    work, arch = work_of(counts.tallies), card.arch
    moved = [*counts.read_bytes.items(), *counts.written_bytes.items()]
    scratch = {
        name
        for first, later in combinations(launches, 2)
        for name, size in first.written_bytes.items()
        if size and later.read_bytes.get(name)
    }
    passed_on = sum(size for name, size in moved if name in scratch)
    kept = passed_on * min(1, card.l2_bytes / 2 / passed_on) ** 2 if passed_on else 0
    executed = sum(tally.instructions for tally in counts.tallies if tally.kind != "folded")
    work["spills"] = counts.spill_bytes / 4 * executed / max(counts.code, 1)
    work["turns"] = math.ceil(counts.blocks / arch.multiprocessors)  # blocks on the busiest multiprocessor
    work["resident"] = arch.resident_blocks(counts.threads, counts.registers, counts.shared_bytes)
    work["memory_bytes"] = sum(size for _, size in moved) - kept
    work["cold_share"] = min(
        1, sum(counts.read_bytes.values()) / max(work["l2_reads"] * counts.blocks * SECTOR_BYTES, 1)
    )
    work["written_sectors"] = max(1, sum(counts.written_bytes.values()) / SECTOR_BYTES)
    for name in ("blocks", "chain_cycles", "chain_misses", "code"):
        work[name] = getattr(counts, name)
    return work


def busy_cycles(work: Numbers, card: Card) -> dict[str, Any]:
    """How long this work keeps each unit of a multiprocessor busy. Each time is a sum over instructions."""
    k = card.constants
    accesses = sum(work[kind] for kind in (*SHARED, *GLOBAL, "local", "constant_load", "shuffle", "matrix"))
    integers = (
        k["integer"] * work["integer"]
        + k["wide_integer"] * work["wide_integer"]
        + k["division"] * (work["division"] + 3 * work["wide_division"] + work["float_division"] / 2)
    )
    issued = (
        k["float"] * (work["float"] + work["double"] + work["special"])
        + integers
        + k["access"] * accesses
        + k["branch"] * work["branch"]
        + k["barrier"] * work["barrier"]
        + k["folded"] * work["folded"]
        + k["constant_operand"] * work["constant_operand"]
    )
    l1 = (
        k["shared_wavefront"] * (work["shared_wavefronts"] + work["shuffle"])
        + k["local"] * work["local"]
        + k["global_wavefront"] * work["global_wavefronts"]
        + k["cache_line"] * work["cache_lines"]
        + k["async_copy"] * work["async_copy"]
        + k["spill"] * work["spills"]
        + k["shared_collision"] * work["shared_collisions"]
    )
    lanes = work["float"] / float_lanes(card.arch) + work["double"] / double_lanes(card.arch)
    products_a_cycle = card.tensor_flops / 2 / card.clock_mhz / card.arch.multiprocessors
    warp_product = k[
        "hopper_mma" if card.arch.number == 90 else "product"
    ]  # there only wgmma reaches the ceiling
    return {
        "instruction issue": issued / SCHEDULERS,
        "arithmetic": WARP * np.maximum(lanes, work["special"] / 16),
        "tensor cores": (k["product"] * work["warpgroup_products"] + warp_product * work["products"])
        / products_a_cycle,
        "L1 and shared memory": l1,
        "constant memory": k["constant_wavefront"] * work["constant_wavefronts"],
        "L2": k["l2_read"] * work["l2_reads"]
        + k["l2_write"] * work["l2_writes"]
        + k["partial_write"] * work["partial_writes"],
        "atomics": k["global_atomic"] * work["atomics"],
    }


def resource_us(facts: Numbers, card: Card) -> dict[str, Any]:
    """The time that the launch would take if each resource were the only limit."""
    k = card.constants
    cycles = {name: facts["turns"] * each for name, each in busy_cycles(facts, card).items()}
    waves = facts["turns"] / facts["resident"]
    cold = np.maximum(facts["cold_share"], 1 / np.ceil(waves))  # the first blocks find nothing in L2
    miss = k["l2_latency"] + k["memory_latency"] * cold
    block = k["block_start"] + k["chain"] * facts["chain_cycles"] + miss * facts["chain_misses"]
    cycles["latency"] = block * (np.ceil(waves) + np.maximum(waves, 1)) / 2 + k["code"] * facts["code"]
    cycles["starting blocks"] = k["block_rate"] * facts["turns"]
    in_turn = facts["atomics"] * facts["blocks"] / facts["written_sectors"]  # those that meet at one sector
    cycles["atomics"] = np.maximum(cycles["atomics"], k["atomic_in_turn"] * in_turn)
    times = {name: each / card.clock_mhz for name, each in cycles.items()}
    return times | {"memory bandwidth": k["memory"] * facts["memory_bytes"] / card.memory_bytes}


def launch_us(resources: Numbers, card: Card) -> Any:
    """Units work side by side, but get in each other's way when they are about equally busy."""
    k = card.constants
    busiest = _soft_maximum([each for name, each in resources.items() if name != "latency"], k["overlap"])
    return k["launch_us"] + _soft_maximum([busiest, resources["latency"]], k["hiding"])


def shares_of(resources: Mapping[str, float], card: Card) -> dict[str, float]:
    """What part of the time hangs on each resource: the slopes of `launch_us`, on logarithmic axes."""
    busy = {name: time for name, time in resources.items() if name != "latency"}
    overlap, hiding = card.constants["overlap"], card.constants["hiding"]
    busiest = _soft_maximum(busy.values(), overlap)
    waiting = (resources["latency"] / _soft_maximum([busiest, resources["latency"]], hiding)) ** hiding
    return {name: (1 - waiting) * (time / busiest) ** overlap for name, time in busy.items()} | {
        "latency": waiting
    }


def _soft_maximum(times: Iterable[Any], power: float) -> Any:
    return sum(time**power for time in times) ** (1 / power)
