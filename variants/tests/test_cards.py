import pytest

from variants import UserError
from variants.cards import KIB, Architecture


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        ("8.6", 86),
        ("86", 86),
        (" SM_86", 86),
        ("sm86", 86),
        ("compute_86", 86),
        ("sm_90a", 90),
        ("12.0", 120),
    ],
)
def test_architecture_as_users_type_it(typed, number):
    assert Architecture.named(typed).number == number


@pytest.mark.parametrize("typed", ["sm_52", "8", "8.6.1", "T4", ""])
def test_what_is_no_supported_architecture(typed):
    with pytest.raises(UserError, match="sm_60 or newer"):
        Architecture.named(typed)


@pytest.mark.parametrize(
    ("number", "kib"), [(60, 48), (61, 48), (70, 96), (75, 64), (80, 163), (86, 99), (87, 163), (120, 99)]
)
def test_shared_memory_of_a_block_is_as_in_the_programming_guide(number, kib):
    assert Architecture.named(number).shared_per_block == kib * KIB
