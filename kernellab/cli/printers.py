"""Which printer shows each command's result."""

from typing import TextIO

from kernellab.cli import (
    BRIEF,
    layer_output,
    listings,
    network_output,
    prediction_output,
    profile_output,
    program_output,
    report_output,
)
from kernellab.cli.screen import Printer, show
from kernellab.result import Result

PRINTERS: dict[str, Printer] = {
    "check": layer_output.check,
    "sweep": layer_output.sweeps,
    "bench": layer_output.bench,
    "predict": prediction_output.predictions,
    "profile": profile_output.profile,
    "calibrate": prediction_output.calibration,
    "reproduce": profile_output.comparisons,
    "emulate": program_output.emulation,
    "infer": network_output.inference,
    "train": network_output.training,
    "estimate": report_output.what_if,
    "report": report_output.report,
    "grade": report_output.grades,
    "doctor": listings.doctor,
    "layers": listings.layers,
    "variants": listings.variants,
    "new": listings.new,
    "generate": listings.source,
    "export": listings.export,
    "replay": listings.replay,
}


def print_result(command: str, result: Result, file: TextIO, verbose: bool = False) -> None:
    show(PRINTERS[command](result, verbose), file, is_wide=verbose or command not in BRIEF)
