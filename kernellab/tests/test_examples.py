"""Everything in examples/ runs."""

import runpy
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import kernellab

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {
    "attention": "S=70,D=8,B=2",
    "histogram": "N=20001",
    "reduction": "N=9003",
    "softmax": "N=300,B=5",
    "stencil": "H=19,W=133",
    "transpose": "M=70,N=35",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_no_example_is_left_out():
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {*SMALL, "layernorm", "vector_add", "triton_rows"}


@pytest.mark.parametrize("name", SMALL)
def test_every_kernel_of_an_example_is_right(name):
    result = kernellab.sweep(f"{EXAMPLES / name}.py:{SMALL[name]}", trials=1)
    files = [*EXAMPLES.glob(f"{name}.cu"), *EXAMPLES.glob(f"{name}/*.cu")]
    assert dict(zip(result.trials["variant"], result.trials["status"], strict=True)) == {
        f.stem: "ok" for f in files
    }


def test_vector_addition_is_tuned_in_one_call():
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(EXAMPLES / "vector_add.py", run_name="__main__")
    assert not ending.value.code


def test_layer_norm_is_tuned_and_exported_in_under_25_lines(folder):
    runpy.run_path(str(script := EXAMPLES / "layernorm.py"), run_name="__main__")
    assert "rsqrtf" in (folder / "layernorm_tuned.cu").read_text()
    assert len(script.read_text().splitlines()) < 25


def test_the_starter_notebook_runs_and_finds_its_race(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parent))
    notebook = nbformat.read(shutil.copy(EXAMPLES / "starter.ipynb", folder), 4)
    NotebookClient(notebook, extra_arguments=["--HistoryManager.enabled=False"]).execute()
    first, faulty, mended = (c.outputs[-1].data for c in notebook.cells if c.source.startswith("%%kernellab"))
    assert "<table" in first["text/html"]
    assert "race" in faulty["text/plain"].lower()
    assert "thread_per_row" in mended["text/html"] and "wrong" not in mended["text/plain"]
    assert "__syncthreads" in (folder / "lengths_tuned.cu").read_text()


def test_a_result_with_times_shows_a_table_and_a_plot():
    shown = kernellab.bench("alexnet.fc7", batch=1, device="emulator")._repr_html_()
    assert "<td>streaming</td>" in shown
    assert "data:image/png;base64,iVBOR" in shown
