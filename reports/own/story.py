"""The document: the main figure and findings, a section for each kernel, the summed times, the method."""

from collections.abc import Iterator, Sequence
from math import inf

from reports.document import MOST_FINDINGS, Block, Bullets, Code, Document, Figure, Paragraph, Section, Strong
from reports.evidence import Evidence
from reports.figures import own as figures
from reports.frames import Row, rows_of
from reports.notes import with_notes
from reports.own import code, kernel
from reports.own.study import Study
from reports.summaries import with_setting
from reports.table import Column, Table
from reports.tables import problem_row, was_run_whole
from reports.wording import duration, listed, naming, short_card, times

MOST_LAYER_COLUMNS = 6
FAILS = {
    "crash": "crashes",
    "timeout": "times out",
    "invalid": "cannot be launched",
    "compile-error": "does not compile",
}
METHOD = {
    "Right first.": "Every output is compared with a float64 reference before a kernel is timed, on random "
    "inputs. The error is in relative norm, and each precision has its own tolerance.",
    "Device time": "is that of the kernels alone. It is a median, and ± is the interquartile range.",
    "Op Time and Layer Time.": "For a course file they go by the host's clock: Op Time is conv_forward_gpu "
    "and a synchronization, and Layer Time is all three methods. "
    "For any other kernel, Op Time is its device time.",
    "The estimate": "comes from the instructions that a few blocks execute on the emulator, and the card's "
    "ceilings. It uses no time of this kernel.",
    "The floor": "is the longer of the arithmetic and of moving every byte once, each at its ceiling.",
}


def compose(study: Study, notes: Sequence[Block]) -> Document:
    cards = sorted(set(study.results.dropna(subset="op_us")["gpu"]))
    sections = [
        Section("Findings", [*_main_figure(study), Bullets(list(findings(study)))]),
        *kernel_sections(study),
        Section("Method", list(_method(study, cards))),
    ]
    return Document(
        title="Kernel report",
        subtitle=f"Measured on the {listed(cards)}" if cards else "Not timed on a GPU",
        sections=with_notes(sections, notes, aliases(study)),
        has_contents=False,
        diffs=diffs(study),
    )


def kernel_sections(study: Study) -> Iterator[Section]:
    for number, variant in enumerate(study.variants, start=1):
        yield Section(variant.name, list(kernel.blocks(study, variant, number)))
    if sums := study.sums():
        yield Section("Summed Op Times", list(_sums(study, sums)))


def aliases(study: Study) -> dict[str, list[str]]:
    """Returns the other headings under which notes may be written for each kernel."""
    return {variant.name: [variant.name + variant.path.suffix] for variant in study.variants}


def diffs(study: Study) -> dict[str, list[str]]:
    return {
        code.diff_name(variant, number): code.diff(variant, study.baselines.get(variant))
        for number, variant in enumerate(study.variants, start=1)
    }


def _main_case(sums: Sequence[Row]) -> list[Row]:
    """Returns the rows of the batch and card with the most times. The larger batch wins a tie."""
    cases = [
        [row for row in sums if (row["batch"], row["gpu"]) == (one["batch"], one["gpu"])] for one in sums
    ]
    return max(cases, key=lambda rows: (sum(len(r["problems"]) for r in rows), rows[0]["batch"]), default=[])


def _reference(study: Study, case: Sequence[Row]) -> tuple[float, str] | None:
    whole = next((row for row in case if row["sum_us"]), None)
    return study.reference(whole["problems"], whole["gpu"]) if whole else None


def _covered(total: Row) -> str:
    """Names the layers of a sum, with their batch if they have one."""
    problems = total["problems"]
    names = listed([problem_row(problem)["workload"] for problem in problems])
    together = " together" if len(problems) > 1 else ""
    return names + together + (f" at batch {total['batch']:,}" if problems[0].operation.has_batch else "")


def _place(case: Sequence[Row]) -> str:
    return f"{_covered(max(case, key=lambda row: len(row['problems'])))} on the {case[0]['gpu']}"


def _main_figure(study: Study) -> Iterator[Figure]:
    """Yields a figure of the measured times, or else the predicted ones, or else the errors."""
    right = [row for row in rows_of(study.results) if row["is_right"] and row["rel_error"]]
    if case := _main_case(study.sums()):
        ours = _reference(study, case)
        line = {"kernellab's best": ours[0]} if ours and ours[1] == case[0]["gpu"] else {}
        caption = f"The Op Time of {_place(case)}, and each kernel's speedup over its baseline."
        yield Figure("op-times", caption, figures.summed_times(case, line, "Op Time"))
    elif case := _main_case(study.sums("predicted_us")):
        caption = f"The predicted time of {_place(case)}. Nothing here was measured."
        yield Figure("predicted-times", caption, figures.summed_times(case, {}, "Predicted time"))
    elif right:
        shown = list({(row["variant"], row["label"]): row for row in right}.values())
        yield Figure(
            "errors", "Each kernel's error on the emulator, which has no times.", figures.errors(shown)
        )


