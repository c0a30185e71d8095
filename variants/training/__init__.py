"""The operations that train a network: gradients, updates, and fusions of them.

Each is a pure function, so that it can be validated like any other. To update a weight in place,
a network passes the same buffer as `w` and as `new_w`; kernels must allow that.
"""

from variants.training.activations import Dropout, OutputError, PoolGrad, ReluGrad, SigmoidGrad
from variants.training.convolutions import ConvGradInput, ConvGradWeights
from variants.training.head import Head
from variants.training.products import GemmDescend, GemmGradInput, GemmGradWeights
from variants.training.simple_cnn import SimpleCnn
from variants.training.updates import Descend, Momentum

OPERATIONS = (
    *(ReluGrad(), SigmoidGrad(), PoolGrad(), Dropout(), OutputError(), Momentum(), Descend()),
    *(GemmGradInput(), GemmGradWeights(), ConvGradInput(), ConvGradWeights()),
    *(GemmDescend(), Head(), SimpleCnn()),
)
