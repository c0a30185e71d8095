"""A variant's file as people write it: saved in any way, and with every kind of mistake."""

import codecs
import struct

import numpy as np
import pytest

from variants import Config, Problem, UserError, load_variant, render
from variants.arguments import pack
from variants.cards import HOPPER

TEXT = """\
/* kernellab
op = "conv"
when = ["STRIDE == 1  # it has no stride"]

[params]
TILE = [8, 16]

[[launch]]
kernel = "conv"
args = ["y", "x", "w", "B"]
block = ["TILE", "TILE"]
grid = ["ceil_div(H_OUT, TILE)"]
*/
__global__ void conv(float* y, const float* x, const float* w, int B) {}
"""
PROBLEM = Problem.parse("conv:C=1,H=20,W=20,M=2,K=3")


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="mine.cu"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_variant(tmp_path / name)

    return write_and_load


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "  \n").replace(" = ", "\t=\t"),
        "\n\n" + TEXT.rstrip().replace("/* kernellab", "/** KernelLab"),
        TEXT.replace("[8, 16]", "[8, 16, 32]").replace("op =", 'idea = "Größer."\nop ='),
    ],
    ids=["crlf", "bom", "spacing", "blank-lines", "another-value"],
)
def test_saving_differently_changes_no_hash(load, saved):
    assert render(load(saved), PROBLEM).digest == render(load(TEXT), PROBLEM).digest


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("/* kernellab", "/*", "has no header. Begin it with /* kernellab"),
        ('op = "conv"', "op = conv", "(at line 2, column 6). Lines look like"),
        ('op = "conv"', "", "`op` is missing. Add it"),
        ('op = "conv"', 'op = "cnov"', "in `op`: Unknown operation 'cnov'. Did you mean conv?"),
        ("when =", "wen =", "`wen` is not a key here. Did you mean when?"),
        ("when =", 'precision = "fp23"\nwhen =', "`precision` cannot name 'fp23'"),
        ("when =", 'include = "gone.toml"\nwhen =', "`include` names gone.toml, which is not there"),
        ("STRIDE == 1", "STRIDE == 1 && PAD == 0", "write `and` for `&&`"),
        ("STRIDE == 1", "STRID == 1", "unknown name STRID. Did you mean STRIDE?"),
        ("TILE = [8, 16]", "TILE = []", "`TILE` must list 1 to 10,000 numbers"),
        ("TILE = [8, 16]", "TILE = [[8, 16]]", "`TILE` must list"),
        ("TILE = [8, 16]", "TILE = [8, nan]", "`TILE` must list"),
        ("TILE = [8, 16]", f"TILE = [{'9' * 5000}]", "the header is not TOML"),
        ("TILE = [8, 16]", "TILE = [8]\nK = [3]", "`params.K` is taken by the shape"),
        ("TILE = [8, 16]", "TILE = [8]\nMY-TILE = [3]", "`params.MY-TILE` is not a C name"),
        ("TILE = [8, 16]", 'TILE = [8]\nidea = "x"', "`idea` is not a key here. Move it above"),
        ("[[launch]]", '[derived]\ndefine = ["K"]\n[[launch]]', "`define` is not a key here. Move it above"),
        ("[[launch]]", "[[lanuch]]", "Did you mean launch?"),
        ('"w", "B"', '"mask", "B"', "`args` has the unknown name mask. Choose from y, x, residual, w"),
        ('block = ["TILE", "TILE"]', "", "`block` is missing"),
        ('"TILE", "TILE"', "1, 1, 1, 1", "`block` has 4 entries. Give x"),
        ("ceil_div(H_OUT, TILE)", "H_OUT / TILE", "gives 2.25, not a whole number. Divide with //"),
        ("ceil_div(H_OUT, TILE)", "ceil(H_OUT / TILE)", "Use arithmetic, comparisons and ceil_div"),
        ("ceil_div(H_OUT, TILE)", "H // PAD", "`grid`: `H // PAD` fails with H=20, PAD=0"),
        ("grid =", 'constants = { mask = "x" }\ngrid =', "`constants` cannot name 'x'"),
    ],
    ids=lambda text: text[:24],
)
def test_mistake_gets_the_file_the_key_and_the_fix(load, old, new, complaint):
    assert old in TEXT
    with pytest.raises(UserError) as error:
        render(load(TEXT.replace(old, new)), PROBLEM)
    assert "mine.cu" in str(error.value)
    assert complaint in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(TEXT.encode("utf-16"), "Save it with"), (TEXT + " " * 2**20, "1 MiB")],
    ids=["utf-16", "large"],
)
def test_unreadable_file_is_refused(load, content, complaint):
    with pytest.raises(UserError, match=complaint):
        load(content)


