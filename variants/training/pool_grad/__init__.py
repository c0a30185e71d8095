"""The gradient goes to every element that ties for its square's maximum."""

from variants.conv import IMAGES
from variants.inference.pool import POOLED, pool, pooling
from variants.model.tensor import Array, Tensor
from variants.training.relu_grad import with_ties


@pooling(outputs={"dx": Tensor(**IMAGES)}, inputs={"dy": POOLED, "x": Tensor(**IMAGES, values=with_ties)})
def pool_grad(dy: Array, x: Array, H: int, W: int, POOL: int) -> Array:
    def spread(pooled: Array) -> Array:
        return pooled.repeat(POOL, 3).repeat(POOL, 2)[..., :H, :W]

    return spread(dy) * (x == spread(pool(x, POOL)))
