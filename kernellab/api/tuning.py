"""Commands that tune and time."""

from collections.abc import Sequence
from pathlib import Path

from kernellab.api import RESULTS, WATCHER, File, Layer, Params, Settings, Variants, command, programs
from kernellab.result import Result


@command
def sweep(
    layer: Layer = "", variant: Variants = (), *, net: str = "", batch: int | None = None,
    precision: str = "", dtype: str = "", layout: str = "", trials: int | None = None,
    seconds: float | None = None, seed: int = 0, sampler: str = "model", storage: str = "",
    cold: bool = False, device: str = "", gpus: str | Sequence[int] = "0", timeout: float | None = None,
    results: File = RESULTS, t4: File = "", only: bool = False, param: Params = (),
    program: File = "", build: str = "", run: str = "", expect: str = "", objective: str = "time",
) -> Result:  # fmt: skip
    """Tune a layer, a network's kernels or a program. Without a GPU, use recorded or predicted times."""
    from experiments import tuning
    from experiments.course.checking import by_class
    from experiments.winners import applicable_variants
    from kernellab.api import layer_data, network_options, options
    from reports.table import three_digits
    from tuner import Store
    from tuner.devices.cuda.card import obstacle
    from tuner.sweep.schedule import Progress
    from variants import Problem, Variant
    from variants.errors import option

    plan, store = options.plan(trials, seconds, seed, sampler, storage, cold), Store(results)
    options.refuse_beside("program", program, layer=layer, variant=variant, net=net, t4=t4, storage=storage)
    if program or build or run or expect:
        subject = programs.program_of(options.required(program, option("program")), build, run)
        with programs.profiler(results, device, timeout) as profiler:
            return programs.sweep(profiler, subject, param, expect, plan)
    options.refuse_beside("net", net, layer=layer, variant=variant, t4=t4, param=param)
    forms = batch, precision, dtype, layout
    if net:
        problems = [p for workload in network_options.workloads(net, *forms) for p in workload.problems()]
    else:
        problems = [options.problem(layer, *forms)]
    given = options.with_params(options.variants(variant, problems[0], store.folder), param)
    watcher = WATCHER.get()

    def advance(progress: Progress) -> None:
        best = f"trials, best {three_digits(progress.best_us)} µs" if progress.best_us else "trials"
        watcher.advance(progress.variant, progress.done, progress.budget, best)

    def wait() -> None:
        watcher.announce("Another process is running this sweep into the same folder. Waiting for it.")

    def tuned(problem: Problem, chosen: Sequence[Variant]) -> tuning.Result:
        means = f"on the {judge.name}" if judge.card else "by recorded times and the emulator"
        watcher.announce(f"Sweeping {problem} {means}.")
        result = tuning.tune(judge, store, problem, chosen, plan, advance, wait, only)
        if t4:
            tuning.write_trials(Path(t4).expanduser(), result)
        return result

    with options.judge(device, gpus, timeout=timeout, objective=objective) as judge:
        if not judge.card and not device and (reason := obstacle()):
            watcher.announce(reason)
        if net:  # a card may be too small for a step in one kernel
            problems = [problem for problem in problems if applicable_variants(problem, judge.arch)]
        sweeps = [tuned(*each) for problem in problems for each in by_class(judge, problem, given).items()]
        return layer_data.of_sweeps(sweeps, results)


@command
def bench(
    layer: Layer = "", variant: Variants = (), *, batch: int | None = None, precision: str = "",
    dtype: str = "", layout: str = "", device: str = "", gpus: str | Sequence[int] = "0",
    timeout: float | None = None, results: File = RESULTS, only: bool = False,
) -> Result:  # fmt: skip
    """Time the winners again, beside the vendor's library and the floor; by default, for all swept."""
    from experiments import tuning
    from experiments.course.checking import by_class
    from kernellab.api import layer_data, options
    from tuner import Store

    store, forms = Store(results), (batch, precision, dtype, layout)
    problems = [options.problem(layer, *forms)] if layer or variant or batch else tuning.swept_problems(store)
    with options.judge(device, gpus, timeout=timeout) as judge:
        classes = (by_class(judge, p, options.variants(variant, p, results)) for p in problems)
        sweeps = [tuning.bench(judge, store, *each, only) for found in classes for each in found.items()]
        return layer_data.of_sweeps(sweeps, results)


