"""A binary loaded on a device, with the workspaces that it needs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy

from tuner.compile import Binary
from tuner.compile.ptx import code_of
from tuner.devices.base import Buffer, Device
from tuner.verdict import Rejected
from variants.source import Launch, Source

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
        }.difference(source.problem.operation.unchecked)
        self._read_only = self._given.union(source.prepared)
        self._scratch = self._allocate([name for name in source.workspaces if name not in source.prepared])

    @property
    def ptx(self) -> str:
        """The code of the kernels that it launches, and of what they call."""
        return code_of(self.binary.cubin.ptx, self.module.launched_kernels() or self.binary.kernel_symbols)

    @property
    def precision(self) -> str:
        return self.module.precision(self.ptx)

    @property
    def variations(self) -> list[Source]:
        """Its source with other scalars, unless a parameter of an integer type would cut one short."""

        def fits(launch: Launch) -> bool:
            pairs = zip(launch.args, self.binary.parameters.get(launch.kernel, ()), strict=False)
            return not any(isinstance(arg, float) and dtype and dtype.kind in "iub" for arg, dtype in pairs)

        return [other for other in self.source.variations if all(map(fits, other.prepare + other.launches))]

    def with_source(self, source: Source) -> "Program":
        """Returns a program with other launches of the same code, in this one's module and workspaces."""
        other = copy(self)
        other.source, other.module = source, self.module.with_source(source)
        return other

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

    def run_in_turn(self, bound: Sequence[Buffers], runs: int) -> None:
        """Repeats host code, for timing. `module.collect` then brings its outputs into the buffers."""
        (launch,) = self.source.launches
        with self.module.undisturbed():
            for index in range(runs):
                self.module.queue(launch, bound[index % len(bound)], self._read_only)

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
