"""What nvcc compiles, `build` compiles; and the cache mends itself."""

import re

import pytest

from tuner.compile import build, host
from tuner.verdict import Rejected, Status
from variants import Problem, UserError, load_variant, render

HEADER = """/* kernellab
op = "gemm"
[params]
T = [32]
[[launch]]
kernel = "k"
args = {args}
block = ["T"]
grid = [1]
*/
"""
FIRST_LINE = HEADER.count("\n") + 1


@pytest.fixture
def built(tmp_path):
    def build_text(code, args=("y",)):
        (path := tmp_path / "mine.cu").write_text(HEADER.format(args=list(args)) + code)
        problem = Problem.parse("gemm:K=8,N=8", 2)
        return build(render(load_variant(path, "gemm"), problem), line_numbers=True)

    return build_text


def kernel(body, above=""):
    return f"{above}\n__global__ void k(float* y) {{ {body} }}\n"


@pytest.mark.parametrize(
    ("above", "body", "instruction"),
    [
        ("#include <cuda_fp16.h>", "y[0] = __float2half(y[T]);", "cvt.rn.f16.f32"),
        ('#include "cuda_bf16.h"', "y[0] = __float2bfloat16(y[1]);", "cvt.rn.bf16.f32"),
        ("#include <cooperative_groups.h>", "cooperative_groups::this_thread_block().sync();", "bar"),
        ("#include <mma.h>", "using namespace nvcuda::wmma; fragment<accumulator, 16, 16, 16, float> f = {};"
         "y[0] = f.num_elements;", "0f41000000|1090519040"),
        ("#include <cuda/pipeline>", "__shared__ float s; auto p = cuda::make_pipeline();"
         "cuda::memcpy_async(&s, y, 4, p);", "cp.async"),
        ("#include <cub/block/block_reduce.cuh>", "y[0] = cub::BlockReduce<float, T>().Sum(y[1]);", "shfl"),
        ("", "uint a = T; uint32_t b = a; y[b] = -FLT_MAX;", "0fFF7FFFFF|-8388609"),
        ("", "constexpr float top = INFINITY; y[0] = top;", "0f7F800000|2139095040"),
        ("#undef T\n#define T 3\n#include <cstdio>", "static_assert(T == 3); y[0] = 1;", "st.global"),
        ("", "y[0] = [&](int a, auto b) { return y[a] / b; }(1, y[2]);", "div.rn"),
        ("typedef unsigned long long uint64_t;", "y[0] = uint64_t(y[1]);", "cvt.rzi.u64"),
        ("#include <cmath>\n#include <algorithm>", "y[0] = std::sqrt(std::max(y[1], 1.f));", "sqrt.rn"),
        ("#include <cuda.h>\n#include <iostream>", "y[0] = sizeof(CUtensorMap);", "0f43000000|1124073472"),
    ],
)  # fmt: skip
def test_everyday_cuda_compiles(built, above, body, instruction):
    assert re.search(instruction, built(kernel(body, above)).cubin.ptx)


def test_errors_keep_their_lines_after_includes(built):
    above = "#include <cstdio>\n#if 0\n#include <mma.h>\n#endif\n/*\n#include <mma.h>\n*/"
    with pytest.raises(Rejected, match=rf"mine.cu:{FIRST_LINE + 7}: .*nowhere"):
        built(kernel("y[0] = nowhere;", above))


def test_a_missing_header_is_named(built):
    with pytest.raises(Rejected, match=rf"mine.cu:{FIRST_LINE}: .*absent.h") as caught:
        built(kernel("", '#include "absent.h"'))
    assert caught.value.status is Status.COMPILE_ERROR


@pytest.mark.parametrize("suffix", [".cubin", ".ptx", ".facts"])
def test_a_truncated_cache_entry_is_built_again(built, suffix, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELLAB_CACHE", str(tmp_path / "cache"))
    path = built(kernel("y[0] = 1;")).cubin.path.with_suffix(suffix)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    built(kernel("y[0] = 1;"))
    assert path.read_bytes() == whole


def test_scalars_have_the_types_of_the_parameters(built):
    types = "const volatile float*, size_t, const float, double, bool, short, __half, __nv_bfloat16, Mode"
    code = f"#include <cuda_bf16.h>\nenum class Mode {{}};\n__global__ void k({types}) {{}}"
    found = built(code, ["y", 2**40, *[1] * 7]).parameters["k"]
    assert " ".join(map(str, found)) == "None uint64 float32 float64 bool int16 float16 bfloat16 int32"


@pytest.mark.parametrize(
    ("code", "args", "says"),
    [
        ("__global__ void k(int) {}", [2**31], "2,147,483,648.*unlike int32"),
        ("__global__ void k(unsigned char) {}", [256], "unlike uint8"),
        ("__global__ void k(int2) {}", [1], "is a number"),
        ("__global__ void k(int*) {}", ["y"], r"must be a float\*"),
        ("__global__ void k(size_t) {}", ["y"], r"must be a float\*"),
        ("__global__ void k() {}", ["y"], "another number: 0"),
        ("__global__ void k(float*);", ["y"], "k is declared, but not defined"),
        ("__device__ void k(float*) {}", ["y"], "__global__"),
    ],
)
def test_a_kernel_that_does_not_fit_its_header(built, code, args, says):
    with pytest.raises(Rejected, match=says):
        built(code, args)


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("kill -9 $$", "Killed"),
        ("echo 'c++: fatal error: Killed signal terminated program cc1plus' >&2; exit 1", "Killed"),
        ("echo \"c++: fatal error: cannot execute 'as'\" >&2; exit 1", "cannot execute"),
        ("echo 'error writing: No space left on device' >&2; exit 1", "Make room"),
    ],
)
def test_a_fault_of_the_machine_is_no_verdict(script, says, tmp_path, monkeypatch):
    host.version()
    (compiler := tmp_path / "c++").write_text(f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(UserError, match=says):
        host.compile_object("int never_compiled;", [])
