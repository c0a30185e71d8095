"""Launches on PyTorch's current stream, which may start before the kernel ahead of them has ended."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from cuda.bindings import driver
from cupy.cuda import runtime

from kernellab.pytorch import overlap
from tuner.compile import Binary
from tuner.devices.base import Buffer
from tuner.devices.cuda.device import CudaModule
from variants.source import Launch


class StreamModule(CudaModule):
    def __init__(self, binary: Binary) -> None:
        super().__init__(binary.cubin, binary.parameters)
        source = binary.source
        self._waiting = source.launches if overlap.WAIT in source.text else ()
        for launch in (*source.prepare, *source.launches):
            self.allow_shared(launch.kernel, launch.shared)

    def set_constant(self, symbol: str, values: Buffer) -> None:
        address, stream = self._module.get_global_var(self._symbols[symbol]), torch.cuda.current_stream()
        runtime.memcpyAsync(
            address, values.address, values.nbytes, runtime.memcpyDeviceToDevice, stream.cuda_stream
        )

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
        config.sharedMemBytes = launch.shared
        config.hStream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
        if overlap.is_on.get() and launch in self._waiting and not launch.clear:
            early = driver.CUlaunchAttribute()
            early.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            early.value.programmaticStreamSerializationAllowed = 1
            config.attrs, config.numAttrs = [early], 1
        values = self.arguments(launch, buffers)
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        function = driver.CUfunction(self.function(launch.kernel).ptr)
        (status,) = driver.cuLaunchKernelEx(config, function, pointers.ctypes.data, 0)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"The driver refuses to launch {launch.kernel}: {status.name}")
