"""The measurements that ship, and what `sweep` and `bench` make of them without a GPU."""

import pytest

from experiments import bench, find_problem, tune
from experiments.models import latest_models
from experiments.recorded import recorded
from experiments.stages import profiles
from tuner import Plan, Store
from tuner.results.freshness import Freshness
from tuner.search import open_storage
from variants import UserError, load_variant

CONV1 = find_problem("conv1")


def test_no_recorded_final_is_stale():
    freshness, finals = Freshness(), [record for record in recorded() if record.kind == "final"]
    assert finals
    assert {(r.workload, r.batch, r.variant) for r in finals if not freshness.is_fresh(r)} == set()


def test_no_recorded_model_is_stale():
    models = latest_models(recorded("model"))
    assert all(model.kernels for model in models)
    assert [(m.workload, m.precision, m.batch) for m in models if not Freshness().is_fresh(m)] == []


def test_no_recorded_stage_of_a_network_is_stale():
    found = list(profiles(recorded("stage"), Freshness()))
    assert len(found) == 5
    assert [(p.workload, p.batch, stage.name) for p in found for stage in p.stages if stage.stale] == []


def test_recorded_search_follows_its_seed_and_stores_no_time(emulator, tmp_path):
    def tried(seed):
        plan = Plan(trials=5, seed=seed, sampler="random")
        result = tune(emulator, Store(tmp_path), CONV1, [load_variant("coarsened")], plan)
        assert result.is_recorded
        return {trial.config for trial in result.standings.row("coarsened").trials}

    first = tried(1)
    assert len(first) == 5
    assert first == tried(1) != tried(2)
    assert {(r.gpu, r.status, r.time_us) for r in Store(tmp_path).read()} == {("emulator", "ok", None)}


def test_recorded_times_never_enter_the_study_of_a_real_card(emulator, tmp_path):
    journal = str(tmp_path / "study.log")
    tune(emulator, Store(tmp_path), CONV1, [load_variant("naive")], Plan(trials=1, storage=journal))
    (study,) = open_storage(journal).backend.get_all_studies()
    assert "recorded on NVIDIA" in study.study_name


def test_bench_invents_no_time(emulator, tmp_path):
    assert bench(emulator, Store(tmp_path), CONV1).standings.winner.record in recorded()
    with pytest.raises(UserError, match="no recording"):
        bench(emulator, Store(tmp_path), CONV1.at_batch(7))
