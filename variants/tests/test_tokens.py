"""What changes a source's hash, and what does not."""

import re
from dataclasses import replace

import pytest

from variants import Problem, built_in_variants, render
from variants.cards import HOPPER
from variants.header.text import Body, read_text, without_header
from variants.header.tokens import tokens
from variants.model.operations import OPERATIONS


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a=-b;", "a = - b ; // a = b"),
        ("f(x,y)", "f(x, /* y,\n z */\n  y)"),
        ("#define A 1 + 2\nB", "  #  define A 1 \\\n + 2 // three\n\n\nB"),
        ("a /* it's */ b", "a b"),
        ("#pragma unroll\nfor", "#pragma unroll /* over\n p */\nfor"),
    ],
)
def test_comments_and_spacing_do_not_count(one, other):
    assert tokens(one) == tokens(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a + +b", "a ++b"),
        ("a & &b", "a && b"),
        ("1e+3", "1e + 3"),
        ("#define F(x) x", "#define F (x) x"),
        ("#define A 1\nB", "#define A 1 B"),
        ('asm("a // b")', 'asm("a // c")'),
        ('asm("a  b")', 'asm("a b")'),
        ('R"(" // a\n)"', 'R"(" // b\n)"'),
        ("c = '\"'; x; // \"", "c = '\"'; y; // \""),
        ("1'000; x; 2'000", "1'000; y; 2'000"),
        ("// a \\\nb", "// a\nb"),
        ("a/**/b", "ab"),
    ],
)
def test_what_the_compiler_sees_counts(one, other):
    assert tokens(one) != tokens(other)


def problems_of(op):
    shape = {"B": 2, **OPERATIONS[op].example}
    yield from (Problem.of(op, shape, precision) for precision in ("fp32", "tf32"))
    if op == "conv":
        yield Problem.parse("conv:C=8,H=16,W=16,M=16,K=3", 2)


@pytest.mark.parametrize("op", OPERATIONS)
def test_comment_in_every_file_changes_no_hash(op):
    compared = 0
    for variant in built_in_variants(op):
        problem = next((p for p in problems_of(op) if not variant.why_not(p, HOPPER)), None)
        if problem and variant.origin is variant:
            # One that names every derived value, since only those that the code uses are defined.
            comment = f"  // {' '.join(variant.derived)} RELU\n"

            def read(path, note=comment):
                return re.sub(r";\n", f";{note}\n", read_text(path))

            body = Body(variant.path, without_header(read(variant.path)), variant.body.folders, read)
            before, after = render(variant, problem), render(replace(variant, body=body), problem)
            assert after.digest == before.digest
            compared += after.text != before.text
    assert compared or OPERATIONS[op].borrows