def test_says_why_it_does_not_apply(load):
    variant = load(TEXT)
    with pytest.raises(UserError, match="it has no stride: it needs STRIDE == 1, but STRIDE=2"):
        render(variant, PROBLEM.reshaped({**PROBLEM.shape, "STRIDE": 2}))
    with pytest.raises(UserError, match="BIAS=1, and its `supports` lacks BIAS"):
        render(variant, PROBLEM.reshaped({**PROBLEM.shape, "BIAS": 1}))


def test_only_parameters_and_what_is_asked_for_become_macros(load):
    header = TEXT.replace("[params]", 'define = ["K"]\n[derived]\nUSED = "2 * TILE"\nSPARE = 1\n[params]')
    source = render(load(header + "int used = USED;"), PROBLEM, Config({"TILE": 16}))
    assert source.text.startswith("#define TILE 16\n#define K 3\n#define USED 32\n\n__global__")
    assert (source.launches[0].block, source.launches[0].grid) == ((16, 16, 1), (2, 1, 1))


def test_edit_to_an_included_file_changes_the_hash(load, tmp_path):
    digests = set()
    for value in (1, 2):
        (tmp_path / "outer.cuh").write_text('#include "inner.cuh"\n')
        (tmp_path / "inner.cuh").write_text(f'#include "outer.cuh"\nconst int value = {value};\n')
        digests.add(render(load(TEXT + '#include "outer.cuh"\n'), PROBLEM).digest)
    assert len(digests) == 2


