"""A user's script, written against version 0.1. It runs in a folder that has mine.cu and results/."""

from experiments import bench, find_problem, tune
from tuner import Judge, Plan, Status, Store, check_variants
from variants import Problem, built_in_variants, load_variant, render

problem = Problem.parse("conv:C=2,H=9,W=9,M=4,K=3", 1, "fp32")
mine = load_variant("mine.cu")
source = render(mine, problem)
print(problem.shape["K"], problem.tensors["y"].shape, problem.precision.c_type, source.launches[0].args)
print(built_in_variants("conv")[0].name, find_problem("conv1", 100, "fp64").flops)

with Judge("emulator") as judge:
    print(judge.check(source).status is Status.OK)
    findings = check_variants(judge, problem, [load_variant("naive", "conv")])
    print(next(iter(findings)).verdict.status)
    row = tune(judge, Store("results"), problem, [mine], Plan(trials=2)).standings.row("mine")
    print(len(row.trials), max(trial.created for trial in row.trials)[:19])
    print(bench(judge, Store("results"), find_problem("conv1")).standings.winner.record.variant)
