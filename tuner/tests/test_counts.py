"""Counts on the emulator, against numbers worked out by hand."""

import pytest
from pytest import approx

from tuner.predict import predict
from tuner.predict.cards import Card
from tuner.predict.counts import totals
from tuner.predict.sampling import count
from tuner.verdict import Rejected, Status
from variants import Problem, load_variant, render

HEADER = """/* kernellab
op = "relu"
[workspace]
big = "{big}"
[[launch]]
kernel = "run"
args = ["y", "x", "big", "{given}"]
block = [{threads}]
grid = [{blocks}]
*/
__global__ void run(float* y, const float* x, float* big, int given) {{
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
"""
FIRST_LINE = HEADER.count("\n") + 1
H100 = Card.published("NVIDIA H100")


@pytest.fixture
def source(tmp_path):
    def make(code, given=1, threads=32, blocks=1, big=1):
        (path := tmp_path / "mine.cu").write_text(HEADER.format(**locals()) + code + "\n}\n")
        return render(load_variant(path), Problem.parse("relu:N=1048576", 1))

    return make


def tally(source, kind):
    """Of the whole kernel, for one block."""
    (counts,) = count(source)
    found = [each for each in counts.tallies if each.kind == kind]
    return {field: sum(getattr(each, field) for each in found) for field in found[0]._fields[2:-2]}


def shared(element, index="t * given"):
    return f"""__shared__ {element} s[1024];
      for (int j = t; j < 1024; j += 32) s[j] = (({element}*)x)[j];
      __syncthreads();
      (({element}*)y)[t] = s[{index}];"""


@pytest.mark.parametrize(
    ("stride", "ways"), [(0, 1), (1, 1), (2, 2), (3, 1), (8, 8), (12, 4), (32, 32), (33, 1)]
)
def test_a_stride_conflicts_by_its_common_divisor_with_32(source, stride, ways):
    loads = tally(source(shared("float"), stride), "shared_load")
    assert (loads["instructions"], loads["wavefronts"], loads["ideal_wavefronts"]) == (1, ways, 1)


@pytest.mark.parametrize(("stride", "wavefronts"), [(0, 2), (1, 4), (2, 8), (8, 32)])
def test_vectors_go_through_the_banks_by_quarter_warps(source, stride, wavefronts):
    assert tally(source(shared("float4"), stride), "shared_load")["wavefronts"] == wavefronts


@pytest.mark.parametrize(
    ("stride", "wavefronts"), [(0, 32), (1, 1), (4, 4), (33, 1)]
)  # as Nsight Compute counts on an H200
def test_an_asynchronous_copy_reads_through_the_banks_too(source, stride, wavefronts):
    code = """__shared__ float s[32];
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;"
                   :: "r"(unsigned(__cvta_generic_to_shared(s + t))), "l"(x + t * given) : "memory");
      y[t] = s[t];"""
    assert tally(source(code, stride), "async_copy")["wavefronts"] == wavefronts


@pytest.mark.parametrize(("to", "start", "wavefronts", "sectors"), [
    ("t", "t", 4, 16),
    ("t + 1", "t", 12, 20),
    ("t + 3", "t", 16, 20),
    ("t + 4", "t", 8, 16),
    ("t + 5", "t + 5", 7, 17),
    ("t ^ t / 8", "t", 4, 16),
    ("t / 10 * 11 + t % 10", "t", 12, 19),
    ("2 * t", "t", 32, 32),
])  # fmt: skip
def test_a_copy_past_l1_is_split_at_the_lines_of_both_sides(source, to, start, wavefronts, sectors):
    """The numbers are Nsight Compute's, on an H200."""
    code = f"""__shared__ __align__(128) float4 s[64];
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;"
                   :: "r"(unsigned(__cvta_generic_to_shared(s + ({to})))), "l"(x + 4 * ({start})) : "memory");
      y[t] = s[{to}].x;"""
    copies = tally(source(code), "async_copy")
    assert (copies["wavefronts"], copies["sectors"]) == (wavefronts, sectors)


@pytest.mark.parametrize(("third", "stores"), [("f32 [%0+320], %1", 3), ("v2.f32 [%0+320], {%1, %1}", 2)])
def test_a_vector_proves_its_pointer_aligned_for_neighbouring_words(source, third, stores):
    """As the assembler's output for sm_90 has it."""
    code = f"""asm volatile("st.global.f32 [%0], %1; st.global.f32 [%0+4], %1; st.global.{third};"
                            :: "l"(y + given * t), "f"(x[t]));"""
    assert tally(source(code, 2), "global_store")["instructions"] == stores


@pytest.mark.parametrize(("start", "loads"), [("4 * t", 1), ("2 * t", 2), ("given * t", 4)])
def test_neighbouring_words_merge_only_where_their_alignment_is_known(source, start, loads):
    code = f"""__shared__ float s[256];
      for (int j = t; j < 256; j += 32) s[j] = x[j];
      __syncthreads();
      const float* p = s + {start};
      y[t] = p[0] + p[1] + p[2] + p[3];"""
    assert tally(source(code, 4), "shared_load")["instructions"] == loads


