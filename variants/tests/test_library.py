"""Finding variants by name and by path, and copying them."""

import pytest

from variants import Problem, UserError, built_in_variants, load_variant
from variants.cards import HOPPER
from variants.model.operations import OPERATIONS
from variants.starters import copy_variant

EVERY_VARIANT = [
    variant for op in OPERATIONS for variant in built_in_variants(op) if variant.origin is variant
]


@pytest.mark.parametrize("parent", EVERY_VARIANT, ids=lambda variant: f"{variant.op}-{variant.name}")
def test_copy_in_another_folder_has_all_of_its_parent(parent, tmp_path):
    copy = load_variant(copy_variant(parent, tmp_path / "new folder" / "mine"), parent.op)
    assert (copy.name, copy.parent, copy.is_built_in) == ("mine", parent.name, False)
    example = Problem.of(parent.op, {"B": 1, **OPERATIONS[parent.op].example})
    scope = parent.scope(example, parent.first_values, HOPPER)
    scope.update({name: scope[name] for name in parent.derived})
    code, parents_code = ([line.text for line in variant.body.lines(scope)] for variant in (copy, parent))
    assert code == parents_code
    assert copy.params == parent.params
    assert [launch.kernel for launch in copy.launches] == [launch.kernel for launch in parent.launches]


def test_copy_overwrites_nothing(tmp_path):
    (tmp_path / "mine.cu").write_text("a week's work")
    with pytest.raises(UserError, match="File exists"):
        copy_variant(load_variant("naive"), tmp_path / "mine")
    assert (tmp_path / "mine.cu").read_text() == "a week's work"


def test_copy_of_a_copy_with_quotes_in_its_name(tmp_path):
    first = load_variant(copy_variant(load_variant("naive"), tmp_path / 'my "best"'))
    assert load_variant(copy_variant(first, tmp_path / "second")).parent == 'my "best"'


def test_own_file_never_takes_a_built_in_name(tmp_path):
    assert load_variant(copy_variant(load_variant("naive"), tmp_path / "shared")).name == "shared (own)"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("sharde", "Did you mean shared"),
        ("pipelined", "is a gemm variant"),
        ("gone.cu", "There is no file gone.cu"),
        ("x" * 300, "Unknown variant"),
    ],
    ids=lambda text: text[:20],
)
def test_unknown_variant(name, complaint):
    with pytest.raises(UserError, match=complaint):
        load_variant(name)
