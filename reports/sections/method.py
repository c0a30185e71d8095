"""What was measured on, and how."""

from collections.abc import Iterator

from reports.document import Block, Bullets, Paragraph, Section, Strong
from reports.evidence import Evidence
from reports.table import Column, Table
from reports.wording import listed
from variants.model.precision import PRECISIONS

CEILING_COLUMNS = (
    Column("gpu", "Card"),
    Column("fp32_tflops", "fp32 TFLOP/s", "number"),
    Column("fp64_tflops", "fp64 TFLOP/s", "number"),
    Column("tf32_tflops", "tf32 TFLOP/s", "number"),
    Column("fp16_tflops", "fp16 TFLOP/s", "number"),
    Column("memory_tb_s", "Memory TB/s", "number"),
    Column("shared_tloads_s", "Shared Tloads/s", "number"),
    Column("cached_tloads_s", "L1 Tloads/s", "number"),
    Column("launch_us", "Empty kernel µs", "number"),
)


def section(evidence: Evidence) -> Section:
    blocks: list[Block] = [
        Paragraph(Strong(f"{gpu}:"), f" {evidence.software(gpu) or 'no versions were recorded'}.")
        for gpu in evidence.cards
    ]
    blocks.append(Bullets(list(_rules(evidence))))
    rows = [
        {
            "gpu": gpu,
            "fp32_tflops": ceilings.fp32_flops / 1e6,
            "fp64_tflops": ceilings.fp64_flops / 1e6,
            "tf32_tflops": ceilings.tf32_flops and ceilings.tf32_flops / 1e6,
            "fp16_tflops": ceilings.fp16_flops and ceilings.fp16_flops / 1e6,
            "memory_tb_s": ceilings.memory_bytes / 1e6,
            "shared_tloads_s": ceilings.shared_loads / 1e6,
            "cached_tloads_s": ceilings.cached_loads / 1e6,
            "launch_us": ceilings.launch_us,
        }
        for gpu, ceilings in sorted(evidence.ceilings.items())
        if gpu in evidence.cards
    ]
    if rows:
        legend = "A load is of four bytes, by one thread."
        blocks.append(Table("ceilings", "The measured ceilings", CEILING_COLUMNS, rows, legend))
    return Section("Method", blocks)


def _rules(evidence: Evidence) -> Iterator[Paragraph]:
    used = {s.problem.precision.name for s in evidence.standings} | {p.precision for p in evidence.profiles}
    used = used or {"fp32"}
    tolerances = [f"{p.tolerance:g} in {name}" for name, p in PRECISIONS.items() if name in used]
    yield Paragraph(
        Strong("Precision."),
        " No kernel is timed until every output matches a float64 reference, at the timed size and on random "
        f"inputs. The relative error may be at most {listed(tolerances)}. "
        "Precisions, dtypes, layouts and cards are each ranked apart.",
    )
    if not evidence.cards:
        return
    yield Paragraph(
        Strong("Time"),
        " is device time between events around the replay of a CUDA graph, after a warm-up, with the data "
        "rotated so that L2 is cold. It is a median, and ± is the interquartile range, which figures draw as "
        "an error bar. Preparing the weights happens once, and is not part of it.",
        " A network's stage on the CPU goes by the host's clock, and those before its graph are launched one "
        "kernel at a time."
        if evidence.profiles
        else "",
    )
    yield Paragraph(
        Strong("The peer"),
        " is the fastest form of the vendor's library that was timed in the same run as the winner. TF32 is "
        "off unless labelled, though PyTorch allows it in convolutions by default. An epilogue that PyTorch "
        "cannot fuse is left out of the peer's time; ours includes it.",
    )
    yield Paragraph(
        Strong("The floor"),
        " is the longer of two times: the direct method's arithmetic, and moving every byte once, each at "
        "the card's measured ceiling. An algorithm with fewer multiplications can go under it.",
    )
