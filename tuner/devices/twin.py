"""An operation's reference as a float64 CUDA kernel, for sizes that NumPy would take too long over."""

from variants import Problem
from variants.header.reading import INCLUDE_FOLDER
from variants.header.text import Body


def twin_code(problem: Problem) -> str | None:
    """The kernel `reference`, which takes every declared tensor. It needs the header of the tensors' type."""
    if not (path := problem.operation.folder / "reference" / "twin.cu").exists():
        return None
    epilogue = (INCLUDE_FOLDER / "epilogue.cuh").read_text().replace("#pragma once\n", "")
    sizes = "".join(f"#define {name} {size}LL\n" for name, size in problem.shape.items())
    tensors = f"#define NHWC {int(problem.layout == 'nhwc')}\nusing real = {problem.real.c_type};\n"
    code = "\n".join(line.text for line in Body(path, path.read_text(), []).lines({}))
    return f"{epilogue}\n{sizes}{tensors}\n{code}"
