"""Hands invoke kernellab's commands."""

from kernellab.cli.commands import namespace

__all__ = ["namespace"]
