"""Whether `check` passes ordinary right kernels every time, on the emulator or on a card.

python benchmarks/false_alarms.py [--runs 5] [--device emulator] [NAME ...]
"""

import argparse
import tempfile
from pathlib import Path

from tuner import Judge, Status, check_variants
from tuner.tests.gallery.ordinary import ORDINARY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--device")
    parser.add_argument("names", nargs="*", default=list(ORDINARY))
    arguments, alarms = parser.parse_args(), 0
    with Judge(arguments.device) as judge, tempfile.TemporaryDirectory() as folder:
        for name in arguments.names:
            problem, variant = ORDINARY[name].load(name, Path(folder))
            findings = [
                each for _ in range(arguments.runs) for each in check_variants(judge, problem, [variant])
            ]
            failures = [each for each in findings if each.verdict.status is not Status.OK]
            alarms += len(failures)
            print(f"{name}: {len(findings) - len(failures)} of {len(findings)} cases are right", flush=True)
            for failure in failures:
                print(f"  {failure.problem}: {failure.verdict.message}")
    print(f"{alarms} false alarms in {arguments.runs} runs of {len(arguments.names)} kernels each.")


if __name__ == "__main__":
    main()
