"""From the records of sweeps to a prior."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd

from tuner.prior import features, trees
from tuner.prior.prior import Prior, matrix
from tuner.results.freshness import Freshness
from tuner.results.records import Record
from tuner.timing.ceilings import Ceilings

SWEEP = ["layer", "batch", "precision", "gpu"]
MODELS = 5
GOOD, MOST_GOOD = 1.15, 12  # within so many times a variant's best on one problem, and so many of those


def examples_of(records: Sequence[Record], ops: Collection[str]) -> pd.DataFrame:
    """A row for each configuration of a built-in variant that was timed on a problem, with its features."""
    ceilings, freshness = {r.gpu: Ceilings(**r.details) for r in records if r.kind == "ceilings"}, Freshness()
    timed = (
        r for r in records if r.kind in ("trial", "final") and r.time_us and r.layer.partition(":")[0] in ops
    )
    # A final comes after its trial, and is the better time.
    last = {(r.layer, r.batch, r.precision, r.gpu, r.variant, r.config): r for r in timed if not r.path}
    rows, of_problem = [], cache(features.of_problem)
    problems = {key[:3]: record for key, record in last.items()}
    problem_of = cache(lambda key: problems[key].problem)
    for key, record in last.items():
        variant, limits = freshness.variant_of(record), ceilings.get(record.gpu)
        if variant and limits and variant.offers(record.config):
            problem = problem_of(key[:3])
            known = features.of_kernel(variant, problem, record.config, record.architecture, limits)
            known |= of_problem(problem, limits) | ({"warm": 1} if record.details.get("warm") else {})
            rows.append(vars(record) | {"record": record, "features": known})
    return pd.DataFrame(rows, columns=[*SWEEP, "variant", "config", "time_us", "record", "features"])


def learn(examples: pd.DataFrame) -> Prior:
    rows = list(examples["features"])
    names = sorted({name for row in rows for name in row})
    times = examples.groupby([*SWEEP, "variant"])["time_us"]
    # A long search tells more than a short one, but not in proportion.
    weights = times.transform("size").to_numpy() ** -0.5
    ratios = examples["time_us"].to_numpy() / np.array([features.bound_us(row) for row in rows])
    good = examples[(examples["time_us"] <= GOOD * times.transform("min")) & (times.rank() <= MOST_GOOD)]
    kernels = good["layer"].str.partition(":")[0] + "/" + good["variant"]
    configs = {str(name): list(dict.fromkeys(group)) for name, group in good["config"].groupby(kernels)}
    x, generator, layers = matrix(rows, names), np.random.default_rng(0), pd.factorize(examples["layer"])[0]
    # Each model weighs the layers differently, so they disagree where a guess rests on few of them.
    emphases = generator.exponential(size=(MODELS, layers.max() + 1))[:, layers]
    sweeps = examples.groupby(SWEEP).ngroup().to_numpy()
    models = [trees.fit(x, np.log(ratios), weights * each, sweeps, generator) for each in emphases]
    return Prior(names, models, configs)
