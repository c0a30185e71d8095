"""An exported file's self-check: inputs that C and NumPy make alike, and what must come of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tuner.devices.twin import twin_code
from variants import Problem, UserError
from variants.model.tensor import Array, SizedTensor

POOL = 251  # values that stand in the file for a tensor whose test data is not just random numbers
SAMPLES = 500  # of each output, where the reference cannot run on the GPU
MAX_DRAWS = 20


@dataclass(frozen=True)
class SelfCheck:
    seeds: Mapping[str, int]  # of the inputs and weights
    pools: Mapping[str, list[float]]
    twin: str | None  # the reference as a kernel, which lets every element be checked
    samples: Mapping[str, list[tuple[int, float]]]  # without it: positions, and the reference's values there


def self_check_of(problem: Problem) -> SelfCheck:
    given, twin = problem.with_role("input", "weight"), twin_code(problem)
    for draw in range(MAX_DRAWS):
        generator = np.random.default_rng(draw)
        seeds = {tensor.name: draw * len(given) + index for index, tensor in enumerate(given)}
        pools = {
            t.name: _rounded(problem, t, np.broadcast_to(t.draw(generator, t.shape), t.shape).flat[:POOL])
            for t in given
            if t.draw
        }
        listed = {name: pool.tolist() for name, pool in pools.items()}
        if twin:
            return SelfCheck(seeds, listed, twin, {})
        arrays = {t.name: _rounded(problem, t, _values(t, seeds[t.name], pools.get(t.name))) for t in given}
        if problem.operation.is_clear_cut(problem.shape, arrays):
            outputs = problem.reference(arrays)
            return SelfCheck(seeds, listed, None, {n: _sample(y, generator) for n, y in outputs.items()})
    raise UserError(f"{problem} has too many near ties for a self-check. Use a smaller --batch.")


def _values(tensor: SizedTensor, seed: int, pool: Array | None) -> Array:
    """Returns the same values that `test_data` in templates/self_check.cu.j2 makes."""
    if pool is not None and len(pool) == tensor.size:
        return pool.reshape(tensor.shape)
    bits = np.arange(tensor.size, dtype=np.uint64) + np.uint64((seed << 40) + 1)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(32)
    bits = (bits >> np.uint64(40)).reshape(tensor.shape)
    if pool is not None:
        return np.asarray(pool[bits % np.uint64(len(pool))])
    return np.asarray((bits / 2**23 - 1) * (tensor.scale * 3**0.5), np.float32)


def _rounded(problem: Problem, tensor: SizedTensor, values: Array) -> Array:
    stored = values.astype(problem.dtype_of(tensor))
    return stored if tensor.is_integer else stored.astype(np.float64)


def _sample(output: Array, generator: np.random.Generator) -> list[tuple[int, float]]:
    if not np.isfinite(output).all():
        raise UserError("The reference gives NaN or infinity. Give the inputs' Tensor `values=(low, high)`.")
    positions = np.sort(generator.choice(output.size, min(output.size, SAMPLES), replace=False))
    return list(zip(positions.tolist(), np.ravel(output)[positions].astype(float).tolist(), strict=True))
