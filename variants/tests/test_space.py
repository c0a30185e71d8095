"""Spaces, from a handful of configurations to 10^12."""

from variants.space import SAMPLE_SIZE, SAMPLE_STEPS, Config, Rule, Space

HUGE = {f"P{index}": range(10) for index in range(12)}


def test_small_space_is_listed_whole_and_the_default_is_the_first_legal_one():
    space = Space({"A": [4, 1, 2], "B": [2, 1]}, [Rule(frozenset("AB"), lambda c: c["A"] * c["B"] in (2, 4))])
    assert list(map(str, space.candidates)) == ["A=4,B=1", "A=1,B=2", "A=2,B=2", "A=2,B=1"]
    assert space.default() == Config({"A": 4, "B": 1})
    assert not space.allows(Config({"A": 4, "B": 0.5}))


def test_huge_space_is_sampled_even_where_few_points_are_legal():
    rules = [Rule(frozenset([name]), lambda c, name=name: c[name] >= 7) for name in HUGE]
    space = Space(HUGE, rules)
    assert 1000 < len(space.candidates) <= SAMPLE_SIZE
    assert min(min(config.values()) for config in space.candidates) == 7
    assert space.allows(space.default())


def test_huge_space_with_no_legal_point_is_given_up():
    asked = []
    space = Space(HUGE, [Rule(frozenset(HUGE), lambda _: bool(asked.append(None)))])
    assert space.default() is None
    assert len(asked) <= SAMPLE_STEPS + 1
