"""Gradescope's results.json, and the zip of an autograder that writes one."""

import io
import json
import shlex
import zipfile
from collections.abc import Sequence
from importlib.metadata import requires, version
from pathlib import Path

from experiments.course.grading import Grade
from experiments.programs.assignment import read_assignment
from variants import UserError

PACKAGES = ("kernellab", "reports", "experiments", "tuner", "variants")
SETUP = """\
#!/usr/bin/env bash
set -euo pipefail
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq g++ make cmake libseccomp2 python3-pip
python3 -m pip install --target /opt/uv uv
/opt/uv/bin/uv venv --python 3.12 /autograder/python
/opt/uv/bin/uv pip install --python /autograder/python -r /autograder/source/requirements.txt
# Builds the emulator now, and not within each student's time.
cd /autograder/source
echo 'int main() {}' > /tmp/first.cu
KERNELLAB_CACHE=/autograder/cache /autograder/python/bin/python -m kernellab emulate /tmp/first.cu
"""
RUN = """\
#!/usr/bin/env bash
base=${{AUTOGRADER:-/autograder}}
class=$(mktemp -d)
cp -r "$base/submission" "$class/submission_1"
cd "$base/source"
export KERNELLAB_CACHE=${{KERNELLAB_CACHE:-$base/cache}}
"${{PYTHON:-$base/python/bin/python}}" -m kernellab grade "$class" --assignment {assignment} \\
  --out "$class.grades" --gradescope {options}
cp "$class.grades/gradescope/submission_1/results.json" "$base/results/results.json"
"""


def results(grades: Sequence[Grade]) -> str:
    """Returns one student's results.json."""
    tests = [
        {
            "name": grade.case or grade.layer,
            "score": float(grade.status == "ok") if grade.points is None else grade.points,
            "max_score": 1 if grade.most_points is None else grade.most_points,
            "status": "passed" if grade.status == "ok" else "failed",
            "output": "\n".join(filter(None, [grade.message, *grade.notes])),
        }
        for grade in grades
    ]
    return json.dumps({"output_format": "text", "test_output_format": "text", "tests": tests}, indent=1)


def autograder(path: Path, is_confined: bool) -> bytes:
    """Returns a zip with this copy of kernellab, the assignment and the files that it names."""
    assignment, folder, root = read_assignment(path), path.resolve().parent, Path(__file__).parents[1]
    named = [path.resolve(), *(Path(case.layer) for case in assignment.case if case.layer.endswith(".py"))]
    named += Path(assignment.provided).rglob("*") if assignment.provided else []
    if outside := [file for file in named if not file.resolve().is_relative_to(folder)]:
        raise UserError(f"An autograder holds only what lies below {folder}, and {outside[0]} does not.")
    needs = [line for line in requires("kernellab") or () if "extra ==" not in line]
    run = RUN.format(
        assignment=shlex.quote(f"assignment/{path.name}"), options="" if is_confined else "--unconfined"
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"setup.sh": SETUP, "run_autograder": run}.items():
            (script := zipfile.ZipInfo(name)).external_attr = 0o100755 << 16
            archive.writestr(script, text)
        archive.writestr("requirements.txt", "\n".join([f"# kernellab {version('kernellab')}", *needs, ""]))
        for file in dict.fromkeys(filter(Path.is_file, named)):
            archive.write(file, f"assignment/{file.relative_to(folder)}")
        for file in (file for package in PACKAGES for file in sorted((root / package).rglob("*"))):
            if file.is_file() and not {"tests", "__pycache__"} & set(file.relative_to(root).parts):
                archive.write(file, str(file.relative_to(root)))
    return content.getvalue()
