"""The command that runs a whole CUDA program."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from kernellab.api import WATCHER, File, command
from kernellab.result import Result


@command
def emulate(
    file: File, *, source: File | Sequence[File] = (), include: File | Sequence[File] = (),
    args: str | Sequence[object] = "", arch: str = "",
) -> Result:  # fmt: skip
    """Run a whole CUDA program on the emulator. Exits with the program's status, or 1 at a fault."""
    from kernellab.api import options
    from tuner import programs
    from variants import UserError
    from variants.cards import HOPPER

    try:
        words = shlex.split(args) if isinstance(args, str) else list(map(str, args))
    except ValueError as error:
        raise UserError(f"--args cannot be split into words: {error}.") from None
    # On the command line the program writes to the terminal itself, so that its prompts show at once.
    streams = (
        {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} if not WATCHER.get().has_terminal else {}
    )
    architecture = options.architecture(arch) or HOPPER
    outcome = programs.emulate([Path(file), *_paths(source)], _paths(include), words, architecture, **streams)
    faults = [{"status": fault.status.value, "message": fault.message} for fault in outcome.faults]
    data = {"exit_status": outcome.status, "faults": faults, "notes": outcome.notes, "output": outcome.output}
    return Result(data, faults, ok=outcome.status == 0)


def _paths(given: File | Sequence[File]) -> list[Path]:
    return [Path(each).expanduser() for each in ([given] if isinstance(given, str | Path) else given or ())]
