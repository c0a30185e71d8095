"""Hands invoke kernellab's commands."""

import sys

from kernellab.cli.commands import namespace, program
from kernellab.cli.parser import HELP_FLAGS

__all__ = ["namespace"]

# Our own parser takes a shell's glob after --variant, and explains mistakes.
first = next((index for index, word in enumerate(sys.argv) if word in namespace.task_names), 0)
if first and "--complete" not in sys.argv:
    program.run([sys.argv[0], *(word for word in sys.argv[:first] if word in HELP_FLAGS), *sys.argv[first:]])
    sys.exit()
