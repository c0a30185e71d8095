"""A launch's predicted time, shared out among its source lines, and what would make those lines cheaper."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.predict.cards import Card
from tuner.predict.counts import FREE, GLOBAL, SHARED, Counts, Tally
from tuner.predict.model import busy_cycles, shares_of, work_of
from variants.header.text import Line

WASTE = 1.5  # times the least that an access could take
SPARE_SECTORS = 2  # a request wastes fewer where only the lanes at an edge take part
DIVIDING = 0.02  # of a line's instructions. Fewer have been moved out of its loop
DIVERGENT, ACTIVE_LANES = 0.25, 20
LOW_OCCUPANCY, UNEVEN, MANY_LAUNCHES = 0.5, 0.8, 20
MOST_LINES, CONTEXT = 50, 2  # of annotated code
OWN_SHARE = 0.02  # of the time, from which a line of the kernel's own file is worth showing too
VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


@dataclass(frozen=True)
class LineProfile:
    """One line's counts, over a whole launch."""

    file: str
    line: int
    text: str
    time_us: float  # its part of the prediction
    instructions: float
    active_lanes: float
    conflict_ways: float | None  # of its worst kind of shared access
    sectors_a_request: float | None
    advice: Sequence[tuple[str, str]]  # what is wrong, and what to try
    accesses: Sequence[Mapping[str, object]]  # one warp's to each array, the costliest first

    @property
    def place(self) -> str:
        return f"{Path(self.file).name}:{self.line}" if self.line else "other code"


def profile_lines(
    source_lines: Sequence[Line], counts: Counts, card: Card, resources: Mapping[str, float], time_us: float
) -> Iterator[LineProfile]:
    """A line gets of each resource's part of the time as much as it uses of that resource."""
    by_line: dict[tuple[str, int, str], list[Tally]] = defaultdict(list)
    for tally in counts.tallies:
        line = source_lines[tally.line - 1] if 0 < tally.line <= len(source_lines) else None
        by_line[(line.file, line.number, line.text.strip()) if line else ("", 0, "")].append(tally)
    uses = {place: _uses(tallies, card) for place, tallies in by_line.items()}
    whole, shares = _uses(counts.tallies, card), shares_of(resources, card)
    for place, tallies in by_line.items():
        if real := [tally for tally in tallies if tally.kind not in FREE]:
            share = sum(shares[name] * use / whole[name] for name, use in uses[place].items() if use)
            instructions = sum(tally.instructions for tally in real)
            shared = [t.wavefronts / t.ideal_wavefronts for t in real if t.kind in SHARED and t.wavefronts]
            requests = [t.sectors / t.instructions for t in real if t.sectors and t.kind != "bulk_copy"]
            yield LineProfile(
                *place,
                time_us=share * time_us,
                instructions=instructions * counts.blocks * counts.repeats,
                active_lanes=sum(tally.lanes for tally in real) / instructions,
                conflict_ways=max(shared, default=None),
                sectors_a_request=max(requests, default=None),
                accesses=list(_accesses(real, card)),
                advice=list(
                    dict.fromkeys(advice for tally in real for advice in _advice(tally, instructions))
                ),
            )


