"""Operands for each of PTX's types: its edge values in all pairs, and then seeded random ones."""

import math
import random
import re
from functools import cache

import ml_dtypes
import numpy as np

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


@cache
def parts(name):
    """The element, its bits and their count: f16, 16 and 2 for f16x2."""
    element, count = re.fullmatch(r"(.+?)(?:x(\d))?", name).groups(1)
    if element in FLOATS:
        return element, 8 * np.dtype(FLOATS[element]).itemsize, int(count)
    return element, 1 if element == "pred" else int(element[1:]), int(count)


def elements(words, name):
    """The floats in 64-bit words, one row for each part of a pair."""
    element, bits, count = parts(name)
    return (
        np.array([words >> bits * index for index in range(count)])
        .astype(f"u{bits // 8}")
        .view(FLOATS[element])
    )


@cache
def edges(element, bits):
    top = 1 << bits - 1
    if element not in FLOATS:
        small = [0, 1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 127, 128, 255, 256, -1, -2, -128, -129]
        large = [
            top,
            top + 1,
            top - 1,
            top // 3,
            2**15,
            2**16 - 1,
            2**23,
            2**24 + 1,
            2**31,
            2**32 - 1,
            2**53 + 1,
        ]
        return [value % (2 * top) for value in small + large]
    step = 1 << ml_dtypes.finfo(FLOATS[element]).nmant
    infinity, one = top - step, top // 2 - step
    # Ties, and the limits of narrower types.
    numbers = [
        0.5,
        1.5,
        2.5,
        1 + 2**-8,
        1 + 2**-11,
        127.5,
        255.5,
        448,
        65504,
        65520,
        2**-25,
        2**31,
        2**32,
        2**63,
    ]
    with np.errstate(over="ignore"):
        rounded = np.array(numbers, float).astype(FLOATS[element]).view(f"u{bits // 8}").tolist()
    signed = [0, 1, step - 1, step, one - 1, one, one + 1, infinity - 1, infinity, *rounded[:3], rounded[-3]]
    return [*signed, *(value | top for value in signed), *rounded[3:], infinity + 1, top - 1]


def ordinary(element, bits, generator):
    """Floats are within a factor of 16 from 1."""
    if element not in FLOATS:
        return generator.getrandbits(bits)
    fraction = ml_dtypes.finfo(FLOATS[element]).nmant
    exponent = (1 << bits - fraction - 2) - 5 + generator.getrandbits(3)
    return generator.getrandbits(1) << bits - 1 | exponent << fraction | generator.getrandbits(fraction)


@cache
def operand(name, position, threads, is_tame):
    """A matrix's operands are tame: they have few edge values, since one NaN hides a whole row."""
    element, bits, count = parts(name)
    generator, pool = random.Random(f"{name} {position}"), edges(element, bits)

    def draw(thread, part):
        if is_tame:
            kind = 0 if thread >= threads // 2 and generator.random() < 0.01 else 3
        elif thread < len(pool) ** 2 < threads and position < 2 and part == 0:
            return pool[thread // len(pool) ** position % len(pool)]
        else:
            kind = generator.getrandbits(2)
        if kind == 0:
            return pool[math.floor(generator.random() * len(pool))]
        if kind == 1:
            return generator.getrandbits(bits) >> (
                0 if element in FLOATS else generator.getrandbits(6) % bits
            )
        return ordinary(element, bits, generator)

    words = [sum(draw(thread, part) << bits * part for part in range(count)) for thread in range(threads)]
    return np.array(words, np.uint64)
