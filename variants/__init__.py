"""What a kernel is: operations, problems, variants, and the CUDA source rendered from them."""

from variants.errors import UserError
from variants.library import built_in_variants, load_variant
from variants.problem import Problem
from variants.source import Source, render
from variants.space import Config
from variants.variant import Variant

__all__ = [
    "Config",
    "Problem",
    "Source",
    "UserError",
    "Variant",
    "built_in_variants",
    "load_variant",
    "render",
]
