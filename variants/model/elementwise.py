"""What the operations on each element, or each row, of a B × N matrix declare alike."""

from functools import partial

from variants.model.operation import operation
from variants.model.tensor import Tensor

ROWS = Tensor("B", "N")

elementwise = partial(operation, sizes=("N",), example={"N": 1031}, derived={"COUNT": "B * N"})
