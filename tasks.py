"""Hands invoke kernellab's commands."""

import sys

from kernellab.cli.commands import namespace, program, with_repeated_flags

__all__ = ["namespace"]

# invoke has split its arguments before it reads this file, so our own parser takes over after a shell's glob.
if with_repeated_flags(sys.argv) != sys.argv:
    first = next((index for index, word in enumerate(sys.argv) if word in namespace.task_names), 1)
    program.run([sys.argv[0], *sys.argv[first:]])
    sys.exit()
