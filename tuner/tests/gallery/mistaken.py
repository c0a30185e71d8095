"""Wrong kernels for small operations, each with a part of what must be said of it."""

import numpy as np

from tuner.tests.gallery.ordinary import LAYERNORM, ORDINARY, PER_ROW, SOFTMAX
from tuner.tests.gallery.small_operations import each, layernorm, rows, softmax
from variants import Tensor

INTEGERS = Tensor("N", dtype="int32")
WRONG = {
    "zero-above-ten": (each(lambda x: 2 * x, "y[i] = fabsf(x[i]) > 10 ? 0 : 2 * x[i];"), "inputs of up to 14"),
    "no-maximum": (rows(lambda x: softmax(x), SOFTMAX.replace("warp_max(top)", "0")), "inputs of up to 300"),
    "maximum-from-zero": (rows(lambda x: softmax(x), SOFTMAX.replace("-FLT_MAX", "0")), "large and negative"),
    "one-pass-variance": (
        rows(lambda x: layernorm(x), LAYERNORM.replace("(float(row[j]) - mean) * (float(row[j]) - mean)", "row[j] * row[j]").replace("/ N + 1e", "/ N - mean * mean + 1e")),
        "large and positive",
    ),
    "clamps-its-weights": (
        each(lambda x, w: x * w, "y[i] = x[i] * fminf(w[i], 50);", weights={"w": Tensor("N")}), "large weights"
    ),
    "divides-by-scalar": (each(lambda x, a: a * x, "y[i] = x[i] / a;", scalars={"a": 1.0}), "a=0.83"),
    "swaps-scalars": (each(lambda x, a, c: a * x + c, "y[i] = c * x[i] + a;", scalars={"a": 1.0, "c": 1.0}), "a=0.83, c="),
    "ignores-zero-scalar": (each(lambda x, c: x + c, "y[i] = x[i];", scalars={"c": 0.0}), "c=0.2"),
    "lower-end": (each(lambda x: x + 1, "y[i] = x[i] > 0 ? x[i] + 1 : 0;", x=Tensor("N", values=(0, 1))), "1 of 3,000"),
    "upper-end": (
        each(lambda x: x // 2, "y[i] = x[i] % 999999 / 2;", x=Tensor("N", dtype="int32", values=(0, 10**6)), y=INTEGERS), "1 of 3,000"
    ),
    "small-end-of-a-wide-range": (
        each(lambda x: np.log(x), "y[i] = logf(x[i] > 1e-3f && x[i] < 0.01f ? 1 : x[i]);", x=Tensor("N", values=(1e-4, 1e6))), "small inputs"
    ),
    "beside-a-wide-mask": (
        each(lambda x, N: np.where(np.arange(N) % 50, x - 1e9, x), "y[i] = i % 50 ? x[i] - 1e9f : 1.01f * x[i];"), "elements of y are wrong"
    ),
    "beside-a-mild-mask": (
        each(lambda x, N: np.where(np.arange(N) % 50, x - 1e4, x), "y[i] = i % 50 ? x[i] - 1e4f : 1.01f * x[i];"), "elements of y are wrong"
    ),
    "infinity-of-the-wrong-sign": (each(lambda x: np.where(x > 0, x, -np.inf), "y[i] = x[i] > 0 ? x[i] : INFINITY;"), "expected -inf"),
    "leaves-nan-unwritten": (each(lambda x: np.sqrt(x), "if (x[i] >= 0) y[i] = sqrtf(x[i]);"), "never written"),
    "rounds-down": (each(lambda x: np.rint(x * 9), "y[i] = floorf(x[i] * 9 + 0.499f);", size=50000, y=INTEGERS), "elements of y"),
    "overflows-its-integers": (
        each(lambda x: x.astype(np.int64) * 10**8, "y[i] = x[i] * 100000000u;", x=INTEGERS, y=INTEGERS), "int32, which cannot hold"
    ),
    "half-precision-inside": (each(lambda x: np.tanh(x), "y[i] = tanhf(__half2float(__float2half(x[i])));"), "reduced precision"),
}  # fmt: skip
# A card may give these the right answer by luck.
UNDEFINED = {
    "absent-lane": (
        rows(lambda x: x.max(1), ORDINARY["drops-absent-lanes"].body.split("\n", 2)[2].replace("if (t + d < N)", ""), width=20, y=PER_ROW),
        "from a lane that has exited",
    ),
    "absent-lane-as-index": (
        rows(lambda x: x[:, 0], "if (t) return; y[b] = row[__shfl_down_sync(FULL, t, 1) > 0];", y=PER_ROW), "makes an address of it"
    ),
    "maximum-of-unset-shared": (
        rows(lambda x: x.max(1), "__shared__ volatile float s[32]; if (t < N) s[t] = row[t]; const float v = warp_max(s[t]); if (!t) y[b] = v;", width=20, y=PER_ROW),
        "before anything has set it",
    ),
    "maximum-with-unset-output": (each(lambda x: x, "y[i] = fmaxf(y[i], x[i]);"), "made from memory that was never set"),
    "decided-by-unset-output": (each(lambda x: x, "if (!(y[i] > x[i])) y[i] = x[i];"), "never set"),
    "never-cleared": (each(lambda x: x.max(), "atomicMin(y, x[i]);", x=INTEGERS, y=Tensor(1, dtype="int32")), "never set"),
}  # fmt: skip
