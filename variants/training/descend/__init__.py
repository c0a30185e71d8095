"""The step down the gradient, with weight decay."""

from variants.model.elementwise import ROWS, elementwise
from variants.model.tensor import Array, Tensor

# Learning rate, momentum and decay: far above real ones, so that a wrong update cannot hide behind the
# weight that it is added to.
RATES = Tensor(number=3, values=(0.2, 0.8))


@elementwise(outputs={"new_w": ROWS}, inputs={"w": ROWS, "gradient": ROWS}, weights={"rates": RATES})
def descend(w: Array, gradient: Array, rates: Array) -> Array:
    return w - (rates[0] * gradient + rates[2] * w)
