"""cuDNN's gradient at the input, through PyTorch, in both layouts."""

from variants import Problem
from variants.conv.peer import gradient_forms
from variants.model.peer import Form


def forms(problem: Problem) -> list[Form]:
    return gradient_forms(problem, "x")
