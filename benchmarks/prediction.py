"""Holds predictions to recorded times and counters, with each kernel left out of its own fit. Needs no GPU.

python benchmarks/prediction.py [--results FOLDER]... [--write]

--results adds your own kernels, as a sweep on an H200 has timed them. No fit sees those.
--write replaces the model's constants, and the predictions that the shipped report shows.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from prediction_cases import RECORDED, cases

from experiments.predicting import Predicted
from experiments.recorded import FOLDER, recorded
from tuner import Status, Store, Verdict
from tuner.predict import cards, predict
from tuner.predict.cards import FITTED, find_card
from tuner.predict.counts import totals
from tuner.predict.fitting import BAND, Timed, Times, error_factor
from tuner.predict.sampling import count
from tuner.results.freshness import Freshness
from tuner.results.store import write_records
from variants import render

CLOSE = 0.25
UNFITTED = "unseen", "yours"
# Where each constant starts, and what the fit is drawn back to if the times say little about it.
GUESSES = {
    "float": 1, "integer": 1, "wide_integer": 1.5, "division": 20, "access": 1, "branch": 1.5, "barrier": 2,
    "folded": 0.2, "constant_operand": 0.5, "shared_wavefront": 1, "global_wavefront": 0.7, "cache_line": 0.4,
    "async_copy": 1, "spill": 2, "shared_collision": 2, "product": 1.2, "constant_wavefront": 2,
    "l2_read": 0.7, "l2_write": 1, "global_atomic": 2, "l2_latency": 260, "memory_latency": 400,
    "block_start": 500, "chain": 1, "code": 2, "block_rate": 150, "memory": 1, "overlap": 4, "hiding": 2,
    "launch_us": 1, "atomic_in_turn": 3, "hopper_mma": 1.7, "partial_write": 1, "local": 2,
}  # fmt: skip


def show_errors(found, ratios):
    groups = {
        "the ladder's winners": lambda case: case.group == "ladder",
        "built-in, a random draw": lambda case: case.group == "built-in",
        "  with tensor cores": lambda case: case.group == "built-in" and uses_tensor_cores(case),
        "built-in, a second draw": lambda case: case.group == "unseen",
        "examples": lambda case: case.group == "example",
        "probes": lambda case: case.group == "probe",
        "yours": lambda case: case.group == "yours",
    }
    for name, belongs in groups.items():
        members = np.array(list(map(belongs, found)))
        kernels = {case.kernel for case in found if belongs(case)}
        if not kernels:
            continue
        median, most, worst = np.quantile(abs(ratios[members] - 1), [0.5, BAND, 1])
        print(
            f"{name:26} {members.sum():3} times of {len(kernels):2} kernels: median error {median:.1%}, "
            f"four of five within {most:.0%}, worst {worst:.0%}"
        )


def uses_tensor_cores(case):
    return "matrix_instructions" in totals(case.counts)


def show_speedups(found, ratios):
    rungs = {
        (case.record.workload, case.variant.name): (case.variant.parent, ratio)
        for case, ratio in zip(found, ratios, strict=True)
        if case.group == "ladder"
    }
    errors = {
        f"{layer} {name}": rungs[layer, parent][1] / ratio - 1
        for (layer, name), (parent, ratio) in rungs.items()
        if (layer, parent) in rungs
    }
    worst = max(errors, key=lambda name: abs(errors[name]))
    close = sum(abs(error) <= CLOSE for error in errors.values())
    print(f"Rung speedups within {CLOSE:.0%}: {close} of {len(errors)}; worst {worst} {errors[worst]:+.0%}")


def show_counters():
    freshness, errors = Freshness(), defaultdict(dict)
    for record in filter(freshness.is_fresh, Store(RECORDED).read(["counters"])):
        counted = totals(count(render(freshness.variant_of(record), record.problem, record.config)))
        for name, measured in record.details.items():
            if measured:
                ratio = counted[name.removesuffix("_as_compiled")] / measured
                errors[name][f"{record.workload} {record.variant}"] = ratio - 1
    for name, each in errors.items():
        worst, close = max(each, key=lambda rung: abs(each[rung])), sum(abs(e) <= 0.05 for e in each.values())
        print(f"{name} within 5% of ncu's: {close} of {len(each)}; worst {worst} {each[worst]:+.1%}")


def write(found, card, times, ratios):
    lines = [
        "# Written by benchmarks/prediction.py. model.py shows what each constant weighs.",
        f"error_factor = {error_factor(ratios)}\n\n[constants]",
        *(f"{name} = {value:g}" for name, value in times.fit().items()),
    ]
    cards.FILE.write_text("\n".join(lines) + "\n")
    records = []
    for case in (case for case in found if case.group == "ladder"):
        prediction = predict(case.source, replace(card, constants=times.fit(without=case.kernel)))
        kernel = case.variant, case.record.config, case.record.problem
        record = Predicted(*kernel, card, prediction, Verdict(Status.OK)).as_record()
        kept = {key: record.details[key] for key in ("time_us", "limit", "advice", "counts")}
        key = case.record.binary_hash
        records.append(replace(record, details=kept | {"left_out": True}, binary_hash=key))
    write_records(FOLDER / "h200-predictions.jsonl.gz", records)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, action="append", default=[])
    parser.add_argument("--write", action="store_true")
    options, card = parser.parse_args(), replace(find_card(FITTED, recorded("ceilings")), constants=GUESSES)
    found = sorted(cases(options.results), key=lambda case: case.group in UNFITTED)
    timed = [Timed(case.kernel, case.counts, case.record.time_us) for case in found]
    fitted = sum(case.group not in UNFITTED for case in found)
    times = Times(card, timed[:fitted])
    ratios = np.append(times.left_out(), Times(card, timed[fitted:]).ratios(times.fit()))
    show_errors(found, ratios)
    show_speedups(found, ratios)
    show_counters()
    if options.write:
        write(found, card, times, ratios)


if __name__ == "__main__":
    main()
