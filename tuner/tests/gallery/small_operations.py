"""Builds an operation and a kernel for it from a few lines each."""

import numpy as np

from variants import Problem, Tensor, load_variant
from variants.model.operation import operation

HELPERS = """
#include <cfloat>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define FULL 0xffffffff
__device__ inline float warp_sum(float v) { for (int d = 16; d; d /= 2) v += __shfl_xor_sync(FULL, v, d); return v; }
__device__ inline float warp_max(float v) { for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(FULL, v, d)); return v; }
"""
C_TYPES = {None: "real", "int8": "signed char", "uint8": "unsigned char", "int16": "short", "int32": "int"}


class Case:
    """The kernel's parameters are the outputs, the inputs, the weights, the scalars and the sizes, by name."""

    def __init__(self, reference, body, *, grid, block, clear=False, dtype="float32", when=(), **declared):
        self.reference, self.body, self.declared, self.dtype = reference, body, declared, dtype
        self.launch = f'grid = ["{grid}"]\nblock = [{block}]\n' + ('clear = ["y"]\n' if clear else "")
        self.when = list(when)

    def load(self, name, folder):
        """Returns the problem and the variant."""
        self.reference.__name__ = name.replace("-", "_")
        defined = operation(**self.declared)(self.reference)
        parameters = {
            key: f"{'' if role == 'output' else 'const '}{C_TYPES[tensor.dtype]}*"
            for key, (role, tensor) in defined.declared.items()
        }
        parameters |= {key: type(value).__name__ for key, value in defined.scalars.items()}
        parameters |= dict.fromkeys(self.declared["sizes"], "int")
        is_plain = self.dtype == "float32"
        header = f"when = {self.when}\n" + ("" if is_plain else f'dtype = ["{self.dtype}"]\n')
        alias = "using real = float;" if is_plain else ""
        signature = ", ".join(f"{c_type} {key}" for key, c_type in parameters.items())
        (path := folder / f"{name}.cu").write_text(
            f'/* kernellab\nop = "{defined.name}"\n{header}[[launch]]\nkernel = "k"\nargs = {list(parameters)}\n'
            f"{self.launch}*/{HELPERS}{alias}\n__global__ void k({signature}) {{\n{self.body}\n}}\n"
        )
        return Problem.of(defined, {}, dtype=self.dtype), load_variant(path)


def each(reference, statement, size=3000, x=None, y=None, more=(), **options):
    """One thread for each element `i`."""
    inputs = {"x": x or Tensor("N"), **{name: Tensor("N") for name in more}}
    body = f"const int i = blockIdx.x * 128 + threadIdx.x;\nif (i >= N) return;\n{statement}"
    shapes = {"sizes": {"N": size}, "inputs": inputs, "outputs": {"y": y or Tensor("N")}}
    return Case(reference, body, grid="ceil_div(N, 128)", block=128, **shapes | options)


def rows(reference, body, width=300, x=None, y=None, block=32, **options):
    """One block for each `row` of x. `t` is the thread."""
    start = "const int t = threadIdx.x, b = blockIdx.x;\nconst auto* row = x + b * N;\n"
    shapes = {"sizes": {"B": 6, "N": width}, "inputs": {"x": x or Tensor("B", "N")}}
    shapes["outputs"] = {"y": y or Tensor("B", "N")}
    return Case(reference, start + body, grid="B", block=block, **shapes | options)


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def layernorm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
