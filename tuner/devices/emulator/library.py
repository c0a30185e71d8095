"""The runtime's interface, as runtime/emulator.h declares it."""

import ctypes
import struct
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache

from tuner.compile import for_emulator
from tuner.verdict import Status
from variants.header.tensor_map import TensorMap

FAILURES = {1: Status.CRASH, 2: Status.WRONG, 3: Status.NOT_CHECKED, 4: Status.INVALID, 5: Status.CRASH}
TENSOR_MAP_MARK = 0x50414D54
PTX_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64", "int32": "s32"}


class EmuLaunch(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32 * 3) for name in ("grid", "block", "cluster")),
        *((name, c_uint32) for name in ("shared_bytes", "cooperative", "multiprocessors", "item_bytes")),
        ("parameters", c_char_p),
    )


class EmuKernel(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("parameter_count", "parameter_bytes")),
        *((name, POINTER(c_uint32)) for name in ("offsets", "sizes")),
        *((name, c_uint32) for name in ("shared_bytes", "max_threads")),
        ("cluster", c_uint32 * 3),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(for_emulator.runtime()))
    signatures: dict[str, list[type | None]] = {  # the result comes first
        "load": [c_void_p, c_char_p],
        "unload": [None, c_void_p],
        "map": [None, c_char_p, c_uint64, c_void_p, c_size_t, c_int, c_int],
        "unmap": [None, c_uint64],
        "storage": [c_void_p, c_uint64, c_size_t],
        "symbol": [c_uint64, c_void_p, c_char_p, POINTER(c_size_t)],
        "kernel": [c_int, c_void_p, c_char_p, POINTER(EmuKernel)],
        "launch": [c_int, c_void_p, c_char_p, POINTER(EmuLaunch)],
        "count": [c_int, c_void_p, c_char_p, POINTER(EmuLaunch)],
        "message": [c_char_p],
        "notes": [c_char_p],
        "unchecked": [c_char_p],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(loaded, f"emu_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def encode_tensor_map(described: TensorMap, address: int, dtype: str, itemsize: int) -> bytes:
    """An EmuTensorMap."""

    def five(*values: int) -> tuple[int, ...]:
        return (*values, 0, 0, 0, 0, 0)[:5]

    return struct.pack(
        "6Q6I20h4B8s",
        address,
        *five(*(stride * itemsize for stride in (1, *described.strides))),
        TENSOR_MAP_MARK,
        *five(*described.sizes),
        *five(*described.box),
        *five(*described.steps),
        *five(0, *described.lower),
        *five(0, *described.upper),
        *(len(described.sizes), described.swizzle, described.is_im2col, described.tf32),
        PTX_TYPES.get(dtype, f"u{8 * itemsize}").encode(),
    )