def test_template_finds_what_lies_beside_it(load, tmp_path):
    (tmp_path / "pieces").mkdir()
    (tmp_path / "pieces" / "outer.j2").write_text('{% include "inner.j2" %}')
    (tmp_path / "pieces" / "inner.j2").write_text("int twice = {{ 2 * TILE }};")
    variant = load(TEXT + '{% include "pieces/outer.j2" %}', "mine.cu.j2")
    assert "int twice = 32;" in render(variant, PROBLEM, Config({"TILE": 16})).text


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("{{ TIEL }}", "mine.cu.j2:15: Jinja: 'TIEL' is undefined"),
        ("{% if %}", "mine.cu.j2:15: Jinja"),
        ("{{ [].pop() }}", "mine.cu.j2:15: Jinja"),
        ('{% include "gone.j2" %}', "cannot find gone.j2"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}" + "{% endfor %}" * 2, "too much"),
        ("{{ cycler.__init__.__globals__ }}", "unsafe"),
        (
            "{% for i in range(99999) %}{% for j in range(99999) %}" + "x" * 999 + "{% endfor %}" * 2,
            "too much",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_mistake_in_a_template(load, line, complaint):
    with pytest.raises(UserError) as error:
        render(load(TEXT + line, "mine.cu.j2"), PROBLEM)
    assert complaint in str(error.value)


def test_includes_that_double_are_refused(load, tmp_path):
    for level in range(40):
        (tmp_path / f"{level}.cuh").write_text(f'#include "{level + 1}.cuh"\n' * 2)
    with pytest.raises(UserError, match="too much code"):
        render(load(TEXT + '#include "0.cuh"\n'), PROBLEM)


@pytest.mark.parametrize(
    ("first", "step", "count", "complaint"),
    [("'ab'", "{0} + {0}", 60, "too large"), ("3", "{0} * {0}", 60, "too large"), ("1", "{0}", 999, "limit")],
)
def test_chain_of_derived_values_cannot_fill_the_memory(load, first, step, count, complaint):
    chain = "".join(f'D{n + 1} = "{step.format(f"D{n}")}"\n' for n in range(count))
    with pytest.raises(UserError, match=complaint):
        render(load(TEXT.replace("[params]", f'[derived]\nD0 = "{first}"\n{chain}[params]')), PROBLEM)


def reason(variant, options):
    return variant.why_not(Problem.parse(f"conv:C=2,H=20,W=20,M=2,{options}"), HOPPER)


def test_comment_declares_nothing(load):
    assert "lacks RELU" in reason(load(TEXT + "// No RELU yet.\n/* Nor BIAS. */"), "K=3,RELU=1")
    assert reason(load(TEXT.replace("[params]", 'define = ["RELU"]\n[params]')), "K=3,RELU=1") is None


def test_supports_is_all_that_a_variant_is_given(load):
    header = 'supports = ["GROUPS", "rectangular", "SILU"]\ndefine = ["RELU", "K_W"]\n[params]'
    variant = load(TEXT.replace("[params]", header).replace("STRIDE == 1", "STRIDE_H == 1"))
    assert reason(variant, "K=1x3,GROUPS=2,SILU=1") is None
    assert [reason(variant, f"K=3,{more}").split()[-1] for more in ("RELU=1", "DILATION=2")] == [
        "RELU",
        "DILATION",
    ]
    assert reason(variant, "K=3,DTYPE=float16") == "it needs --dtype float32"
    assert reason(variant, "K=3,LAYOUT=nhwc") == "it needs --layout nchw"


@pytest.mark.parametrize(
    "name", ["GROUPS", "DILATION", "K_H", "ACTIVATION", "SILU", "SMS", "dtype", "residual"]
)
@pytest.mark.parametrize("table", ["params", "derived"])
def test_own_name_may_be_that_of_a_newer_option(load, name, table):
    own = f"TILE = [8]\n{'[derived]' * (table == 'derived')}\n{name} = 7"
    source = render(load(TEXT.replace("TILE = [8, 16]", own).replace('"w", "B"', f'"w", "{name}"')), PROBLEM)
    assert source.launches[0].args[-1] == 7


def test_declared_option_cannot_be_a_parameter_too(load):
    with pytest.raises(UserError, match=r"`params\.GROUPS` is taken"):
        load(TEXT.replace("[params]", 'supports = ["GROUPS"]\n[params]\nGROUPS = [1, 2]'))


TYPED = """\
[workspace]
counts = { size = 4, dtype = "uint32", zeroed = true }
[tensor_map.rows]
of = "x"
sizes = ["W", "H"]
box = [4, "TILE"]
[[launch]]"""


def test_arguments_are_packed_in_the_kernels_own_types(load):
    text = TEXT.replace("[[launch]]", TYPED).replace(
        '"x", "w", "B"', '"rows", "residual", "1 / 4", "-B", "counts"'
    )
    source = render(load(text), PROBLEM)
    assert (source.bytes_of("counts"), source.zeroed, source.launches[0].arrays) == (
        16,
        ("counts",),
        ["y", "x", "counts"],
    )
    types = [None, None, None, np.dtype("float16"), np.dtype("int64"), None]
    packed = pack(
        source.launches[0].args, types, {"y": 256, "counts": 512}.get, lambda m: bytes([*m.strides, *m.box])
    )
    expected = struct.pack("<Q128sQeqQ", 256, bytes([20, 4, 8]), 0, 0.25, -1, 512)
    assert b"".join(value.tobytes() for value in packed) == expected


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('["W", "H"]', '["W", "H + 1"]', "reaches past the 400 elements of x"),
        ('["W", "H"]', '["W - 1", "H"]', "strides must be multiples of 16 bytes"),
        ('[4, "TILE"]', "[4]", "a box of 2"),
        ('[4, "TILE"]', "[16, 1]\nswizzle = 32", "longer than its swizzle"),
        ('of = "x"', 'of = "residual"', "has no residual"),
        ('"uint32"', '"uint"', "Did you mean uint"),
    ],
)
def test_tensor_map_or_workspace_that_cannot_work_is_named(load, old, new, complaint):
    text = TEXT.replace("[[launch]]", TYPED.replace(old, new)).replace('"y", "x"', '"y", "rows"')
    with pytest.raises(UserError, match=complaint):
        render(load(text), PROBLEM)
