"""The catalogue: the layers that the five labs' networks are made of, and some from well-known models."""

from dataclasses import dataclass

from variants import Operation, Problem, UserError
from variants.errors import suggestion
from variants.model.precision import precision_order


@dataclass(frozen=True)
class Layer:
    name: str
    shape: str
    batches: tuple[int, ...]  # the default, then the others that the lab reports


CATALOGUE = (
    Layer("conv1", "conv:C=1,H=86,W=86,M=4,K=7", (1000, 100, 10000)),
    Layer("conv2", "conv:C=4,H=40,W=40,M=16,K=7", (1000, 100, 10000)),
    Layer("lenet86.fc1", "gemm:K=1296,N=32,BIAS=1", (1000,)),
    Layer("lenet86.fc2", "gemm:K=32,N=10,BIAS=1", (1000,)),
    Layer("lenet5.conv1", "conv:C=3,H=32,W=32,M=6,K=5,BIAS=1", (128, 1)),
    Layer("lenet5.conv2", "conv:C=6,H=14,W=14,M=16,K=5,BIAS=1", (128, 1)),
    Layer("lenet5.fc1", "gemm:K=400,N=120,BIAS=1", (128, 1)),
    Layer("lenet5.fc2", "gemm:K=120,N=84,BIAS=1", (128, 1)),
    Layer("lenet5.fc3", "gemm:K=84,N=10,BIAS=1", (128, 1)),
    Layer("simple-cnn.conv1", "conv:C=1,H=28,W=28,M=8,K=5", (1,)),
    Layer("simple-cnn.fc1", "gemm:K=1152,N=10", (1,)),
    Layer("mlp.fc1", "gemm:K=784,N=1024,BIAS=1", (100,)),
    Layer("mlp.fc2", "gemm:K=1024,N=10,BIAS=1", (100,)),
    Layer("alexnet.conv1", "conv:C=3,H=227,W=227,M=96,K=11,STRIDE=4,BIAS=1", (1, 128)),
    Layer("alexnet.conv2", "conv:C=96,H=27,W=27,M=256,K=5,PAD=2,BIAS=1", (1, 128)),
    Layer("alexnet.conv3", "conv:C=256,H=13,W=13,M=384,K=3,PAD=1,BIAS=1", (1, 128)),
    Layer("alexnet.conv4", "conv:C=384,H=13,W=13,M=384,K=3,PAD=1,BIAS=1", (1, 128)),
    Layer("alexnet.conv5", "conv:C=384,H=13,W=13,M=256,K=3,PAD=1,BIAS=1", (1, 128)),
    Layer("alexnet.fc7", "gemm:K=4096,N=4096", (1, 2, 3, 128)),
    Layer("mobilenet.depthwise", "conv:C=144,H=56,W=56,M=144,K=3,PAD=1,GROUPS=144", (32,)),
    Layer("mobilenet.strided", "conv:C=96,H=112,W=112,M=96,K=3,STRIDE=2,PAD=1,GROUPS=96", (32,)),
    Layer("convnext.depthwise", "conv:C=96,H=56,W=56,M=96,K=7,PAD=3,GROUPS=96", (32,)),
    Layer("resnext.grouped", "conv:C=256,H=28,W=28,M=256,K=3,PAD=1,GROUPS=32", (32,)),
    Layer("deeplab.dilated", "conv:C=256,H=65,W=65,M=256,K=3,PAD=2,DILATION=2", (8,)),
    Layer("inception.1x7", "conv:C=128,H=17,W=17,M=128,K=1x7,PAD=0x3", (32,)),
    Layer("conformer.depthwise", "conv:C=512,H=1,W=500,M=512,K=1x31,PAD=0x15,GROUPS=512", (32,)),
    Layer("unet.up", "conv_transpose:C=128,H=56,W=56,M=64,K=2,STRIDE=2", (32,)),
    Layer("dcgan.up", "conv_transpose:C=256,H=16,W=16,M=128,K=4,STRIDE=2,PAD=1", (128,)),
)
GRADIENTS = {"dgrad": "conv_grad_input", "wgrad": "conv_grad_weights"}
NAMED_LAYERS = (
    *CATALOGUE,
    *(
        Layer(
            f"{layer.name}.{suffix}",
            op + layer.shape.removeprefix("conv").replace(",BIAS=1", ""),
            layer.batches,
        )
        for suffix, op in GRADIENTS.items()
        for layer in CATALOGUE
        if layer.shape.startswith("conv:")
    ),
)


def find_problem(
    layer: str | Operation,
    batch: int | None = None,
    precision: str | None = None,
    dtype: str | None = None,
    layout: str | None = None,
) -> Problem:
    """`layer` is a name from the catalogue, a shape such as `gemm:K=4096,N=1000`, or a user's operation."""
    if isinstance(layer, Operation):
        return Problem.parse("", batch, precision, "", dtype, layout, layer)
    text = layer.strip()
    if text.partition(":")[0].lower().endswith((".py", "()")):
        return Problem.parse(text, batch, precision, "", dtype, layout)
    shape = Problem.parse(text).shape_text if ":" in text else None
    for entry in NAMED_LAYERS:
        if entry.name == text.lower() or entry.shape == shape:
            batch = entry.batches[0] if batch is None else batch
            return Problem.parse(text if shape else entry.shape, batch, precision, entry.name, dtype, layout)
    if shape:
        return Problem.parse(text, batch, precision, "", dtype, layout)
    hint = suggestion(text, [entry.name for entry in NAMED_LAYERS])
    raise UserError(
        f"Unknown layer {text!r}. {hint}\n`layers` lists them; a shape is written like gemm:K=4096,N=1000."
    )


def catalogue_order(problem: Problem) -> tuple[int, str, int, int]:
    """Returns a sort key that puts the catalogue's layers in its order, and other shapes after them."""
    shapes = [*(entry.shape for entry in NAMED_LAYERS), problem.shape_text]
    place = shapes.index(problem.shape_text)
    return place, problem.layer, precision_order(problem.precision.name), problem.batch