def launch_advice(counts: Counts, card: Card, limit: str) -> Iterator[str]:
    arch, name = card.arch, f"The kernel {counts.kernel}"
    occupancy = arch.occupancy(counts.threads, counts.registers, counts.shared_bytes)
    each = counts.blocks / arch.multiprocessors
    if each / -(-each // 1) < UNEVEN:
        yield (
            f"{name} has a grid of {counts.blocks:,}, which cannot keep {arch.multiprocessors} "
            "multiprocessors equally busy. Divide the work among more blocks."
        )
    elif limit == "latency" and occupancy < LOW_OCCUPANCY:
        cause = (
            f"{counts.shared_bytes:,} bytes of shared memory a block"
            if arch.occupancy(counts.threads, counts.registers, 0) > occupancy
            else f"{counts.registers} registers a thread"
            if arch.occupancy(counts.threads, 0, 0) > occupancy
            else f"blocks of only {counts.threads} threads"
        )
        yield f"{name} has {occupancy:.0%} occupancy, because of {cause}. That is too low to hide latency."
    elif limit in ("latency", "starting blocks"):
        yield f"{name} is limited by {limit}. Give each thread more work, with several loads in flight."
    if limit == "atomics":
        yield f"{name} is limited by atomics, which take turns at an address. Add up more before each one."
    if counts.repeats > MANY_LAUNCHES:
        yield (
            f"{name} is launched {counts.repeats:,} times, and each launch costs the host a few µs that are "
            "not in the prediction. Put the loop into the grid."
        )
    if counts.spill_bytes:
        yield f"{name} spills {counts.spill_bytes} bytes of registers to memory. Use smaller tiles."


def _accesses(tallies: Sequence[Tally], card: Card) -> Iterator[dict[str, object]]:
    """The one that wastes the most cycles comes first, and then the one that takes the most."""

    def cost(tally: Tally) -> tuple[float, float]:
        used = tally.collisions + (tally.wavefronts if tally.kind in SHARED else tally.sectors)
        least = tally.ideal_wavefronts if tally.kind in SHARED else tally.ideal_sectors
        cycles = sum(busy_cycles(work_of([tally]), card).values())
        return cycles * (used - least) / (used or 1), cycles

    for tally in sorted(tallies, key=cost, reverse=True):
        for request in tally.requests:
            copying = "writes" if request["memory"] == "shared" else "reads"
            yield {**request, "verb": VERBS.get(tally.kind.rpartition("_")[2], copying)}


def costliest_accesses(lines: Sequence[LineProfile], time_us: float) -> list[dict[str, object]]:
    """Returns one warp's read, write or update of each array, from the first of `lines` that has it."""
    found: dict[tuple[object, ...], dict[str, object]] = {}
    for line in lines:
        where = {"place": line.place, "text": line.text, "share": round(line.time_us / time_us, 4)}
        for access in line.accesses:
            found.setdefault((access["array"], access["memory"], access["verb"]), {**access, **where})
    return list(found.values())


def annotated(
    source_lines: Sequence[Line], lines: Sequence[LineProfile], time_us: float
) -> list[list[object]]:
    """Returns the code around the costliest line: each line's number, text and share of the time.

    If that line is in an included file, the costliest of the kernel's own file follows, under a line 0.
    """
    if not (worst := next((line for line in lines if line.line), None)):
        return []
    own = next((line for line in lines if line.file == source_lines[-1].file), worst)
    shown = _around(worst, source_lines, lines, time_us)
    if own is worst or own.time_us < OWN_SHARE * time_us:
        return shown
    titles: list[list[object]] = [[0, f"// {Path(line.file).name}", 0] for line in (worst, own)]
    return [titles[0], *shown, titles[1], *_around(own, source_lines, lines, time_us)]


def _around(
    worst: LineProfile, source_lines: Sequence[Line], lines: Sequence[LineProfile], time_us: float
) -> list[list[object]]:
    shares: dict[int, float] = defaultdict(float)
    for line in (line for line in lines if line.file == worst.file):
        shares[line.line] += line.time_us / time_us
    costly = [n for n, share in shares.items() if share >= 0.01 and abs(n - worst.line) <= MOST_LINES // 2]
    first, last = min([worst.line, *costly]) - CONTEXT, max([worst.line, *costly]) + CONTEXT
    texts = {line.number: line.text for line in source_lines if line.file == worst.file and line.text.strip()}
    return [
        [n, texts[n].rstrip().expandtabs(4), round(shares[n], 4)]
        for n in range(first, last + 1)
        if n in texts
    ]


def _uses(tallies: Sequence[Tally], card: Card) -> dict[str, float]:
    work = work_of(tallies)
    uses = busy_cycles(work, card)
    waits = uses["instruction issue"] + work["l2_reads"] + card.constants["barrier"] * work["barrier"]
    traffic = work["l2_reads"] + work["l2_writes"]
    return uses | {
        "memory bandwidth": traffic,
        "latency": waits,
        "starting blocks": uses["instruction issue"],
    }


def _advice(tally: Tally, line_instructions: float) -> Iterator[tuple[str, str]]:
    ways = tally.wavefronts / (tally.ideal_wavefronts or 1)
    if tally.kind in SHARED and tally.kind != "shared_atomic" and ways >= WASTE:
        is_copy = tally.kind == "async_copy"  # for which padding is often the cause
        remedy = "Copy whole 128-byte lines" if is_copy else "Pad the rows"
        yield (
            f"an access has {ways:.2g}-way bank conflicts on average",
            f"{remedy}, or let neighbouring lanes use neighbouring words.",
        )
    used, least = (sectors / tally.instructions for sectors in (tally.sectors, tally.ideal_sectors))
    if tally.kind in (*GLOBAL, "async_copy") and least and used >= max(WASTE * least, least + SPARE_SECTORS):
        yield (
            f"an uncoalesced {'store' if tally.kind in GLOBAL[1:] else 'load'} averages "
            f"{used:.2g} sectors a request, where {least:.2g} would do",
            "Let threadIdx.x run along the last axis.",
        )
    if tally.kind == "constant_load" and ways >= WASTE:
        yield f"a warp reads {ways:.2g} constant addresses in turn", "Use shared or global memory here."
    if tally.collisions >= tally.instructions:
        lanes = 1 + tally.collisions / tally.instructions
        yield f"{lanes:.2g} lanes' atomics share one address", "Combine them within the warp or block first."
    if tally.kind in ("division", "wide_division") and tally.instructions >= DIVIDING * line_instructions:
        yield "there is a division by a run-time value", "Make it a constant, or divide outside the loop."
    if tally.kind == "double":
        yield "there is double-precision arithmetic", "If that is not meant, write 1.0f for 1.0."
    if tally.kind == "local":
        yield "an array lies in local memory", "Index it only by constants, in unrolled loops."
    if tally.divergent >= DIVERGENT * tally.instructions:
        yield "there is a divergent branch", "Let whole warps take the same side."
    if tally.kind == "float" and tally.lanes < ACTIVE_LANES * tally.instructions:
        yield (
            f"only {tally.lanes / tally.instructions:.2g} of 32 lanes are active in the arithmetic",
            "Give the work to whole warps.",
        )
