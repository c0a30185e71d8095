"""How many small random edits to correct kernels `check` catches on the emulator.

python benchmarks/mutation.py [--mutants 400] [--seed 0] [--log mutation.jsonl]

A run that is stopped resumes from its log; delete the log to judge every mutant again.
A survivor counts as missed unless equivalent_mutants.toml says why it cannot change a result.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tuner import Judge, Status, check_variants
from tuner.validate.check import Finding
from tuner.verdict import Verdict
from variants import Problem, load_variant

ROOT = Path(__file__).parents[1]
EQUIVALENT = Path(__file__).with_name("equivalent_mutants.toml")

# Square, with one channel and whole tiles: the kind of layer that hides mistakes.
CONV, GEMM = Problem.parse("conv:C=1,H=22,W=22,M=4,K=7", 2), Problem.parse("gemm:K=64,N=64", 32)
KERNELS = {
    "tuner/tests/gallery/general.cu": CONV,
    "tuner/tests/gallery/tiled.cu": CONV,
    "tuner/tests/gallery/reduced.cu.j2": CONV,
    "variants/conv/shared.cu": CONV,
    "variants/conv/coarsened.cu": CONV,
    "variants/gemm/shared.cu": GEMM,
    "variants/gemm/registers.cu": GEMM,
}
EDITS = {  # patterns, and what may replace them
    "operator": {" [-*] ": [" + "], r" \+ ": [" - "], " / ": [" % "], " % ": [" / "], "&&": ["||"]},
    "bound": {" < ": [" <= ", " + 1 < "], " >= ": [" > "], r"(?<= )0\b(?!\.)": ["1"], r" [-+] 1\b": [""]},
    "guard": {r"[\w +]+ < \w+ &&": [""], r" && [\w +]+ < \w+": [""], r"if \(.*\) return;": [""]},
    "barrier": {r"__syncthreads\(\);": ["", "__syncwarp();", "if (threadIdx.x < 8) __syncthreads();"]},
    "index": {r"(?<=Idx)\.x": [".y"], r"(?<=Idx)\.[yz]": [".x"], r"(?<=\w)\]": [" + 1]"]},
}  # fmt: skip
OPERAND = re.compile(r"(?<=[-+*/%<] )[A-Za-z_]\w*\b(?![(.\[])")


@dataclass(frozen=True)
class Mutant:
    kernel: str
    number: int  # of the line
    line: str

    def __str__(self) -> str:
        place = "/".join(Path(self.kernel).parts[-2:])
        return f"{place}:{self.number}: {self.line.strip() or 'deleted'}"


def mutants_by_kind(kernel: str) -> dict[str, list[Mutant]]:
    text = (ROOT / kernel).read_text()
    start = text.count("\n", 0, text.index("__global__")) + 1
    lines = {n: line.split("//")[0].rstrip() for n, line in enumerate(text.splitlines(), 1) if n > start}
    names = sorted({name for line in lines.values() for name in OPERAND.findall(line)})
    edits = EDITS | {"name": {OPERAND.pattern: names}}
    return {
        kind: [
            Mutant(kernel, number, line[: found.start()] + new + line[found.end() :])
            for number, line in lines.items()
            if not re.match(r"#|__global__", line)
            for pattern, replacements in patterns.items()
            for found in re.finditer(pattern, line)
            for new in replacements
            if new != found[0]
        ]
        for kind, patterns in edits.items()
    }


def drawn_mutants(generator: random.Random) -> Iterator[Mutant]:
    """Each kernel and kind of edit takes its turn."""
    groups = [group for kernel in KERNELS for group in mutants_by_kind(kernel).values()]
    shuffled = [generator.sample(group, len(group)) for group in groups]
    return iter(dict.fromkeys(mutant for turn in zip_longest(*shuffled) for mutant in turn if mutant))


def first_failure(judge: Judge, mutant: Mutant) -> Finding | None:
    original = ROOT / mutant.kernel
    lines = original.read_text().splitlines()
    lines[mutant.number - 1] = mutant.line
    with tempfile.TemporaryDirectory() as folder:
        for include in original.parent.glob("*.cuh"):
            shutil.copy(include, folder)
        (path := Path(folder, original.name)).write_text("\n".join(lines))
        findings = check_variants(judge, KERNELS[mutant.kernel], [load_variant(path)])
        return next((finding for finding in findings if finding.verdict.status is not Status.OK), None)


def judged(judge: Judge, mutant: Mutant) -> dict[str, str]:
    """A line of the log."""
    failure = first_failure(judge, mutant)
    verdict = failure.verdict if failure else Verdict(Status.OK)
    place = "the layer" if failure and failure.problem == KERNELS[mutant.kernel] else "a drawn shape"
    return {"mutant": str(mutant), "status": verdict.status.value, "place": place, "message": verdict.message}


def outcome(entry: dict[str, str], equivalent: set[str]) -> str:
    status, is_equivalent = Status(entry["status"]), entry["mutant"] in equivalent
    if status in (Status.COMPILE_ERROR, Status.INVALID):
        return "does not build"
    if status not in (Status.WRONG, Status.CRASH, Status.TIMEOUT):
        return "equivalent" if is_equivalent else "missed"
    return "false alarm" if is_equivalent else f"caught on {entry['place']} ({status})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutants", type=int, default=400, help="how many that build")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", type=Path, default=Path("mutation.jsonl"))
    arguments = parser.parse_args()
    equivalent = {mutant for group in tomllib.loads(EQUIVALENT.read_text()).values() for mutant in group}
    counts = Counter[str]()
    with Judge("emulator") as judge, arguments.log.open("a+", buffering=1) as log:
        log.seek(0)
        entries = {entry["mutant"]: entry for entry in map(json.loads, log)}
        for kernel in KERNELS if not entries else ():
            unedited = Mutant(kernel, 1, "/* kernellab")
            assert not first_failure(judge, unedited), f"{kernel} fails before it is edited"
        for mutant in drawn_mutants(random.Random(arguments.seed)):
            if not (entry := entries.get(str(mutant))):
                print(json.dumps(entry := judged(judge, mutant)), file=log)
            counts[result := outcome(entry, equivalent)] += 1
            print(f"{result:36} {mutant}", flush=True)
            if counts.total() - counts["does not build"] == arguments.mutants:
                break
    print(*(f"{count:4} {result}" for result, count in sorted(counts.items())), sep="\n")
    caught = sum(count for result, count in counts.items() if result.startswith("caught"))
    print(f"Caught {caught} of the {caught + counts['missed']} mutants that change behaviour.")


if __name__ == "__main__":
    main()