@pytest.mark.parametrize(
    ("stride", "sectors", "lines"), [(0, 1, 1), (1, 4, 1), (2, 8, 2), (8, 32, 8), (99, 32, 32)]
)
def test_sectors_and_cache_lines_of_a_request(source, stride, sectors, lines):
    loads = tally(source("y[t] = x[t * given];", stride), "global_load")
    assert (loads["sectors"], loads["cache_lines"], loads["l2_sectors"]) == (sectors, lines, sectors)


def test_what_a_block_reads_again_comes_from_l1(source):
    loads = tally(source("y[t] = x[t] + x[t + given];"), "global_load")
    assert (loads["sectors"], loads["l2_sectors"]) == (4 + 5, 5)


def test_a_few_blocks_stand_for_the_whole_launch(source):
    found = totals(count(source("y[i] = 3 * x[i] + 1; __syncthreads();", threads=256, blocks=4096)))
    warps = 4096 * 8
    assert (found["blocks"], found["counted_blocks"]) == (4096, 32)
    assert (found["float_instructions"], found["barrier_instructions"]) == (warps, warps)
    assert (found["global_requests"], found["global_sectors"]) == (2 * warps, 8 * warps)
    assert (found["read_bytes"], found["written_bytes"]) == (4 * 2**20, 4 * 2**20)


@pytest.mark.parametrize("width", [2, 3, 4, 5, 8])
def test_the_sample_meets_the_edge_tiles_in_proportion(source, width):
    kernel = source("if (blockIdx.x % given == given - 1) y[i] = 1;", width, blocks=width * 1237)
    assert 32 * tally(kernel, "global_store")["instructions"] == approx(32 / width, abs=1)


@pytest.mark.parametrize(("limit", "splits", "lanes"), [(40, 1, 40), (32, 0, 32)])
def test_divergence(source, limit, splits, lanes):
    kernel = source("if (t < given) y[t] = x[t];", limit, threads=64)
    assert (tally(kernel, "branch")["divergent"], tally(kernel, "global_store")["lanes"]) == (splits, lanes)


def test_atomics_on_one_address_collide(source):
    assert tally(source("atomicAdd(y + t / given, x[t]);", 8), "global_atomic")["collisions"] == 7


@pytest.mark.parametrize(("code", "waits"), [("x[t] + x[t + 4096]", 1), ("x[4096 + int(x[t])]", 2)])
def test_only_dependent_loads_wait_in_turn(source, code, waits):
    assert count(source(f"y[t] = {code};"))[0].chain_misses == waits


def test_an_index_that_overflows_only_in_the_last_block(source):
    code = "big[int(blockIdx.x) * given + t] = 1;"
    assert count(source(code, 2**16, blocks=2**15, big=2**31))
    with pytest.raises(
        Rejected, match=rf"block \(32768, 0, 0\) writes out of bounds at .*mine.cu:{FIRST_LINE}"
    ) as caught:
        count(source(code, 2**16, blocks=2**15 + 1, big=2**31 + 32))
    assert caught.value.status is Status.CRASH


def test_waiting_for_another_block_is_not_the_kernels_fault(source):
    code = "if (blockIdx.x == 0) atomicExch((int*)big, 1); else while (!atomicAdd((int*)big, 0)) {}"
    assert count(source(code, blocks=100))
    with pytest.raises(Rejected, match="counted one at a time") as caught:
        count(source(code.replace("== 0", "== 99"), blocks=100))
    assert caught.value.status is Status.NOT_CHECKED


def test_advice_names_the_line_and_its_share(source):
    code = """__shared__ float s[2048];
      for (int j = t; j < 2048; j += 256) s[j] = j;
      __syncthreads();
      float sum = 0;
      for (int j = 0; j < 200; ++j) sum += s[t % 32 * given + j];
      y[i] = sum;"""
    slow, fast = (predict(source(code, stride, threads=256, blocks=4096), H100) for stride in (8, 9))
    assert slow.advice[0].startswith(f"At mine.cu:{FIRST_LINE + 4}, which takes 9")
    assert "% of the predicted time, an access has 8-way bank conflicts on average. " in slow.advice[0]
    assert not any("conflict" in advice for advice in fast.advice)
    assert sum(line.time_us for line in slow.lines) == approx(slow.time_us, rel=0.02)
    # One wavefront a cycle on each of 132 multiprocessors.
    assert (slow.limit, slow.time_us) == (
        "L1 and shared memory",
        approx(4096 * 8 * 200 * 8 / 132 / 1980, rel=0.25),
    )


def test_a_copy_takes_as_long_as_the_cards_memory_needs(source):
    copy = source("((float4*)y)[i] = ((float4*)x)[i];", threads=256, blocks=1024)
    found = predict(copy, Card.published("Tesla T4"))
    assert (found.limit, found.time_us) == ("memory bandwidth", approx(8 * 2**20 / (0.89 * 320e3), rel=0.2))


@pytest.mark.parametrize(("index", "is_named"), [("(t + j) % given", True), ("t % given + j", False)])
def test_a_division_gets_advice_only_inside_the_loop(source, index, is_named):
    code = f"float sum = 0; for (int j = 0; j < given; ++j) sum += x[{index}]; y[i] = sum;"
    advice = predict(source(code, 300, threads=256, blocks=528), H100).advice
    assert any("division" in each for each in advice) == is_named
