"""`weights-86.bin`, little-endian: a count of layers, then for each a count and that many float32.

It holds no names or shapes. A layer's weights come before its biases, and ReLU and pooling have a count of 0.
"""

from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np

from variants import UserError
from variants.model.operation import Array

WORD_BYTES = 4


def read_course_bin(
    path: Path, content: bytes, shapes: Mapping[str, tuple[int, ...]], network: str
) -> dict[str, Array]:
    blocks = [block for block in _blocks(path, content) if block.size]
    layers = [name.removesuffix(".weight") for name in shapes if name.endswith(".weight")]
    other_network = f"{path} is not for {network}"
    if len(blocks) != len(layers):
        raise UserError(f"{other_network}: it has weights for {len(blocks)} layers, not {len(layers)}.")
    weights = {}
    for layer, block in zip(layers, blocks, strict=True):
        shape = shapes[f"{layer}.weight"]
        size, is_conv, has_bias = prod(shape), len(shape) == 4, f"{layer}.bias" in shapes
        needed = size + shape[0] * has_bias
        # The course's file has conv biases, which its kernels ignore.
        if block.size != needed and not (is_conv and block.size == size + shape[0]):
            raise UserError(f"{other_network}: it has {block.size:,} values for {layer}, not {needed:,}.")
        weights[f"{layer}.weight"] = block[:size].reshape(shape)
        if has_bias:
            weights[f"{layer}.bias"] = block[size:]
    return weights


def _blocks(path: Path, content: bytes) -> list[Array]:
    position = 0

    def take(count: int, dtype: str, what: str) -> Array:
        nonlocal position
        start, position = position, position + count * WORD_BYTES
        if position > len(content):
            raise UserError(f"{path} is cut short: it ends within {what}. Copy or download it again.")
        return np.frombuffer(content, dtype, count, start)

    blocks = []
    for layer in range(1, take(1, "<u4", "its header").item() + 1):
        count = take(1, "<u4", f"the count of layer {layer}").item()
        blocks.append(take(count, "<f4", f"the {count:,} values that layer {layer} claims"))
    if position < len(content):
        raise UserError(f"{path} holds more than its counts claim. Copy or download it again.")
    return blocks
