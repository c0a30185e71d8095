"""A Python function as a module. It gets PyTorch's tensors over the validator's own buffers."""

import ctypes
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tuner.devices.base import Buffer, Module
from tuner.verdict import Rejected, Status
from variants import Source, UserError
from variants.function import arguments_for
from variants.source import Launch


class FunctionModule(Module):
    """On a card it runs on the default stream, as it would for its author, with all other work finished."""

    def __init__(self, source: Source, on_card: bool) -> None:
        try:
            import torch
        except ImportError:
            raise UserError("A Python function gets PyTorch's tensors, so it needs PyTorch.") from None
        if not source.function:
            raise UserError(
                f"Only the listing of {source.host} was stored. Give the function itself, in Python."
            )
        self._torch, self._source, self._on_card = torch, source, on_card
        self._function = source.function.value
        if isinstance(self._function, torch.nn.Module):
            self._function.to("cuda" if on_card else "cpu")
        self._tensors: dict[int, dict[str, Any]] = {}
        self._returned: dict[int, tuple[Mapping[str, Buffer], Any]] = {}

    def set_constant(self, symbol: str, values: Buffer) -> None:
        raise AssertionError("a function fills its own constants")

    def with_source(self, source: Source) -> Module:
        return FunctionModule(source, self._on_card)

    def launch(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        with self.undisturbed():
            self.queue(launch, buffers, read_only)
            outputs = self._outputs(*self._returned[id(buffers)])
            early = {name: values.clone() for name, values in outputs.items()}  # on the caller's stream
        for name, values in outputs.items():
            if not self._torch.equal(
                *(each.contiguous().view(self._torch.uint8) for each in (values, early[name]))
            ):
                raise Rejected(Status.WRONG, f"It returns while another stream is still writing {name}.")
        self.collect()

    def queue(self, launch: Launch, buffers: Mapping[str, Buffer], read_only: Collection[str] = ()) -> None:
        problem, operation = self._source.problem, self._source.problem.operation
        absent = dict.fromkeys(operation.declared)
        scalars = {**operation.scalars, **self._source.scalars, **self._source.settings}
        known = {**problem.shape, **absent, **self._views(buffers), **scalars}
        args, keywords = arguments_for(self._function, known, [*operation.inputs, *operation.weights])
        try:
            self._returned[id(buffers)] = buffers, self._function(*args, **keywords)
        except Exception as error:
            kind = type(error).__name__
            statuses = {
                "OutOfResources": Status.INVALID,
                "CompilationError": Status.COMPILE_ERROR,
            }  # Triton's
            raise Rejected(
                statuses.get(kind, Status.CRASH), f"It raises {kind}: {str(error)[-600:]}"
            ) from None

    def collect(self) -> None:
        with self.undisturbed():
            for buffers, result in self._returned.values():
                for name, values in self._outputs(buffers, result).items():
                    self._views(buffers)[name].copy_(values)
        self._returned.clear()

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """It waits for the whole card at both ends, so work on another stream is timed too."""
        torch = self._torch
        with ExitStack() as stack, torch.no_grad():
            if self._on_card:
                import cupy

                stack.enter_context(cupy.cuda.Stream.null)
                stack.enter_context(torch.cuda.stream(torch.cuda.default_stream()))
                torch.backends.cudnn.allow_tf32 = self._source.problem.precision.allows_tensor_cores
                torch.cuda.synchronize()
                stack.callback(cupy.cuda.runtime.deviceSynchronize)
            yield

    def _outputs(self, buffers: Mapping[str, Buffer], result: Any) -> dict[str, Any]:
        """A function that returns nothing has written into the outputs that it was given."""
        views, problem = self._views(buffers), self._source.problem
        named = problem.operation.named_outputs(tuple(result) if isinstance(result, list) else result)
        outputs = {}
        for name, wanted in ((tensor.name, views[tensor.name]) for tensor in problem.with_role("output")):
            values = wanted if named.get(name) is None else named[name]
            values = self._torch.from_dlpack(values) if hasattr(values, "__dlpack__") else values
            values = self._torch.as_tensor(values, device=wanted.device)
            has_shape = values.shape == wanted.shape or values.numel() == wanted.numel() == 1
            if not has_shape or values.dtype != wanted.dtype:
                forms = (f"{tuple(each.shape)} of {each.dtype}" for each in (values, wanted))
                raise Rejected(Status.WRONG, f"It returns {name} as {', and not '.join(forms)}.")
            outputs[name] = values.reshape(wanted.shape)
        return outputs

    def _views(self, buffers: Mapping[str, Buffer]) -> dict[str, Any]:
        key = next(iter(buffers.values())).address
        if key not in self._tensors:
            tensors = self._source.problem.tensors
            self._tensors[key] = {
                name: self._view(buffers[name]).view(tensors[name].shape) for name in tensors
            }
        return self._tensors[key]

    def _view(self, buffer: Any) -> Any:
        torch = self._torch
        if self._on_card:
            memory = torch.as_tensor(buffer.words.view(np.uint8), device="cuda")
        else:
            memory = torch.frombuffer(
                (ctypes.c_char * buffer.nbytes).from_address(buffer.address), dtype=torch.uint8
            )
        return memory.view(getattr(torch, np.dtype(buffer.dtype).name))