@command
def predict(
    layer: Layer = "", variant: Variants = (), *, config: Settings = "",
    batch: int | None = None, precision: str = "", dtype: str = "", layout: str = "", gpu: str = "",
    trials: int | None = None, param: Params = (), results: File = RESULTS,
) -> Result:  # fmt: skip
    """Count what a kernel executes, line by line, and predict its time. It needs no GPU."""
    from experiments import predicting
    from experiments.winners import required_variants
    from kernellab.api import layer_data, options
    from tuner import Store
    from variants import UserError

    problem, store = options.problem(layer, batch, precision, dtype, layout), Store(results)
    card, count = predicting.card_for(gpu, store), options.whole_number(trials, "trials") or 1
    given = options.with_params(options.variants(variant, problem, store.folder), param)
    chosen = given or required_variants(problem, card.arch)
    if functions := [each.name for each in chosen if not each.can_be_counted]:
        raise UserError(f"Give CUDA source: {functions[0]} is a Python function, which cannot be predicted.")
    wanted = options.config(config, chosen, problem, card.arch)
    firsts = [wanted] if wanted else predicting.best_known(chosen, problem, card, store)
    kernels = [
        (each, one)
        for each, first in zip(chosen, firsts, strict=True)
        for one in predicting.some_configs(each, problem, card, first, count)
    ]
    predicting.keep(store, predicted := predicting.predict_each(kernels, problem, card, store.read()))
    return layer_data.of_predictions(predicted)


@command
def calibrate(*, gpus: str | Sequence[int] = "0", results: File = RESULTS) -> Result:
    """Time some small kernels, and fit `predict` to this card."""
    from experiments import calibrating
    from kernellab.api import options
    from tuner import Store

    with options.judge("", gpus) as judge:
        record = calibrating.calibrate(judge, Store(results))
    return Result({"ok": True, "gpu": record.gpu, **record.details})


@command
def replay(
    space: File = "", *, trials: int = 100, seed: int = 0, sampler: str = "model", storage: str = "",
    t4: File = "",
) -> Result:  # fmt: skip
    """Run the search over a space that is already measured."""
    from kernellab.api import options
    from tuner import search

    plan = options.plan(trials, None, seed, sampler, storage)
    measured = search.read_space(Path(options.required(space, "--space FILE")).expanduser())
    tried = search.replay(measured, plan.trials or 0, plan.seed, plan.sampler, plan.storage)
    if t4:
        search.write_t4(
            Path(t4).expanduser(), [search.Outcome(config, measured.times_us[config]) for config in tried]
        )
    optimum_us = min(filter(None, measured.times_us.values()), default=None)
    timed = {config: time_us for config in tried if (time_us := measured.times_us[config])}
    best, best_us = min(timed, key=timed.__getitem__, default=None), min(timed.values(), default=None)
    score = optimum_us / best_us if optimum_us and best_us else 0.0
    found = {"best": best and dict(best), "best_us": best_us, "optimum_us": optimum_us, "score": score}
    rows = [{**config, "time_us": measured.times_us[config]} for config in tried]
    data = {"tried": list(map(dict, tried)), "gpu": measured.gpu, **found}
    return Result(data, rows, outcome=len(measured.times_us))


@command
def profile(
    layer: Layer = "", *, net: str = "", batch: int | None = None, precision: str = "", dtype: str = "",
    layout: str = "", memory: str = "", counters: bool = False, device: str = "", results: File = RESULTS,
    variant: Variants = (), program: File = "", build: str = "", run: str = "", args: str = "",
    source: programs.Files = (), include: programs.Files = (), sample: bool = False,
    timeout: float | None = None,
) -> Result:  # fmt: skip
    """Record where the time goes: in a program, a layer's trip from host to host, or a network's stages."""
    from experiments import transfers
    from experiments.counters import profile_counters
    from experiments.course.checking import in_own_class
    from experiments.networks.profile import measured_or_recorded_profiles
    from kernellab.api import layer_data, network_data, network_options, options
    from tuner import Store
    from variants.errors import option

    options.refuse_beside("program", program, layer=layer, variant=variant, net=net, counters=counters)
    if program or build or run or args or source or include or sample:
        path = options.required(program, option("program"))
        with programs.profiler(results, device, timeout, sample) as profiler:
            subject = programs.program_of(path, build, run, args, source, include)
            return programs.of_profile(profiler.profile(subject))
    options.refuse_beside("net", net, layer=layer, memory=memory, counters=counters)
    if net:
        workloads = network_options.workloads(net, batch, precision, dtype, layout)
        with network_options.backend(results, device, variant=variant) as backend:
            options.refuse_course_files(backend.variants, "profile --net")
            profiles = measured_or_recorded_profiles(backend, workloads)
            return network_data.of_profiles(profiles, not backend.card)
    problem, modes = options.problem(layer, batch, precision, dtype, layout), transfers.memory_modes(memory)
    chosen = options.one_variant(variant, problem, results) if variant else None
    with options.judge(device) as judge:
        problem = in_own_class(judge, problem, chosen) if chosen else problem
        trips = transfers.profile_transfers(judge, Store(results), problem, modes, variant=chosen)
        counted = profile_counters(judge, Store(results), problem, chosen) if counters else []
        return layer_data.of_profile(trips, counted, not judge.card)


@command
def reproduce(*, tune: bool = False, workload: str = "*", results: File = RESULTS) -> Result:
    """Measure every recorded layer and network again on this GPU, and print recorded beside new."""
    from experiments.reproduce import reproduce
    from kernellab.api import layer_data, network_options

    with network_options.backend(results, "") as backend:
        return layer_data.of_comparisons(reproduce(backend, tune, workload))
