"""Classes as learning systems export them: every student has a row, and sees only their own files."""

import csv
import zipfile
from dataclasses import replace
from io import BytesIO

import pytest

import kernellab
from experiments.course import exports
from experiments.course.grading import Grade
from experiments.course.submissions import find_submissions, read_submission
from reports.grades import write_grades
from variants import UserError, find_operation

CODE = "// GPUInterface::conv_forward_gpu\n"


def zipped(files):
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def texts_by_student(export, tmp_path):
    """The code of each submission, with its includes written in."""
    found = {}
    for number, student in enumerate(exports.find_students(export, tmp_path / "out")):
        student.copy_to(root := (tmp_path / f"copy{number}").resolve())
        files = [read_submission(path, root, True, find_operation("conv")) for path in find_submissions(root)]
        found[student.name] = {file.name: "\n".join(n.text for n in file.lines({})) for file in files}
    return found


WORK = zipped({"m2\\new-forward.cu": CODE, "__MACOSX/m2/._new-forward.cu": "", "../../escape.cu": CODE})
LAYOUTS = {
    "canvas": (
        {"li_1_10_new-forward-1.cu": CODE, "li_1_11_a.h": "", "li_2_12_m2.zip": WORK,
         "wu_LATE_3_13_r.pdf": ""},
        {"li_1_10_new-forward-1.cu": ["li_1_10_new-forward-1.cu"],
         "li_2_12_m2.zip": ["li_2_12_m2.zip/m2/new-forward.cu"], "wu_LATE_3_13_r.pdf": []},
    ),
    "gradescope": (
        {"e/submission_1/a.cu": CODE, "e/submission_2/r.pdf": "", "e/submission_metadata.yml": ""},
        {"e/submission_1": ["e/submission_1/a.cu"], "e/submission_2": []},
    ),
    "a common prefix": (
        {"lab_3_ada.cu": CODE, "lab_3_bob.cu": "", "lab_3_cy.zip": zipped({"r.pdf": ""})},
        {"lab_3_ada.cu": ["lab_3_ada.cu"], "lab_3_bob.cu": [], "lab_3_cy.zip": []},
    ),
    "only a hidden file": (
        {"e/submission_1/a.cu": CODE, "e/submission_2/.gitignore": ""},
        {"e/submission_1": ["e/submission_1/a.cu"], "e/submission_2": []},
    ),
    "moodle": (
        {"Zoë Ng_7_assignsubmission_file_/m.ZIP": WORK,
         "Al Bo_8_assignsubmission_file_/m.zip": b"PK damaged"},
        {"Al Bo_8_assignsubmission_file_": [],
         "Zoë Ng_7_assignsubmission_file_": ["Zoë Ng_7_assignsubmission_file_/m.ZIP/m2/new-forward.cu"]},
    ),
    "wrapped": (
        {"fall/ann/a.cu": CODE, "fall/bo/src/b.cu": CODE, "fall/cy/r.pdf": ""},
        {"fall/ann": ["fall/ann/a.cu"], "fall/bo": ["fall/bo/src/b.cu"], "fall/cy": []},
    ),
    "one student": ({"ann/src/a.cu": CODE, "ann/include/a.h": ""}, {"ann": ["ann/src/a.cu"]}),
    "loose": (
        {"ann.cu": CODE, "bo.pdf": "", "given.h": "", "roster.csv": ""}, {"ann.cu": ["ann.cu"], "bo.pdf": []}
    ),
}  # fmt: skip


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_student_is_found(layout, as_zip, tmp_path):
    files, expected = LAYOUTS[layout]
    laid_out(
        tmp_path, {"class.zip": zipped(files)} if as_zip else {f"class/{n}": c for n, c in files.items()}
    )
    found = texts_by_student(tmp_path / ("class.zip" if as_zip else "class"), tmp_path)
    assert {student: list(texts) for student, texts in found.items()} == expected
    assert not list(tmp_path.parent.rglob("escape.cu"))


@pytest.mark.parametrize(
    ("included", "is_found"),
    [("tile.h", True), ("../include/tile.h", True), ("..\\Include\\Tile.H", True),
     ("../../bo/secret.h", False), ("secret.h", False), ("link.h", False)],
)  # fmt: skip
def test_a_student_includes_their_own_files_only(included, is_found, tmp_path):
    files = {
        "ann/src/a.cu": f'{CODE}#include "{included}"',
        "ann/include/tile.h": "OWN",
        "bo/secret.h": "OTHER",
    }
    folder = laid_out(tmp_path / "class", files)
    (folder / "ann" / "src" / "link.h").symlink_to(folder / "bo" / "secret.h")
    text = texts_by_student(folder, tmp_path)["ann"]["ann/src/a.cu"]
    assert ("OWN" in text, "OTHER" in text) == (is_found, False)


def test_canvas_names_are_undone_for_includes(tmp_path):
    code = f'{CODE}#include "tile.h"\n#include "bo_2_3_tile.h"'
    files = {"al_1_1_a.cu": code, "al_1_2_tile-2.h": "OWN", "bo_2_3_tile.h": "OTHER"}
    text = texts_by_student(laid_out(tmp_path / "class", files), tmp_path)["al_1_1_a.cu"]["al_1_1_a.cu"]
    assert "OWN" in text and "OTHER" not in text


def test_an_archive_may_unpack_only_so_much(tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "MOST_BYTES", 2**20)
    inner = zipped({f"{number}.h": " " * 2**19 for number in range(3)})
    (student,) = exports.find_students(
        laid_out(tmp_path / "class", {"a_1_m.zip": zipped({"b.zip": inner})}), tmp_path
    )
    with pytest.raises(UserError, match="more than 1 MiB"):
        student.copy_to(tmp_path / "copy")


def test_a_second_run_keeps_edits_and_drops_who_has_left(tmp_path):
    ann, bo, cy, di = (Grade(f"{name}/a.cu", "conv1", 3, "ok") for name in ("ann", "bo", "cy", "di"))
    for path in write_grades(tmp_path, [ann, bo, cy, di], "emulator").files[:4]:
        path.write_text(f"{path.read_text()}My remark")
    write_grades(tmp_path, [ann, replace(bo, status="wrong")], "emulator")
    files = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("[ag]*.*")}
    assert {name: "My remark" in text for name, text in files.items()} == {
        "grades.csv": False, "edited/grades.csv": True, "feedback/ann/a.cu.md": True,
        "feedback/bo/a.cu.md": False, "edited/feedback/bo/a.cu.md": True, "edited/feedback/cy/a.cu.md": True,
    }  # fmt: skip
    assert [row["status"] for row in csv.DictReader(files["grades.csv"].splitlines())] == ["ok", "wrong"]


def test_a_fault_of_the_machine_is_an_error_and_no_grade(tmp_path, monkeypatch):
    def broken(*_):
        raise UserError("nvcc could not do its work")

    monkeypatch.setattr("tuner.Judge.compile", broken)
    folder = laid_out(tmp_path / "class", {"ann/a.cu": CODE, "bo/r.pdf": ""})
    with pytest.raises(UserError, match=r"No submission could be judged.*nvcc"):
        kernellab.grade(folder, "conv1", device="emulator", out=tmp_path / "out", unconfined=True)
    assert not (tmp_path / "out" / "grades.csv").exists()
