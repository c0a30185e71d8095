"""Vector addition: a kernel, its arguments and the expected answer, tuned in one call.

python examples/vector_add.py
"""

import numpy as np

import kernellab

CODE = """
__global__ void vector_add(float* c, const float* a, const float* b, int n) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}
"""

n = 100_000
a, b = np.random.default_rng(0).standard_normal((2, n), dtype=np.float32)
result = kernellab.tune(
    CODE,
    args=[np.zeros_like(a), a, b, n],
    expected={"c": a + b},
    params={"THREADS": [128, 256, 512, 1024]},  # each becomes a #define
    block="THREADS",
    grid="ceil_div(n, THREADS)",
)
print(result)
raise SystemExit(not result.ok)
