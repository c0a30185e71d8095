"""What a kernel is: operations, problems, variants, and the CUDA source rendered from them."""

from variants.errors import UserError
from variants.header.variant import Variant
from variants.library import built_in_variants, load_variant
from variants.model.operation import Operation
from variants.model.operations import find_operation
from variants.model.problem import Problem
from variants.model.tensor import Tensor
from variants.source import Source, render
from variants.space import Config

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
