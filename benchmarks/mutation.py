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
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from tuner import Judge, Status, Store, check_variants
from tuner.verdict import Verdict
from variants import Problem, load_variant

ROOT = Path(__file__).parents[1]
GALLERY = ROOT / "tuner" / "tests" / "gallery"
EQUIVALENT = Path(__file__).with_name("equivalent_mutants.toml")

# Square, with one channel and whole tiles: the kind of layer that hides mistakes.
CONV, GEMM = Problem.parse("conv:C=1,H=22,W=22,M=4,K=7", 2), Problem.parse("gemm:K=64,N=64", 32)
EXAMPLES = {
    "attention": ("attention.cu", "B=2,S=128,D=16"),
    "histogram": ("histogram.cu", "N=16384"),
    "layernorm": ("layernorm.cu", "B=4,N=256"),
    "reduction": ("reduction/shuffle.cu", "N=4096"),
    "softmax": ("softmax.cu", "B=4,N=256"),
    "stencil": ("stencil.cu", "H=128,W=128"),
    "transpose": ("transpose/tiled.cu", "M=128,N=128"),
}
KERNELS: dict[Path, Problem | None] = {
    **dict.fromkeys((GALLERY / name for name in ("general.cu", "tiled.cu", "reduced.cu.j2")), CONV),
    **dict.fromkeys((load_variant(name, "conv").path for name in ("shared", "coarsened")), CONV),
    **dict.fromkeys((load_variant(name, "gemm").path for name in ("shared", "registers")), GEMM),
    GALLERY / "wmma.cu": GEMM.in_form("fp16", None, None),
    GALLERY / "streamed.cu": GEMM,
    **{
        ROOT / "examples" / k: Problem.parse(f"{ROOT}/examples/{op}.py:{s}")
        for op, (k, s) in EXAMPLES.items()
    },
    ROOT / "examples" / "vector_add.py": None,  # a script, which calls `tune`
}
EDITS = {  # patterns, and what may replace them
    "operator": {" [-*] ": [" + "], r" \+ ": [" - "], " / ": [" % "], " % ": [" / "], "&&": ["||"]},
    "bound": {" < ": [" <= ", " + 1 < "], " >= ": [" > "], r"(?<= )0\b(?!\.)": ["1"], r" [-+] 1\b": [""]},
    "guard": {r"[\w +]+ < \w+ &&": [""], r" && [\w +]+ < \w+": [""], r"if \(.*\) return;": [""]},
    "barrier": {r"__syncthreads\(\);": ["", "__syncwarp();", "if (threadIdx.x < 8) __syncthreads();"]},
    "wait": {r"cuda(StreamWaitEvent|EventRecord)\(.*\);": [""], r"(?<=, )(fill|multiply|drain)\b": ["0"]},
    "value": {r"-INFINITY": ["0"], r" - (largest|mean)\b": [""], r"\bfmaxf\b": ["fminf"], r" \+= ": [" = "]},
    "index": {r"(?<=Idx)\.x": [".y"], r"(?<=Idx)\.[yz]": [".x"], r"(?<=\w)\]": [" + 1]"]},
}  # fmt: skip
OPERAND = re.compile(r"(?<=[-+*/%<] )[A-Za-z_]\w*\b(?![(.\[])")


@dataclass(frozen=True)
class Mutant:
    kernel: Path
    number: int  # of the line
    line: str

    def __str__(self) -> str:
        place = "/".join(self.kernel.parts[-2:])
        return f"{place}:{self.number}: {self.line.strip() or 'deleted'}"


def mutants_by_kind(kernel: Path) -> dict[str, list[Mutant]]:
    text = kernel.read_text()
    start = text.count("\n", 0, text.index("__global__")) + 1
    text = text.partition('"""\n\nn =')[0]  # a script's Python is left alone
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


def judged(judge: Judge, mutant: Mutant) -> dict[str, str]:
    """Returns a line of the log."""
    lines, layer = mutant.kernel.read_text().splitlines(), KERNELS[mutant.kernel]
    lines[mutant.number - 1] = mutant.line
    with tempfile.TemporaryDirectory() as folder:
        home = ROOT / "examples" if mutant.kernel.is_relative_to(ROOT / "examples") else mutant.kernel.parent
        shutil.copytree(home, folder, dirs_exist_ok=True)
        (path := folder / mutant.kernel.relative_to(home)).write_text("\n".join(lines))
        verdict, problem = first_failure(judge, path, layer) if layer else (script_verdict(path), None)
    place = "the layer" if problem == layer else "a drawn shape"
    return {"mutant": str(mutant), "status": verdict.status.value, "place": place, "message": verdict.message}


def first_failure(judge: Judge, path: Path, layer: Problem) -> tuple[Verdict, Problem]:
    findings = check_variants(judge, layer, [load_variant(path)])
    failures = ((each.verdict, each.problem) for each in findings if each.verdict.status is not Status.OK)
    return next(failures, (Verdict(Status.OK), layer))


def script_verdict(path: Path) -> Verdict:
    subprocess.run([sys.executable, path], cwd=path.parent, capture_output=True, check=False)
    failures = (record for record in Store(path.parent / "results").read() if record.status is not Status.OK)
    return next((Verdict(record.status, record.message) for record in failures), Verdict(Status.OK))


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
            unedited = Mutant(kernel, 1, kernel.read_text().partition("\n")[0])
            assert judged(judge, unedited)["status"] == Status.OK, f"{kernel} fails before it is edited"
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
