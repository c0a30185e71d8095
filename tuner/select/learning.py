"""From the records of sweeps to a prior."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd

from tuner.results.freshness import Freshness
from tuner.results.records import Record
from tuner.select import features, trees
from tuner.select.prior import Prior, matrix
from tuner.timing.ceilings import Ceilings

SWEEP = ["layer", "batch", "precision", "gpu"]
MODELS = 5
OF_ALL = trees.Settings(trees=300, depth=6, row_share=0.3, feature_share=0.25, shrinkage=1, forgiven=0.9)
OF_ONE_VARIANT = trees.Settings(trees=80, depth=4, row_share=0.5, feature_share=0.4, shrinkage=3)
GOOD, MOST_GOOD = 1.15, 6  # within so many times a problem's winner, and so many of one variant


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
    kernels = examples["layer"].str.partition(":")[0] + "/" + examples["variant"]
    names = sorted({name for row in rows for name in row})
    x, y = matrix(rows, names), np.log(examples["time_us"].to_numpy() / list(map(features.bound_us, rows)))
    # A long search tells more than a short one, but not in proportion.
    weights = examples.groupby([*SWEEP, "variant"])["time_us"].transform("size").to_numpy() ** -0.5
    sweeps, layers = examples.groupby(SWEEP).ngroup().to_numpy(), pd.factorize(examples["layer"])[0]
    generator = np.random.default_rng(0)
    # Each model weighs the layers differently, so they disagree where a guess rests on few of them.
    emphases = generator.exponential(size=(MODELS, layers.max() + 1))[:, layers]
    models = [trees.fit(x, y, weights * each, sweeps, OF_ALL, generator) for each in emphases]
    errors = y - np.mean([model.predict(x) for model in models], axis=0)
    errors = trees.less_common_part(errors, weights, sweeps, OF_ALL.forgiven)
    corrections = {
        str(kernel): trees.fit(x[own], errors[own], weights[own], sweeps[own], OF_ONE_VARIANT, generator)
        for kernel, own in kernels.groupby(kernels).indices.items()
    }
    good = examples["config"][_is_good(examples)].groupby(kernels)
    return Prior(names, models, corrections, {str(name): list(dict.fromkeys(group)) for name, group in good})


def _is_good(examples: pd.DataFrame) -> "pd.Series[bool]":
    """Each variant's best on each problem, and those near it if the variant is near the winner."""
    times, winners = examples["time_us"], examples.groupby(SWEEP)["time_us"].transform("min")
    ranks = examples.groupby([*SWEEP, "variant"])["time_us"].rank(method="first")
    return (ranks == 1) | ((times <= GOOD * winners) & (ranks <= MOST_GOOD))
