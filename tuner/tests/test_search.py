import math
import pickle
import random

import optuna
import pytest

from tuner.search import SAMPLERS, MeasuredSpace, ModelSampler, Outcome, Search, read_space, replay
from variants.errors import UserError
from variants.space import Config, Rule, Space

SMALL = Space(
    {"A": [1, 2, 4, 8], "B": [0.5, 1.5, 3], "C": ["row", "column"]},
    [Rule(frozenset("AB"), lambda c: c["A"] * c["B"] <= 6)],
)
HUGE = Space(
    {name: list(range(1, 101)) for name in "ABCDEF"},
    [Rule(frozenset("AB"), lambda c: c["A"] <= c["B"])],
)


def bowl():
    """3,072 points around one optimum, with a rough surface and a corner that fails."""
    sizes = [1, 2, 4, 8, 16, 32, 64, 128]
    space = Space({"X": sizes, "Y": sizes, "Z": sizes, "MODE": ["a", "b", "c"], "FLAG": [0, 1]})
    roughness = random.Random(0)

    def time_us(c):
        distance = math.log2(c["X"] / 32) ** 2 + math.log2(c["Y"] / 4) ** 2 + math.log2(c["Z"] / 8) ** 2
        time = (4 + distance) * {"a": 1.5, "b": 1, "c": 2}[c["MODE"]] * (1.3 - 0.3 * c["FLAG"])
        return None if c["X"] * c["Y"] > 256 else time * roughness.uniform(1, 1.05)

    return MeasuredSpace(space, {config: time_us(config) for config in space.candidates})


def score(measured, tried):
    return min(filter(None, measured.times_us.values())) / min(
        filter(None, map(measured.times_us.get, tried))
    )


def run(search, budget, time_us=lambda config: config["A"]):
    tried = []
    while (config := search.ask(budget)) is not None:
        search.tell(Outcome(config, time_us(config)))
        tried.append(config)
    return tried


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    "time_us", [lambda c: c["A"], lambda c: None, lambda c: 1.0], ids=["timed", "failed", "tied"]
)
def test_tries_every_legal_configuration_once(sampler, time_us):
    tried = run(Search(SMALL, sampler=sampler), 100, time_us)
    assert sorted(map(str, tried)) == sorted(map(str, SMALL.candidates))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Space({}), [{}]),
        (Space({"A": [3]}), [{"A": 3}]),
        (Space({"A": [1, 2]}, [Rule(frozenset("A"), lambda c: False)]), []),
    ],
)
def test_degenerate_spaces(sampler, space, expected):
    assert run(Search(space, sampler=sampler), 5, lambda config: 1.0) == expected


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_space_too_large_to_list(sampler):
    tried = run(Search(HUGE, sampler=sampler), 30)
    assert len(set(tried)) == 30
    assert all(map(HUGE.allows, tried))


def test_the_model_leaves_the_sample_of_a_large_space():
    tried = run(Search(HUGE), 60, lambda config: sum(config.values()))
    assert min(sum(c.values()) for c in tried) < min(sum(c.values()) for c in HUGE.candidates)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_pending_trials_spend_budget_and_are_not_repeated(sampler):
    search = Search(SMALL, sampler=sampler)
    batch = [search.ask(12) for _ in range(12)]
    assert len(set(batch) - {None}) == 12
    assert search.ask(12) is None
    assert not search.awaits_others()
    assert search.ask(13) not in [*batch, None]


@pytest.mark.parametrize("sampler", ["model", "tpe", "random"])
def test_the_seed_decides_the_sequence(sampler):
    measured = bowl()
    assert (
        replay(measured, 25, 1, sampler)
        == replay(measured, 25, 1, sampler)
        != replay(measured, 25, 2, sampler)
    )


def test_raising_the_budget_in_stages_changes_nothing():
    search = Search(SMALL)
    assert run(search, 9) + run(search, 14) == run(Search(SMALL), 14)


