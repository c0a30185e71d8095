"""A binary loaded on a device, with the workspaces that it needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tuner.compile import Binary
from tuner.devices.base import Buffer, Device
from tuner.verdict import Rejected
from variants.source import Launch

Buffers = Mapping[str, Buffer]
SHOWN_NOTES = 2


class Program:
    """`bind` once for each set of weights, then `run` once for each input."""

    def __init__(self, device: Device, binary: Binary) -> None:
        self.binary = binary
        self.source = source = binary.source
        self._device = device
        self.module = device.load(binary)
        self._given = {
            tensor.name for tensor in source.problem.with_role("input", "weight") if not tensor.is_updated
        }
        self._read_only = self._given.union(source.prepared)
        self._scratch = self._allocate([name for name in source.workspaces if name not in source.prepared])

    def bind(self, tensors: Buffers) -> dict[str, Buffer]:
        """Prepares the weights. Returns the tensors and the workspaces, for `run`."""
        buffers = {**tensors, **self._scratch, **self._allocate(self.source.prepared)}
        self.prepare(buffers)
        return buffers

    def prepare(self, buffers: Buffers) -> None:
        """Constant memory belongs to the module, so it holds the weights that were prepared last."""
        for launch in self.source.prepare:
            self._fill_constants(launch, buffers)
            self._launch(launch, buffers, self._given)
        for launch in self.source.launches:
            self._fill_constants(launch, buffers)

    def run(self, buffers: Buffers) -> None:
        for launch in self.source.launches:
            self._launch(launch, buffers, self._read_only)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Adds to a failure what the device noticed on the way."""
        try:
            yield
        except Rejected as rejected:
            lines = [rejected.message, *self.module.notes()[:SHOWN_NOTES]]
            raise Rejected(rejected.status, "\n".join(lines)) from None

    def _launch(self, launch: Launch, buffers: Buffers, read_only: set[str]) -> None:
        for name in launch.clear:
            buffers[name].clear()
        self.module.launch(launch, buffers, read_only)

    def _fill_constants(self, launch: Launch, buffers: Buffers) -> None:
        for symbol, name in launch.constants:
            self.module.set_constant(symbol, buffers[name])

    def _allocate(self, names: list[str]) -> dict[str, Buffer]:
        source = self.source
        buffers = {n: self._device.allocate(source.workspaces[n], source.dtype_of(n).type) for n in names}
        for name in buffers.keys() & source.zeroed:
            buffers[name].clear()
        return buffers
