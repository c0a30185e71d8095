"""The final: the best configurations timed again, side by side with the vendor's library."""

import secrets
from collections.abc import Mapping, Sequence

from tuner.compile import host
from tuner.results.records import Record
from tuner.sweep.recorder import Recorder
from tuner.timing.baseline import has_baseline, time_baseline
from tuner.timing.peer import Peer
from variants import Config, Problem, Variant, render

Finalists = Mapping[Variant, Sequence[Config]]
METERED = 3  # finalists whose energy is measured, at about half a second each


def run_final(
    recorder: Recorder,
    problem: Problem,
    finalists: Finalists,
    peers: Sequence[Peer],
    again: bool,
    baseline: bool = True,
    energy: bool = True,
) -> None:
    """Unless `again` is set, a final that has been run with the same candidates is not repeated."""
    judge = recorder.judge
    candidates = [(variant, config) for variant, configs in finalists.items() for config in configs]
    sources = [render(variant, problem, config, judge.arch) for variant, config in candidates]
    earlier = [r for r in recorder.store.read() if r.gpu == judge.name and r.is_about(problem)]
    wanted = {source.digest for source in sources} | {peer.name for peer in peers}
    if not sources or (not again and wanted <= _last_candidates(earlier)):
        return
    needs_baseline = (
        baseline and has_baseline(problem) and not any(record.kind == "baseline" for record in earlier)
    )
    c_loop = judge.submit(time_baseline, problem) if needs_baseline else None
    metered = len(sources) if judge.for_energy else METERED if energy else 0
    verdicts, run = judge.contest(sources, peers, metered), secrets.token_hex(4)
    for (variant, config), source, verdict in zip(candidates, sources, verdicts, strict=False):
        recorder.add_kernel("final", problem, variant, config, source.digest, verdict, run=run)
    for peer, verdict in zip(peers, verdicts[len(sources) :], strict=False):
        recorder.add("peer", problem, verdict, variant=peer.name, run=run)
    if c_loop:
        recorder.add("baseline", problem, c_loop.result(), variant="C loop", compiler=host.version())


def _last_candidates(records: Sequence[Record]) -> set[str]:
    last_run = next((record.run for record in reversed(records) if record.kind == "final"), None)
    return {record.source_hash or record.variant for record in records if record.run == last_run}
