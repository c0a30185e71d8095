"""The operations that a network needs, besides convolution and GEMM, to classify an image."""

from variants.inference.activations import Relu, Sigmoid, Softmax
from variants.inference.lenet5 import Lenet5
from variants.inference.pixels import Normalize, Resize
from variants.inference.pooling import ConvPool, MaxPool

OPERATIONS = (Normalize(), Resize(), Relu(), Sigmoid(), Softmax(), MaxPool(), ConvPool(), Lenet5())
