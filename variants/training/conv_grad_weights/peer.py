"""cuDNN's gradient at the weights, through PyTorch, in both layouts. That of the bias is not timed."""

from variants import Problem
from variants.conv.peer import gradient_forms
from variants.model.peer import Form


def forms(problem: Problem) -> list[Form]:
    return gradient_forms(problem, "w")
