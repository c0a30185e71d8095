"""The whole cost of a layer, host to host: allocation, upload, kernel and download."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from experiments.recorded import recorded
from experiments.winners import Choice, best_choice, variant_choice
from tuner import Judge, Record, Store, Verdict
from tuner.adapters import adapter_of
from tuner.compile import Binary
from tuner.sweep.recorder import Recorder
from tuner.verdict import Rejected
from variants import Problem, UserError, Variant, render
from variants.errors import option, suggestion

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu

EXPLICIT = ("pageable", "pinned", "streams")
MANAGED = ("managed", "managed-prefetch")
PHASES = ("allocation", "upload", "kernel", "download", "overlapped")
CHUNK_BYTES = 2**22  # a smaller chunk costs more in calls than it gains in overlap
MAX_CHUNKS = 40


def memory_modes(text: str | None) -> Sequence[str]:
    """`managed` means with and without prefetch, beside the explicit copies. It is never the default."""
    names = (text or "").lower().replace(",", " ").split()
    for name in names:
        if name not in (*EXPLICIT, *MANAGED):
            raise UserError(f"Unknown memory {name!r}. {suggestion(name, [*EXPLICIT, *MANAGED])}")
    return [*EXPLICIT, *MANAGED] if names == ["managed"] else names or EXPLICIT


def refuse_large_managed(problem: Problem, free_bytes: int) -> None:
    """Managed memory that outgrows the card can hang it."""
    if (needed := problem.bytes_of("input", "weight", "output")) > free_bytes / 2:
        raise UserError(
            f"{problem} would take {needed / 2**30:.1f} GiB of managed memory, over half of the "
            f"{free_bytes / 2**30:.1f} GiB that is free. Use a smaller {option('batch')}."
        )


def profile_transfers(
    judge: Judge,
    store: Store,
    problem: Problem,
    modes: Sequence[str] = EXPLICIT,
    choice: Choice | None = None,
    variant: Variant | None = None,
) -> list[Record]:
    """Measures the variant, or else the best kernel known, and stores a record for each kind of memory.

    Without a GPU, returns the user's earlier records or the recorded ones.
    """
    if not judge.card:
        for records in (store.read(), recorded("transfer")):
            trips = last_transfers([r for r in records if not variant or r.variant == variant.name])
            if found := [r for r in trips if r.is_about(problem) and r.details["memory"] in modes]:
                return [record for record in found if record.gpu == found[-1].gpu]
        subject = f"{variant.name} for {problem}" if variant else problem
        raise UserError(f"There is no GPU to profile {subject} on, and no recording of it. See `doctor`.")
    judge.admit(problem)
    if variant:
        choice = variant_choice(variant, problem, judge.arch, store.read())
    choice = choice or best_choice(problem, judge.name, judge.arch, store.read())
    source = render(choice.variant, problem, choice.config, judge.arch)
    try:
        chunk = render(choice.variant, _chunk(judge, problem, choice), choice.config, judge.arch)
        if adapter_of(source).makes_own_copies:
            measured = [_of_methods(judge.measure(source))]
        else:
            measured = judge.on_gpu(_measure, judge.compile(source), judge.compile(chunk), modes)
    except Rejected as rejected:
        raise UserError(f"{choice.variant.name} fails on {problem} ({rejected}) Run `check`.") from None
    recorder, run = Recorder(judge, store), secrets.token_hex(4)
    kernel = problem, choice.variant, choice.config, source.digest
    return [recorder.add_kernel("transfer", *kernel, verdict, run=run, details=d) for verdict, d in measured]


def last_transfers(records: Sequence[Record]) -> list[Record]:
    """The newest record for each problem, card and kind of memory."""
    transfers = [record for record in records if record.kind == "transfer"]
    return list({(r.layer, r.batch, r.precision, r.gpu, r.details["memory"]): r for r in transfers}.values())


def _chunk(judge: Judge, problem: Problem, choice: Choice) -> Problem:
    most = min(MAX_CHUNKS, problem.batch, problem.bytes_of("input", "output") // CHUNK_BYTES)
    parts = (problem.at_batch(-(-problem.batch // count)) for count in range(most, 1, -1))
    return next(
        (part for part in parts if not choice.variant.why_not(part, judge.arch, choice.config)), problem
    )


def _of_methods(verdict: Verdict) -> tuple[Verdict, dict[str, Any]]:
    """A course file makes its own copies: its prolog counts as the upload, and its epilog as the download."""
    if not verdict.timing:
        raise Rejected(verdict.status, verdict.message)
    phases = dict(zip(("upload_us", "kernel_us", "download_us"), verdict.details["methods_us"], strict=True))
    whole = replace(
        verdict.timing, time_us=verdict.details["layer_time_us"], spread_us=verdict.details["layer_spread_us"]
    )
    return replace(verdict, timing=whole), {"memory": "pageable", **phases}


def _measure(
    gpu: "Gpu", whole: Binary, chunk: Binary, modes: Sequence[str]
) -> list[tuple[Verdict, dict[str, Any]]]:
    from experiments.transfers_gpu import Transfer, free_bytes  # CuPy is imported in the worker alone

    transfer = Transfer(gpu, whole, chunk)
    if {*modes} & {*MANAGED}:
        refuse_large_managed(whole.source.problem, free_bytes())
    return [transfer.measure(mode) for mode in modes]
