"""Expressions do arithmetic, and nothing else."""

import pytest

from variants import UserError
from variants.expression import Expression


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("ceil_div(N, 4) + round_up(N, 4)", 15),
        ("N // 3 * 2**2 % 5", 2),
        ("gcd(N, 4) if 1 <= N < 11 and not 0 else min(N, max(1, 2))", 2),
        ("N in [8, 10]  # a reason", True),
        ("'half' == 'half'", True),
    ],
)
def test_arithmetic(text, value):
    assert Expression(text, "here")({"N": 10}) == value


@pytest.mark.parametrize(
    "text",
    [
        "().__class__.__bases__[0].__subclasses__()",
        "__import__('os')",
        "N.real",
        "N['real']",
        "N | attr('real')",
        "min.__self__",
        "min",
        "lipsum(10**9)",
        "range(10**12)",
        "max(1, 2, key=min)",
        "N }}{{ N",
        "'%999999999d' % N",
        "'a' * 10**12",
        "[0] * 10**12",
        "9**9**9**9",
        "(2**128)**128",
        "N * 1e999",
        "(-1)**0.5",
        "ceil_div(N)",
        "(" * 400 + "N" + ")" * 400,
        "N-" * 400 + "N",
        "N + " * 400 + "N",
        "",
    ],
    ids=lambda text: text[:24],
)
def test_everything_else_is_refused(text):
    with pytest.raises(UserError, match=r"^here: "):
        Expression(text, "here")({"N": 10})
