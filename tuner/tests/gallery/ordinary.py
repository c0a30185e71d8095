"""Right kernels in the styles that people write. The validator must pass every one, on any seed."""

import math

import numpy as np

from tuner.tests.gallery.small_operations import Case, each, layernorm, rows, softmax
from variants import Tensor

erf = np.vectorize(math.erf, [float])
ONE, PER_ROW = Tensor(1), Tensor("B")
MATRICES = {"sizes": {"M": 5, "K": 2000, "N": 33}, "outputs": {"y": Tensor("M", "N")}}
MATRICES |= {"inputs": {"x": Tensor("M", "K")}, "weights": {"w": Tensor("K", "N")}}
PRODUCT = """const int i = blockIdx.x * 64 + threadIdx.x; if (i >= M * N) return;
float sum = 0; for (int k = 0; k < K; ++k) sum += float(x[i / N * K + k]) * float(w[k * N + i % N]); y[i] = sum;"""
SOFTMAX = """float top = -FLT_MAX, sum = 0;
for (int j = t; j < N; j += 32) top = fmaxf(top, row[j]);
top = warp_max(top);
for (int j = t; j < N; j += 32) sum += __expf(float(row[j]) - top);
sum = 1 / warp_sum(sum);
for (int j = t; j < N; j += 32) y[b * N + j] = __expf(float(row[j]) - top) * sum;"""
LAYERNORM = """float mean = 0, spread = 0;
for (int j = t; j < N; j += 32) mean += float(row[j]);
mean = warp_sum(mean) / N;
for (int j = t; j < N; j += 32) spread += (float(row[j]) - mean) * (float(row[j]) - mean);
spread = rsqrtf(warp_sum(spread) / N + 1e-5f);
for (int j = t; j < N; j += 32) y[b * N + j] = (float(row[j]) - mean) * spread;"""

