"""Tensor maps in the driver's encoding."""

import ctypes
from typing import Any

import numpy as np
from cuda.bindings import driver

from variants.header.tensor_map import SWIZZLES, TensorMap

DATA_TYPES = {"float16": "FLOAT16", "bfloat16": "BFLOAT16", "float32": "FLOAT32", "float64": "FLOAT64"}
SMALL_TENSOR_BYTES = 2**17


def data_type(tensor_map: TensorMap, dtype: np.dtype[Any]) -> str:
    name = "TFLOAT32" if tensor_map.tf32 else DATA_TYPES.get(dtype.name, f"UINT{8 * dtype.itemsize}")
    return f"CU_TENSOR_MAP_DATA_TYPE_{name}"


def encode(tensor_map: TensorMap, address: int, dtype: np.dtype[Any]) -> bytes:
    """The launcher that `export` writes does the same in C++."""
    tensor = (
        getattr(driver.CUtensorMapDataType, data_type(tensor_map, dtype)),
        len(tensor_map.sizes),
        address,
        [driver.cuuint64_t(size) for size in tensor_map.sizes],
        [driver.cuuint64_t(stride * dtype.itemsize) for stride in tensor_map.strides or (0,)],
    )
    copy = (
        [driver.cuuint32_t(step) for step in tensor_map.steps],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle(SWIZZLES.index(tensor_map.swizzle)),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,  # which gives zeros
    )
    if tensor_map.is_im2col:
        corners = list(tensor_map.lower), list(tensor_map.upper)
        status, encoded = driver.cuTensorMapEncodeIm2col(*tensor, *corners, *tensor_map.box, *copy)
    else:
        box = [driver.cuuint32_t(length) for length in tensor_map.box]
        status, encoded = driver.cuTensorMapEncodeTiled(*tensor, box, *copy)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"The driver refuses the tensor map of {tensor_map.of}: {status.name}")
    words = np.frombuffer(ctypes.string_at(encoded.getPtr(), 128), np.uint64).copy()
    is_small = tensor_map.reach * dtype.itemsize < SMALL_TENSOR_BYTES
    if tensor_map.is_im2col and is_small and driver.cuDriverGetVersion()[1] <= 13010:
        words[1] &= ~np.uint64(1 << 21)  # these drivers set a bit that is wrong for small tensors
    return words.tobytes()
