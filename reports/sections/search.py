"""One layer's trials: the search's progress, a heat map and parameter importance."""

import math
from collections.abc import Iterator, Mapping, Sequence

from reports.document import Block, Code, Figure, Paragraph, missing
from reports.figures import search as figures
from reports.importance import LEAST_TRIALS, importances
from reports.tables import file_stem
from reports.wording import command_for, counted, naming, times
from tuner import Record, Standings
from variants import UserError, Variant

Trials = Mapping[str, Sequence[Record]]  # by variant, the fastest variant first

HEAT_MAP_OF = "coarsened"  # where it has been swept; otherwise the fastest variant that has a coarsening
NEAR_BEST = 1.05
MOST_PANELS = 3
IMPORTANCE = (
    " Importance comes from fitting log time as a sum of one effect for each parameter: it is how much "
    "worse the fit gets without that parameter. It leaves out interactions, and speaks only of the "
    "configurations that were tried."
)


def blocks(standings: Standings, explain: bool) -> Iterator[Block]:
    trials, stem, problem = _distinct_trials(standings), file_stem(standings), standings.problem
    if not trials:
        yield missing("There are no trials of the kernels as they are now.", command_for("sweep", problem))
        return
    fastest = next(iter(trials))
    # Only the first few get a colour, so the user's own come straight after the fastest.
    in_order = sorted(trials, key=lambda name: name != fastest and not trials[name][0].path)
    sequences = {name: [trial.time_us or math.inf for trial in trials[name]] for name in in_order}
    tried = f"The sweeps tried {counted(sum(map(len, trials.values())), 'configuration')}. "
    yield Paragraph(tried, *naming(_progress_of(fastest, sequences[fastest]), [fastest]))
    caption = f"The search's progress on {problem}. A marker shows where a variant's best was found."
    yield Figure(f"search-{stem}", caption, figures.progress(sequences))
    yield from _heat_map(standings, trials)
    yield from _importance(standings, trials, explain)


def _distinct_trials(standings: Standings) -> Trials:
    trials = {}
    for row in sorted((row for row in standings.rows if row.time_us), key=lambda row: row.time_us or 0):
        # Merged folders may hold a configuration several times.
        distinct = list({trial.config: trial for trial in row.trials}.values())
        if any(trial.time_us for trial in distinct):
            trials[row.record.variant] = distinct
    return trials


def _progress_of(name: str, sequence: Sequence[float]) -> str:
    best, worst = min(sequence), max(filter(math.isfinite, sequence))
    needed = next(count for count, time_us in enumerate(sequence, start=1) if time_us <= NEAR_BEST * best)
    return (
        f"The search for {name} came within {NEAR_BEST - 1:.0%} of its best at trial {needed} of "
        f"{len(sequence)}, and the slowest of those takes {times(worst / best)} as long as the fastest."
    )


def _heat_map(standings: Standings, trials: Trials) -> Iterator[Block]:
    for name in sorted(trials, key=lambda name: name != HEAT_MAP_OF):
        row = standings.row(name)
        points = _points(row.variant, standings, trials[name]) if row and row.variant else []
        if len({point[:2] for point in points}) > 1:
            caption = (
                f"Block size against coarsening for {name} on {standings.problem}. A cell holds the best "
                f"time among its trials, {len(points)} in all; lighter is faster, and the best is framed. "
                "Blank cells are illegal or untried."
            )
            yield Figure(f"heat-map-{file_stem(standings)}", caption, figures.heat_map(points))
            return
    command = command_for("sweep", standings.problem)
    yield missing("A heat map needs trials of a variant with a coarsening.", command)


def _points(
    variant: Variant, standings: Standings, trials: Sequence[Record]
) -> list[tuple[int, float, float]]:
    if not (coarsening := variant.coarsening):
        return []

    def outputs(trial: Record) -> float:
        return float(coarsening(variant.scope(standings.problem, trial.config, trial.architecture)))

    try:
        return [
            (trial.threads, outputs(trial), trial.time_us)
            for trial in trials
            if trial.threads and trial.time_us
        ]
    except (UserError, ValueError):  # no sweep evaluates a user's `coarsening`, so it may be wrong
        return []


def _importance(standings: Standings, trials: Trials, explain: bool) -> Iterator[Block]:
    found = [(name, shares) for name in trials if (shares := importances(trials[name]))][:MOST_PANELS]
    if not found:
        what = f"Parameter importance needs {LEAST_TRIALS} trials of a variant with two parameters or more."
        yield missing(what, command_for("sweep", standings.problem, f"--trials {2 * LEAST_TRIALS}"))
        return
    name, shares = found[0]
    most = next(iter(shares))
    yield Paragraph("For ", Code(name), ", ", Code(most), " matters most.", IMPORTANCE if explain else "")
    caption = f"Parameter importance for the fastest variants on {standings.problem}."
    yield Figure(f"importance-{file_stem(standings)}", caption, figures.importance(dict(found)))
