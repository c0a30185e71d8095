"""What runs inside a worker. The device and the last problem's test data stay there between calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

from tuner.adapters import adapter_of
from tuner.compile import Binary, for_emulator, nvrtc
from tuner.devices.base import Device
from tuner.devices.cuda import open_gpu
from tuner.devices.cuda.card import Card
from tuner.devices.emulator import Emulator
from tuner.devices.program import Program
from tuner.runtime.driver import CudaError
from tuner.timing.graphs import empty_launch_us
from tuner.timing.peer import PEER_ERRORS, Peer
from tuner.validate.inputs import UNPROMISED
from tuner.validate.validator import Validator, draw_bytes
from tuner.verdict import Rejected, Status, Verdict
from variants import Problem, UserError
from variants.errors import option

if TYPE_CHECKING:
    from tuner.devices.cuda.device import Gpu
    from tuner.timing.timer import Timer

T = TypeVar("T")

COMPILER_MEMORY = 4 * 2**30
CUDA_ERRORS = {  # by CUDA's error code
    1: (Status.INVALID, "The card refused the launch."),
    700: (Status.CRASH, "It reads or writes out of bounds."),
    701: (Status.INVALID, "The card has too few registers for this block."),
    912: (Status.INVALID, "The card refused its clusters: they may have 8 blocks, and must divide the grid."),
    716: (Status.CRASH, "It makes a misaligned access: a vector must start at a multiple of its size."),
}


def set_up_compiler(emulated: bool) -> None:
    """Loads the compilers, so that this time does not count against a kernel's limit."""
    import resource  # which Windows lacks

    # A runaway compile fails at a memory limit, before it can take the machine down.
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (COMPILER_MEMORY, hard))
    nvrtc.version()
    if emulated:
        for_emulator.runtime()


def load_libraries(card: Card, peers: Sequence[Peer], job: object = None) -> None:
    """Receiving a job imports its module."""
    import_module("tuner.timing.timer")
    for module in {peer.module for peer in peers}:
        with suppress(*PEER_ERRORS):  # the final meets the error again, and drops the peer
            import_module(module)


def set_up(card: Card | None, problem: Problem) -> None:
    """Makes the test data, so that this time does not count against a kernel's limit."""
    try:
        _validator(card, problem)
    except MemoryError:
        raise too_large(card, problem) from None


def too_large(card: Card | None, problem: Problem) -> UserError:
    memory = f"the free memory of the {card.name}" if card else "the free memory"
    return UserError(
        f"{problem} is too large for {memory}: with its float64 references it needs "
        f"{memory_needed(problem) / 2**30:,.1f} GiB. Use a smaller {option('batch')}."
    )


def memory_needed(problem: Problem) -> int:
    """For the two draws of test data with their references, and the tensors that a kernel is given."""
    return 2 * draw_bytes(problem) + problem.bytes_of("input", "weight") + problem.bytes_of("output")


def check(card: Card | None, binary: Binary, varied: bool) -> Verdict:
    validator = _validator(card, binary.source.problem)
    # The emulator is slow, so it runs again only where there is memory to carry something over in.
    again = bool(card) or binary.source.may_keep_state
    with blaming_the_kernel():
        return adapter_of(binary.source).check(validator, binary, varied, again)


def has_draw(card: Card | None, problem: Problem, kind: int) -> bool:
    """Whether the reference takes this kind of unpromised input."""
    with suppress(MemoryError):
        return bool(_validator(card, problem).draw(UNPROMISED[kind]))
    return False


def probe(card: Card | None, binary: Binary, kind: int) -> None:
    validator = _validator(card, binary.source.problem)
    with blaming_the_kernel():
        validator.probe(Program(validator.device, binary), UNPROMISED[kind])


def launched_precision(card: Card | None, binary: Binary) -> str:
    validator = _validator(card, binary.source.problem)
    with blaming_the_kernel():
        program = Program(validator.device, binary)
        validator.reset()
        program.run(validator.tensors)
        return program.precision


def measure(card: Card, binary: Binary, best_us: float | None, with_energy: bool = False) -> Verdict:
    problem = binary.source.problem
    with blaming_the_kernel():
        validator, timer = _validator(card, problem), partial(_timer, card, problem)
        return adapter_of(binary.source).measure(validator, timer, binary, best_us, with_energy)


def contest(
    card: Card, problem: Problem, binaries: Sequence[Binary], peers: Sequence[Peer], metered: int
) -> list[Verdict]:
    with blaming_the_kernel():
        if peers:
            _first_launch_us(card)  # before any of them has run here
        takes_turns = [adapter_of(binary.source).takes_turns for binary in binaries]
        ours = list(compress(binaries, takes_turns))
        timed = iter(_timer(card, problem).contest(ours, peers, metered) if ours or peers else [])
    pairs = zip(binaries, takes_turns, strict=True)
    return [*(next(timed) if in_turn else measure(card, binary, None) for binary, in_turn in pairs), *timed]


def launch_slowdown(card: Card) -> float:
    """What an empty kernel takes now, over what it took before this worker first ran a peer."""
    return empty_launch_us(_gpu(card)) / _first_launch_us(card)


def on_gpu(card: Card, function: Callable[..., T], *args: Any) -> T:
    """Calls `function(gpu, *args)`, with the test data out of its way."""
    _forget_test_data()
    with blaming_the_kernel():
        return function(_gpu(card), *args)


@cache
def _gpu(card: Card) -> "Gpu":
    return open_gpu(card)


@cache
def _first_launch_us(card: Card) -> float:
    return empty_launch_us(_gpu(card))


_validators: dict[Problem, Validator] = {}


def _validator(card: Card | None, problem: Problem) -> Validator:
    if problem not in _validators:
        _forget_test_data()
        device: Device = _gpu(card) if card else Emulator()
        _validators[problem] = Validator(device, problem)
    return _validators[problem]


@lru_cache(maxsize=1)
def _timer(card: Card, problem: Problem) -> "Timer":
    from tuner.timing.timer import Timer

    return Timer(_gpu(card), _validator(card, problem))


def _forget_test_data() -> None:
    _validators.clear()
    _timer.cache_clear()


@contextmanager
def blaming_the_kernel() -> Iterator[None]:
    try:
        yield
    except Rejected:
        _forget_test_data()  # a wrong kernel may have written anywhere
        raise
    except MemoryError:
        raise Rejected(Status.INVALID, "Its workspaces do not fit in the free memory.") from None
    except RuntimeError as error:
        if not isinstance(error, CudaError) and not type(error).__module__.startswith("cupy"):
            raise
        status, cause = CUDA_ERRORS.get(getattr(error, "status", 0), (Status.CRASH, "The kernel failed."))
        advice = (
            " `check --sanitize` or `check --device emulator` shows the line."
            if status is Status.CRASH
            else ""
        )
        raise Rejected(status, f"{cause} ({error}){advice}") from None
