"""Scores `emulate` on sections 0, 2 and 3 of NVIDIA's cuda-samples, version 13.0.

python benchmarks/cuda_samples.py CHECKOUT [NAME ...] [--seconds 600]
"""

import argparse
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tuner.programs import LeftOut, build_program, run_program
from variants import UserError
from variants.cards import HOPPER

PASSED, OUT_OF_SCOPE, NO_SELF_CHECK = "passed", "out of scope", "no self-check"
NEEDS = {  # what a build would not show
    "matrixMulDynlinkJIT": "the driver API",
    r"simpleMPI|\w+IPC\w*|EGLStream\w+": "several processes",
    r"\w+P2P": "two devices",
}
UNCHECKED = r"clock|simple(Attributes|CooperativeGroups|Printf)|binaryPartitionCG|\w+TensorCoreGemm"
# The samples' own options, where the default is a long timing run.
OPTIONS = {
    "matrixMul": "-wA=96 -hA=64 -wB=64 -hB=96",
    "globalToShmemAsyncCopy": "-wA=64 -hA=64 -wB=64 -hB=64",
    "eigenvalues": "-iters-timing=1",
    "radixSortThrust": "-iterations=1",
    "reduction": "-n=262144",
    "reductionMultiBlockCG": "-n=262144",
}
# It repeats its work 100 times, with no option to do less. It is edited, and counted apart.
ONE_REPEAT = {"scan": ("main.cpp", "iCycles = 100", "iCycles = 1")}
# These exit with 0 whatever they find.
MUST_PRINT = {"fp16ScalarProduct": "PASSED", "radixSortThrust": "Test passed", "reduction": "Test passed"}


def score(sample: Path, common: Path, seconds: int) -> tuple[str, str]:
    """The result, and its cause."""
    for names, need in NEEDS.items():
        if re.fullmatch(names, sample.name):
            return OUT_OF_SCOPE, need
    if re.fullmatch(UNCHECKED, sample.name):
        return NO_SELF_CHECK, ""
    listed = re.search(r"add_executable\(\S+([^)]*)\)", (sample / "CMakeLists.txt").read_text())[1].split()
    with tempfile.TemporaryDirectory() as folder:
        if edit := ONE_REPEAT.get(sample.name):
            sample = shutil.copytree(sample, Path(folder, sample.name))
            (file := sample / edit[0]).write_text(file.read_text().replace(*edit[1:]))
        includes = [common, sample, *sample.glob("inc")]
        try:
            program = build_program([sample / name for name in listed], includes, HOPPER, Path(folder))
        except LeftOut as refusal:
            return OUT_OF_SCOPE, str(refusal)
        except UserError as error:
            return "does not build", str(error)
        for data in sample.glob("data"):
            shutil.copytree(data, Path(folder, "data"))
        outcome = run_program(
            program,
            OPTIONS.get(sample.name, "").split(),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
        )
    if outcome.own_status == -signal.SIGKILL:
        return "too slow", f"over {seconds} s"
    # simpleAssert passes if its kernel's assert fails.
    if outcome.faults and not (sample.name == "simpleAssert" and "ssert" in outcome.faults[0].message):
        return "fault reported", str(outcome.faults[0])
    if outcome.own_status or MUST_PRINT.get(sample.name, "") not in outcome.output:
        return "fails its check", outcome.output[-300:]
    return "passed with one repeat" if edit else PASSED, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=int, default=600, help="processor time allowed for one run")
    given = parser.parse_args()
    results = defaultdict(list)
    for sample in sorted(path.parent for path in given.checkout.glob("Samples/[023]_*/*/CMakeLists.txt")):
        if sample.name in given.names or not given.names:
            began = time.monotonic()
            result, cause = score(sample, given.checkout / "Common", given.seconds)
            print(f"{sample.name} ({time.monotonic() - began:.0f} s): {result}. {cause}", flush=True)
            results[result].append(sample.name)
    for result, names in results.items():
        print(f"\n{result} ({len(names)}): {', '.join(names)}")
    in_scope = sum(len(results[result]) for result in results.keys() - {OUT_OF_SCOPE, NO_SELF_CHECK})
    print(f"\n{len(results[PASSED])} of the {in_scope} self-checking programs in scope pass unchanged.")


if __name__ == "__main__":
    main()