def findings(study: Study) -> Iterator[Paragraph]:
    """Returns a finding for each kernel. Of too many, those that are not right and the fastest stay."""
    case = _main_case(study.sums())
    totals = {row["variant"]: row for row in case if row["sum_us"]}
    guesses = [] if case else _main_case(study.sums("predicted_us"))
    predicted, found = {row["variant"]: row for row in guesses if row["sum_us"]}, []
    for variant in study.variants:
        rows, total, baseline = study.rows(variant), totals.get(variant.name), study.baselines.get(variant)
        failures = [row for row in rows if not row["is_right"]]
        claims = [f"{FAILS.get(r['status']) or 'is ' + r['status']} on {r['title']}" for r in failures[:1]]
        if total:
            gain = ""
            if total["speedup"] and baseline:
                gain = f", {times(total['speedup'])} the speed of {baseline.name}"
            edits = f" with {total['edits']}" if total["edits"] else ""
            scope = f"{total['precision']}{_scope(total, study)}"
            claims.append(f"takes {duration(total['sum_us'])} in {scope}{edits}{gain}")
        elif not failures:
            claims.append(_verdict(rows))
        if guess := predicted.get(variant.name) or (not total and _own_prediction(rows)):
            gain = kernel.predicted_gain(guess["sum_us"], guess["speedup"])
            edits = f" with {guess['edits']}" if guess["edits"] else ""
            claims.append(
                f"is predicted to take {duration(guess['sum_us'])} "
                f"on the {guess['gpu']}{_scope(guess, study)}{edits}{gain}"
            )
        claims += kernel.accuracies(study, variant)[:1]
        text = naming(f" {'; it '.join(claims)}.", [baseline.name] if baseline else [])
        found.append((not failures, total["sum_us"] if total else inf, Paragraph(Code(variant.name), *text)))
    chosen = sorted(found, key=lambda entry: entry[:2])[:MOST_FINDINGS]
    return (entry[2] for entry in found if entry in chosen)


def _own_prediction(rows: Sequence[Row]) -> Row:
    """Returns a kernel's last prediction as a sum, for one that has no part in the main figure."""
    for row in (row for row in reversed(rows) if row["predicted_us"] and not row["op_us"]):
        sums = {"sum_us": row["predicted_us"], "speedup": row["predicted_speedup"]}
        return {**row, **sums, "gpu": row["predicted_gpu"], "problems": [row["record"].problem]}
    return {}


def _scope(total: Row, study: Study) -> str:
    """Says what a time covers, where the report has more than one layer or batch."""
    has_one_case = len(study.results[["layer", "batch"]].drop_duplicates()) == 1
    return "" if has_one_case else f" for {_covered(total)}"


def _verdict(rows: Sequence[Row]) -> str:
    """Says what is known of a kernel that has no failure and no summed time."""
    if not rows:
        return "has no results"
    layers = listed(dict.fromkeys(row["workload"] for row in rows))
    if any(row["op_us"] for row in rows):
        return f"is right on {layers}"
    is_whole = all(was_run_whole(row["record"]) for row in rows)
    verdict = f"is right on {layers} on the emulator"
    return verdict if is_whole else f"{verdict}, which ran a smaller size only"


def _sums(study: Study, sums: Sequence[Row]) -> Iterator[Block]:
    layers = list(dict.fromkeys(layer for row in sums for layer in row["layers"]))
    has_room = len(layers) <= MOST_LAYER_COLUMNS
    columns = [
        *(Column("variant", "Kernel"), Column("batch", "Batch", "count")),
        *(Column("precision", "Precision"), Column("gpu", "Card")),
        *(Column(f"{name} us", name if has_room else "", "number") for name in layers),
        *(Column("sum_us", "Sum", "number"), Column("speedup", "Over baseline", "ratio")),
    ]
    is_complete = all(row["sum_us"] for row in sums)
    legend = "" if is_complete else "A kernel has a sum only if it was timed on every layer."
    yield with_setting(Table("summed-op-times", "Op Times in µs", columns, sums, legend))
    if ours := _reference(study, case := _main_case(sums)):
        first = next(row for row in case if row["sum_us"])
        other = ", which is another card" if ours[1] != first["gpu"] else ""
        yield Paragraph(
            f"For reference, kernellab's best for {listed(first['layers'])} at batch {first['batch']:,} "
            f"takes {duration(ours[0])} of device time in {first['precision']} "
            f"on the {short_card(ours[1])}{other}."
        )


def _method(study: Study, cards: Sequence[str]) -> Iterator[Block]:
    evidence = Evidence(study.records, is_recorded=False)
    for gpu in cards:
        yield Paragraph(Strong(f"{gpu}:"), f" {evidence.software(gpu) or 'no versions were recorded'}.")
    has_host_code = any(variant.has_own_host_code for variant in study.kernels)
    appears = {
        "Device time": bool(cards),
        "Op Time and Layer Time.": bool(cards) and has_host_code,
        "The estimate": study.results["predicted_us"].notna().any(),
        "The floor": bool(cards),
    }
    yield Bullets(
        [Paragraph(Strong(term), f" {text}") for term, text in METHOD.items() if appears.get(term, True)]
    )
