"""What a sweep knows before it starts, and how late it chooses."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest

from tuner import Plan, Record
from tuner.results.records import about
from tuner.search import Outcome, Search
from tuner.search.lookahead import Lookahead
from tuner.select import Guess, Prior, opening_of, trees
from tuner.select.learning import OF_ALL, examples_of, learn
from tuner.sweep.schedule import run_sweep
from tuner.timing.ceilings import Ceilings
from variants import Problem, load_variant
from variants.cards import HOPPER

CEILINGS = Ceilings(50e6, 25e6, 4e6, 8e6, 4e6, 0.5, 2**20)
NAIVE, SHARED, COARSENED = map(load_variant, ("naive", "shared", "coarsened"))


def layer(channels):
    return Problem.parse(f"conv:C={channels},H=40,W=40,M=8,K=3", 100)


def made_up(variant, problem, config):
    """`shared` wins with many channels, and narrow blocks are best everywhere."""
    is_better = (variant is SHARED) == (problem.shape["C"] > 8)
    time_us = problem.flops / 1e6 * (1 if is_better else 3) * config["BLOCK_X"] ** 0.5
    return Record(
        "trial", "Card", arch=90, **about(problem), variant=variant.name, config=config, time_us=time_us
    )


def test_trees_learn_an_interaction():
    generator = np.random.default_rng(0)
    x = generator.integers(8, size=(1500, 4)).astype(np.float32)
    y = ((x[:, 0] > 3) & (x[:, 1] < 2)) + 0.1 * x[:, 2]
    model = trees.fit(x[:1000], y[:1000], np.ones(1000), np.arange(1000) % 5, OF_ALL, generator)
    assert np.abs(model.predict(x[1000:]) - y[1000:]).mean() < 0.2 * np.abs(y - y.mean()).mean()


def test_trees_rank_within_groups_whose_levels_mislead():
    """Within a group, y falls with x. Groups with larger x lie much higher."""
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 10)
    level = generator.integers(8, size=200)[groups]
    x = (level + generator.integers(4, size=2000)).astype(np.float32)[:, None]
    y = 0.15 * level - 0.1 * x[:, 0]
    for settings, sign in ((OF_ALL, -1), (replace(OF_ALL, forgiven=0), 1)):
        model = trees.fit(x, y, np.ones(2000), groups, settings, generator)
        assert np.sign(np.polyfit(x[:, 0], model.predict(x), 1)[0]) == sign


def test_a_prior_finds_the_winner_of_shapes_that_it_has_not_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.select.learning.MODELS", 2)
    records = [Record("ceilings", "Card", details=asdict(CEILINGS))] + [
        made_up(variant, layer(channels), config)
        for channels in (1, 2, 4, 6, 12, 16, 32, 48)
        for variant in (NAIVE, SHARED)
        for config in variant.space(layer(channels), HOPPER).candidates
    ]
    learn(examples_of(records, ["conv"])).save(tmp_path / "prior.npz")
    prior = Prior.load(tmp_path / "prior.npz")
    for problem, winner in ((layer(3), NAIVE), (layer(24), SHARED)):
        spaces = {variant: variant.space(problem, HOPPER) for variant in (NAIVE, SHARED, COARSENED)}
        guesses = prior.guesses(spaces, problem, HOPPER, CEILINGS)
        best = next(guess for guess in guesses if guess.variant is not COARSENED)
        assert (best.variant, best.config["BLOCK_X"]) == (winner, min(winner.params["BLOCK_X"]))
        assert all(spaces[guess.variant].allows(guess.config) for guess in guesses)
    untried = next(guess for guess in guesses if guess.variant is COARSENED)  # a descendant of the winner
    assert untried.config["BLOCK_X"] == min(COARSENED.params["BLOCK_X"])
    assert untried.time_us < next(g.time_us for g in guesses if g.variant is NAIVE)


def test_an_opening_hedges_on_a_close_rival_only():
    guesses = [
        Guess(us, variant, {})
        for us, variant in ((1, NAIVE), (1.2, SHARED), (3, COARSENED))
        for _ in range(30)
    ]
    counts = Counter(guess.variant for guess in opening_of(guesses))
    assert counts[NAIVE] > counts[SHARED] > counts[COARSENED] == 0


class Threaded:
    """Made-up trials that end in the background."""

    problem, origin, cards = layer(4), "Card", 1

    def __init__(self, depth):
        self.depth, self.compiled, self.started, self._pool = depth, set(), [], ThreadPoolExecutor(2)

    def space(self, variant):
        return variant.space(self.problem, HOPPER)

    def cost_of(self, record):
        return record.time_us

    def known(self, variant):
        return []

    def start(self, variant, config, best_us):
        self.started.append((variant, config))
        return self._pool.submit(made_up, variant, self.problem, config)

    def compile(self, variant, config):
        self.compiled.add(config)
        return self._pool.submit(lambda: True)


@pytest.mark.parametrize(("variant", "plan", "trials", "is_late"), [
    (COARSENED, Plan(trials=20), 20, True),
    (NAIVE, Plan(trials=99), 20, True),  # all that there are
    (COARSENED, Plan(trials=20, seconds=999), 20, True),
    (COARSENED, Plan(trials=20, sampler="random"), 20, False),
])  # fmt: skip
def test_a_sweep_that_compiles_ahead_keeps_to_its_budget(variant, plan, trials, is_late):
    answers = Threaded(depth=16)
    records = run_sweep([variant], answers, plan, {}, lambda _: None)
    assert len(records) == len(answers.started) == len(set(answers.started)) == trials
    assert bool(answers.compiled) == is_late


def test_what_spills_waits():
    with Search(NAIVE.space(layer(4), HOPPER)) as search:
        lookahead = Lookahead(search, pending=16)
        spilling, sound = (lookahead.step(9).config for _ in range(2))
        lookahead.compiled(spilling, is_sound=False)
        lookahead.compiled(sound)
        assert [lookahead.step(9).config for _ in range(2)] == [sound, spilling]


def test_with_limited_time_the_card_never_waits_for_a_wider_choice():
    for card_may_wait in (False, True):
        with Search(COARSENED.space(layer(4), HOPPER)) as search:
            for time_us in range(1, 9):
                search.tell(Outcome(search.ask(99), time_us))
            lookahead = Lookahead(search, 16, card_may_wait)
            lookahead.compiled(lookahead.step(99).config)
            assert not lookahead.step(99, is_card_busy=True).is_trial
            assert lookahead.step(99).is_trial != card_may_wait


def test_compilers_stop_when_far_ahead_of_a_busy_card():
    with Search(COARSENED.space(layer(4), HOPPER)) as search:
        lookahead, steps = Lookahead(search, pending=6), []
        while step := lookahead.step(99, is_card_busy=True):
            lookahead.compiled(step.config)
            steps.append(step)
        assert len(steps) == 7
        assert lookahead.step(99).is_compiled


def test_the_opening_comes_before_any_other_variant():
    answers = Threaded(depth=1)
    first = list(answers.space(SHARED).candidates[5:8])
    run_sweep([NAIVE, SHARED], answers, Plan(trials=4), {SHARED: first}, lambda _: None, {SHARED: 3})
    assert answers.started[:3] == [(SHARED, config) for config in first]
    assert Counter(variant for variant, _ in answers.started) == {NAIVE: 4, SHARED: 4}
