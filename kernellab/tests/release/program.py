"""The example in docs/python.md of version 0.1, with a user's copy of a variant."""

from experiments import find_problem, tune
from tuner import Judge, Plan, Status, Store
from variants import load_variant, render

problem, mine = find_problem("conv:C=2,H=9,W=9,M=4,K=3"), load_variant("mine.cu.j2")
with Judge("emulator") as judge:
    assert judge.check(render(mine, problem)).status is Status.OK
    standings = tune(judge, Store("83d4307"), problem, [mine], Plan(trials=2)).standings
print(standings.gpu, standings.row("mine").record.status, standings.row("mine").stale)
