"""What a kernel is: operations, problems, variants, and the CUDA source rendered from them."""

from variants.errors import UserError
from variants.library import built_in_variants, load_variant
from variants.operation import Operation
from variants.operations import find_operation
from variants.problem import Problem
from variants.source import Source, render
from variants.space import Config
from variants.tensor import Tensor
from variants.variant import Variant

__all__ = [
    "Config",
    "Operation",
    "Problem",
    "Source",
    "Tensor",
    "UserError",
    "Variant",
    "built_in_variants",
    "find_operation",
    "load_variant",
    "render",
]
