"""Holds predictions to recorded times and counters, with each kernel left out of its own fit. Needs no GPU.

python benchmarks/prediction.py [--write]

--write replaces the model's constants, and the predictions that the shipped report shows.
"""

import json
import sys
from dataclasses import replace

import numpy as np
from prediction_cases import cases
from prediction_fit import Times

from experiments.predicting import Predicted
from experiments.recorded import FOLDER, recorded
from tuner import Status, Verdict
from tuner.predict import model, predict
from tuner.predict.cards import FITTED, find_card
from tuner.predict.counts import totals

CLOSE, BAND = 0.25, 0.8


def show_errors(found, ratios):
    groups = {
        "the ladder's winners": lambda case: case.group == "ladder",
        "built-in, a random draw": lambda case: case.group == "built-in",
        "  with tensor cores": lambda case: case.group == "built-in" and uses_tensor_cores(case),
        "built-in, a second draw": lambda case: case.group == "unseen",
        "examples": lambda case: case.group == "example",
    }
    for name, belongs in groups.items():
        members = np.array(list(map(belongs, found)))
        kernels = {case.kernel for case in found if belongs(case)}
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


def show_wavefronts(found):
    counters = {(r.layer, r.batch, r.variant, r.config): r.details for r in recorded("counters")}
    errors = {}
    for case in found:
        record, counted = case.record, totals(case.counts)["shared_wavefronts"]
        if counted and (read := counters.get((record.layer, record.batch, record.variant, record.config))):
            errors[f"{record.workload} {record.variant}"] = counted / read["shared_wavefronts"] - 1
    sizes = abs(np.array(list(errors.values())))
    print(
        f"Wavefronts within 5% of ncu's: {sum(sizes <= 0.05)} of {len(sizes)}, median {np.median(sizes):.1%}"
    )
    print(", ".join(f"{name} {error:+.0%}" for name, error in errors.items()))


def write(found, card, times, ratios):
    factor = np.exp(np.quantile(abs(np.log(ratios)), BAND))
    lines = [
        "# Written by benchmarks/prediction.py. model.py shows what each constant weighs.",
        f"error_factor = {factor:.2f}\n\n[constants]",
        *(f"{name} = {value:.4g}" for name, value in times.fit().items()),
    ]
    model.FILE.write_text("\n".join(lines) + "\n")
    with (FOLDER / "h200-predictions.jsonl").open("w") as file:
        for case in (case for case in found if case.group == "ladder"):
            prediction = predict(case.source, card, times.fit(without=case.kernel))
            kernel = case.variant, case.record.config, case.record.problem
            record = Predicted(*kernel, card, prediction, Verdict(Status.OK)).as_record()
            kept = {key: record.details[key] for key in ("time_us", "limit", "advice")}
            record = replace(record, details=kept | {"left_out": True})
            print(json.dumps(record.to_json(), separators=(",", ":")), file=file)


def main():
    card, found = find_card(FITTED, recorded("ceilings")), list(cases())
    facts = [[model.facts_of(counts, card, case.counts) for counts in case.counts] for case in found]
    is_fitted = [case.group != "unseen" for case in found]
    times = Times(
        card, facts, [case.record.time_us for case in found], [case.kernel for case in found], is_fitted
    )
    ratios = times.left_out() / times.measured
    show_errors(found, ratios)
    show_speedups(found, ratios)
    show_wavefronts(found)
    if "--write" in sys.argv:
        write(found, card, times, ratios)


if __name__ == "__main__":
    main()