ORDINARY = {
    "sigmoid-intrinsics": each(lambda x: 1 / (1 + np.exp(-x)), "y[i] = __fdividef(1, 1 + __expf(-x[i]));"),
    "silu": each(lambda x: x * np.exp(-np.logaddexp(0, -x)), "y[i] = x[i] / (1 + expf(-x[i]));"),
    "gelu-erf": each(lambda x: x * (1 + erf(x / 2**0.5)) / 2, "y[i] = 0.5f * x[i] * (1 + erff(x[i] * 0.70710678f));"),
    "gelu-tanh": each(
        lambda x: x / (1 + np.exp(-2 * (2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
        "const float v = x[i]; y[i] = 0.5f * v * (1 + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));",
    ),
    "tanh-by-exp": each(lambda x: np.tanh(x), "y[i] = 1 - 2 / (__expf(2 * x[i]) + 1);"),
    "softplus": each(lambda x: np.logaddexp(0, x), "y[i] = x[i] > 20 ? x[i] : logf(1 + expf(x[i]));"),
    "elu": each(lambda x, a: np.where(x > 0, x, a * np.expm1(x)), "y[i] = x[i] > 0 ? x[i] : a * (expf(x[i]) - 1);", scalars={"a": 1.0}),
    "exp": each(lambda x: np.exp(x), "y[i] = __expf(x[i]);"),
    "exp-of-range": each(lambda x: np.exp(x), "y[i] = exp2f(x[i] * 1.442695041f);", x=Tensor("N", values=(-60, 60))),
    "gaussian": each(lambda x: np.exp(-x * x / 2), "y[i] = __expf(-0.5f * x[i] * x[i]);"),
    "fast-sine": each(lambda x: np.sin(x), "y[i] = __sinf(x[i]);"),
    "fast-log": each(lambda x: np.log(x), "y[i] = __logf(x[i]);", x=Tensor("N", values=(0, 10))),
    "root-of-anything": each(lambda x: np.sqrt(x), "y[i] = sqrtf(x[i]);"),
    "power": each(lambda x, p: x**p, "y[i] = __powf(x[i], p);", x=Tensor("N", values=(0.001, 50)), scalars={"p": 2.2}),
    "quotient": each(lambda x, z: x / z, "y[i] = __fdividef(x[i], z[i]);", more="z"),
    "difference-of-squares": each(lambda x, z: (x - z) * (x + z), "y[i] = x[i] * x[i] - z[i] * z[i];", more="z"),
    "axpby": each(lambda x, z, a, c: a * x + c * z, "y[i] = fmaf(a, x[i], c * z[i]);", more="z", scalars={"a": 2.0, "c": 0.0}),
    "laplacian": each(
        lambda x: np.diff(np.pad(x, 1, "edge"), 2), "y[i] = x[max(i - 1, 0)] - 2 * x[i] + x[min(i + 1, N - 1)];"
    ),
    "adam-step": each(
        lambda x, m, v, rate, eps: x - rate * m / (np.sqrt(v * v) + eps),
        "y[i] = x[i] - rate * m[i] / (sqrtf(v[i] * v[i]) + eps);",
        more="mv",
        scalars={"rate": 1e-3, "eps": 1e-8},
    ),
    "fraction": each(lambda x: x * 10 - np.floor(x * 10), "const float v = x[i] * 10; y[i] = v - floorf(v);", size=50000),
    "quantize": each(
        lambda x, step: np.clip(np.rint(x / step), -127, 127),
        "y[i] = max(-127, min(127, __float2int_rn(x[i] * (1 / step))));",
        size=200000,
        y=Tensor("N", dtype="int8"),
        scalars={"step": 0.02},
    ),
    "histogram-of-floats": each(
        lambda x: np.bincount((x * 100).astype(int), minlength=101)[:101],
        "atomicAdd(y + int(x[i] * 100), 1);",
        size=200000,
        x=Tensor("N", values=(0, 1)),
        y=Tensor(101, dtype="int32"),
        clear=True,
    ),
    "sum-by-atomics": each(lambda x: x.sum(), "atomicAdd(y, x[i]);", size=200000, y=ONE, clear=True),
    "mean-by-atomics": each(lambda x: x.mean(), "atomicAdd(y, x[i] / N);", size=100000, y=ONE, clear=True),
    "squared-error": each(
        lambda x, z: ((x - z) ** 2).mean(), "atomicAdd(y, (x[i] - z[i]) * (x[i] - z[i]) / N);", size=20000, more="z", y=ONE, clear=True
    ),
    "serial-dot": each(
        lambda x, z: x @ z, "if (i) return; float s = 0; for (int j = 0; j < N; ++j) s += x[j] * z[j]; *y = s;", size=50000, more="z", y=ONE
    ),
    "serial-scan": each(
        lambda x: np.cumsum(x), "if (i) return; float s = 0; for (int j = 0; j < N; ++j) y[j] = s += x[j];", size=50000
    ),
    "warp-scan": rows(
        lambda x: np.cumsum(x, 1),
        """float carry = 0;
        for (int j = t; j - t < N; j += 32) {
          float v = j < N ? row[j] : 0;
          for (int d = 1; d < 32; d *= 2) { const float up = __shfl_up_sync(FULL, v, d); if (t >= d) v += up; }
          if (j < N) y[b * N + j] = carry + v;
          carry += __shfl_sync(FULL, v, 31);
        }""",
        width=3000,
    ),
    "running-product": rows(
        lambda x: np.cumprod(x, 1), "float p = 1; for (int j = 0; j < N; ++j) y[b * N + j] = p *= row[j];", width=60, block=1
    ),
    "moving-average": rows(
        lambda x, N, keep: x @ np.triu((1 - keep) * keep ** np.abs(np.arange(N) - np.arange(N)[:, None])),
        "float s = 0; for (int j = 0; j < N; ++j) y[b * N + j] = s = keep * s + (1 - keep) * row[j];",
        block=1,
        scalars={"keep": 0.9},
    ),
    "softmax": rows(lambda x: softmax(x), SOFTMAX),
    "softmax-float16": rows(lambda x: softmax(x), SOFTMAX, dtype="float16"),
    "softmax-bfloat16": rows(lambda x: softmax(x), SOFTMAX, dtype="bfloat16"),
    "online-log-sum-exp": rows(
        lambda x: np.logaddexp.reduce(x, 1),
        """float top = -INFINITY, sum = 0;
        for (int j = 0; j < N; ++j) { const float next = fmaxf(top, row[j]); sum = sum * __expf(top - next) + __expf(row[j] - next); top = next; }
        y[b] = top + __logf(sum);""",
        y=PER_ROW,
        block=1,
    ),
    "layernorm": rows(lambda x: layernorm(x), LAYERNORM, width=2000),
    "layernorm-float16": rows(lambda x: layernorm(x), LAYERNORM, dtype="float16"),
    "welford": rows(
        lambda x: x.var(1),
        """float mean = 0, squares = 0;
        for (int j = 0; j < N; ++j) { const float d = row[j] - mean; mean += d / (j + 1); squares += d * (row[j] - mean); }
        y[b] = squares / N;""",
        y=PER_ROW,
        block=1,
    ),
    "rms-norm": rows(
        lambda x, eps: x / np.sqrt((x * x).mean(1, keepdims=True) + eps),
        """float s = 0; for (int j = t; j < N; j += 32) s += row[j] * row[j];
        s = rsqrtf(warp_sum(s) / N + eps); for (int j = t; j < N; j += 32) y[b * N + j] = row[j] * s;""",
        scalars={"eps": 1e-6},
    ),
    "last-argmax": rows(
        lambda x: x.argmax(1),
        "int best = 0; for (int j = 1; j < N; ++j) if (row[j] >= row[best]) best = j; y[b] = best;",
        y=Tensor("B", dtype="int32"),
        block=1,
    ),
    "drops-absent-lanes": rows(
        lambda x: x.max(1),
        """if (t >= N) return;
        float v = row[t];
        for (int d = 16; d; d /= 2) { const float other = __shfl_down_sync(FULL, v, d); if (t + d < N) v = fmaxf(v, other); }
        if (t == 0) y[b] = v;""",
        width=20,
        y=PER_ROW,
        when=["N <= 32"],
    ),
    "last-warp-of-a-few-lanes": rows(
        lambda x: x.sum(1),
        """__shared__ float sums[32];
        float v = 0; for (int j = t; j < N; j += 128) v += row[j];
        v = warp_sum(v); if (t % 32 == 0) sums[t / 32] = v;
        __syncthreads();
        if (t >= 4) return;
        v = sums[t]; v += __shfl_down_sync(15, v, 2); v += __shfl_down_sync(15, v, 1);
        if (t == 0) y[b] = v;""",
        y=PER_ROW,
        block=128,
    ),
    "computes-on-unset-padding": rows(
        lambda x: np.tanh(x[:, ::-1]),
        """__shared__ float tile[64];
        if (t < N) tile[N - 1 - t] = row[t];
        __syncthreads();
        const float v = tanhf(((volatile float*)tile)[t]);
        if (t < N) y[b * N + t] = v;""",
        width=50,
        block=64,
        when=["N <= 64"],
    ),
    "causal-mask": rows(
        lambda x, B, N: np.where(np.tri(B, N, dtype=bool), x / 8, -np.inf),
        "for (int j = t; j < N; j += 32) y[b * N + j] = j <= b ? row[j] * 0.125f : -INFINITY;",
    ),
    "long-product": Case(lambda x, w: x @ w, PRODUCT, grid="ceil_div(M * N, 64)", block=64, **MATRICES),
    "long-product-float16": Case(lambda x, w: x @ w, PRODUCT, grid="ceil_div(M * N, 64)", block=64, dtype="float16", **MATRICES),
}  # fmt: skip
