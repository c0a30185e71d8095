"""A command as Python calls it: messages spell options as keywords, and its text goes into the result."""

from collections.abc import Callable
from functools import wraps
from io import StringIO
from typing import ParamSpec

from kernellab.result import Result

P = ParamSpec("P")


def for_python(command: Callable[P, Result]) -> Callable[P, Result]:
    @wraps(command)
    def call(*args: P.args, **keywords: P.kwargs) -> Result:
        from kernellab.cli.printers import print_result
        from kernellab.cli.screen import showing_progress
        from variants.errors import options_as_keywords
        from variants.files import protecting_inputs

        if "params" in keywords:  # as `tune` spells it
            keywords["param"] = keywords.pop("params")
        with protecting_inputs(), options_as_keywords():
            with showing_progress():
                result = command(*args, **keywords)
            print_result(command.__name__, result, text := StringIO())
        result.text = text.getvalue()
        return result

    return call