def test_known_outcomes_count_and_first_choices_lead():
    old, winner = SMALL.candidates[3], SMALL.candidates[7]
    illegal = Config({"A": 8, "B": 3, "C": "row"})
    known = [Outcome(old, 2.0, {"status": "ok"}), Outcome(old, 2.0), Outcome(Config({"GONE": 1}), 1.0)]
    search = Search(SMALL, known=known, first=[illegal, old, winner, winner])
    tried = run(search, 3)
    assert tried[0] == winner
    assert [outcome.config for outcome in search.outcomes()] == [old, *tried]
    assert len(tried) == 2
    assert search.outcomes()[0] == known[0]


def test_an_unknown_sampler_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean tpe"):
        Search(SMALL, sampler="TPE")


@pytest.mark.parametrize("pending", [1, 16])
def test_the_model_finds_an_optimum_that_random_search_misses(pending):
    measured = bowl()

    def mean_score(sampler):
        return (
            sum(score(measured, replay(measured, 80, seed, sampler, pending=pending)) for seed in range(3))
            / 3
        )

    assert mean_score("model") > 0.95 > 0.8 > mean_score("random")


def test_forecasting_failures_avoids_some(monkeypatch):
    measured = bowl()

    def failures():
        return sum(measured.times_us[c] is None for seed in range(3) for c in replay(measured, 40, seed))

    with_forecast = failures()
    monkeypatch.setattr("tuner.search.model.SUCCESS_POWER", 0)
    assert with_forecast < 0.75 * failures()


def test_the_model_goes_on_past_what_it_can_remember(monkeypatch):
    monkeypatch.setattr("tuner.search.model.MOST_OBSERVED", 30)
    monkeypatch.setattr("tuner.search.model.LARGEST_POOL", 200)
    measured = bowl()
    tried = replay(measured, 120, pending=4)
    assert len(set(tried)) == 120
    assert score(measured, tried) > 0.95


def test_the_model_serves_a_plain_optuna_study():
    measured = bowl()

    def objective(trial):
        config = Config(
            {name: trial.suggest_categorical(name, v) for name, v in measured.space.params.items()}
        )
        if measured.times_us[config] is None:
            raise optuna.TrialPruned
        return measured.times_us[config]

    study = optuna.create_study(sampler=ModelSampler(measured.space))
    study.optimize(objective, n_trials=60)
    tried = {Config(trial.params) for trial in study.trials}
    assert len(tried) == 60
    assert score(measured, tried) > 0.95


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_model_finds_its_own_space_in_anyones_study(direction, sign):
    def objective(trial):
        x, n = trial.suggest_float("x", 1e-3, 10, log=True), trial.suggest_int("n", -20, 20, step=2)
        if trial.suggest_categorical("kind", [None, "deep", True]) == "deep":
            return sign * (50 + trial.suggest_int("depth", 1, 3))
        return math.nan if n > 14 else sign * (math.log10(x) ** 2 + abs(n - 6) - 5)

    study = optuna.create_study(sampler=ModelSampler(), direction=direction)
    study.optimize(objective, n_trials=25)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, n_trials=25)
    assert sign * study.best_value < -4.98  # 0.4% of the space


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_study_stops_when_the_legal_configurations_are_used_up(jobs):
    sampler = ModelSampler(SMALL)
    for _ in range(2):  # a second study starts afresh
        study = optuna.create_study(sampler=sampler)
        study.optimize(
            lambda trial: sum(len(str(trial.suggest_categorical(*p))) for p in SMALL.params.items()),
            n_jobs=jobs,
        )
        assert {Config(trial.params) for trial in study.trials if trial.params} == set(SMALL.candidates)


def test_the_search_takes_what_its_study_suggests():
    class Last(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            return distribution.choices[-1]

    search = Search(Space({"A": [1, 2, 3]}), sampler="exhaustive")
    search.study.sampler = Last()
    assert search.ask(1) == {"A": 3}


def test_quality_on_a_real_space(test_data):
    measured = read_space(test_data / "spaces" / "convolution_A4000.json.gz")
    assert sum(score(measured, replay(measured, 100, seed)) for seed in range(6)) / 6 > 0.88
