"""Optimized models in a report."""

from reports import write_report
from reports.tests import report_records as made_up
from reports.tests.test_report import rows_of
from tuner import Store

LAYER = {"name": "stem.0", "layer": "gemm:K=8,N=4", "batch": 2, "precision": "fp32", "seconds": 0}
CHOICE = {
    "kernel": "general",
    "variant": "general",
    "config": {"THREADS": 128},
    "before_us": 6,
    "after_us": 2,
}


def test_the_latest_run_of_a_model_is_shown_with_its_layers(tmp_path):
    details = {"dtype": "float32", "layout": "nchw", "eager_us": 50, "layers": [LAYER | CHOICE]}
    subject = {"workload": "mine", "batch": 2, "precision": "fp32", "variant": "optimize"}
    for time_us in (40, 20):
        Store(tmp_path / "results").append(
            made_up.record("model", time_us=time_us, details=details, **subject)
        )
    write_report(tmp_path / "out", tmp_path / "results")
    (headline,) = rows_of(tmp_path / "out/tables/headline.csv")
    assert [headline[key] for key in ("workload", "time_us", "peer_us")] == ["mine", "20", "50"]
    (layer,) = rows_of(next(tmp_path.glob("out/tables/model-mine-*.csv")))
    assert [layer[key] for key in ("name", "kernel", "speedup")] == ["stem.0", "general", "3"]
    assert "2.50× the speed of eager PyTorch" in (tmp_path / "out/report.md").read_text()
