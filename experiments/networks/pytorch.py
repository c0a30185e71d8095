"""The same networks in PyTorch, as the peer. A step is written the usual way: autograd, then an update."""

from collections.abc import Mapping
from typing import Any

from experiments.networks.catalogue import Network
from experiments.networks.layers import Conv, Dense, Dropout, Pool, Relu, Softmax
from experiments.networks.parameters import Weights


class TorchNetwork:
    def __init__(self, torch: Any, network: Network, weights: Weights, dtype: Any) -> None:
        self._torch, self._network = torch, network
        self.weights = {
            name: torch.tensor(values, dtype=dtype, device="cuda") for name, values in weights.items()
        }
        self._momenta: dict[str, Any] = {}

    def classify(self, x: Any) -> Any:
        return self._activations(x, self._network.placed())[self._network.layers[-1].name]

    def step(self, x: Any, labels: Any, one_hot: Any) -> None:
        torch, recipe, placed = self._torch, self._network.recipe, self._network.placed(training=True)
        for weight in self.weights.values():
            weight.requires_grad_()
        if isinstance(placed[-1][0], Softmax):
            values = self._activations(x, placed[:-1])
            loss = torch.nn.functional.cross_entropy(values[placed[-1][1].name], labels)
        else:
            values = self._activations(x, placed)
            loss = torch.nn.functional.mse_loss(values[placed[-1][0].name], one_hot, reduction="sum") / 2
        # Where momentum is by output, the gradient that is needed is the output's, not the weights'.
        by_output = {
            f"{n.name}.weight": (n, x) for n, x in placed if isinstance(n, Dense) and n.momentum_by_output
        }
        targets = [
            values[by_output[name][0].name] if name in by_output else w for name, w in self.weights.items()
        ]
        gradients = dict(zip(self.weights, torch.autograd.grad(loss, targets), strict=True))
        with torch.no_grad():
            if recipe.momentum:
                self._momenta = self._momenta or {name: torch.zeros_like(g) for name, g in gradients.items()}
                torch._foreach_mul_(list(self._momenta.values()), recipe.momentum)
                torch._foreach_add_(list(self._momenta.values()), list(gradients.values()))
                gradients = self._momenta
            for name, (_, given) in by_output.items():
                speed, inputs = gradients[name][0], values[given.name].flatten()
                self.weights[name].addr_(speed, inputs, beta=1 - recipe.decay, alpha=-recipe.rate)
            others = [name for name in self.weights if name not in by_output]
            if recipe.decay:
                torch._foreach_mul_([self.weights[name] for name in others], 1 - recipe.decay)
            torch._foreach_add_(
                [self.weights[n] for n in others], [gradients[n] for n in others], alpha=-recipe.rate
            )

    def _activations(self, x: Any, placed: Any) -> Mapping[str, Any]:
        functions, values = self._torch.nn.functional, {"input": x}
        for layer, _ in placed:
            weights = self.weights.get(f"{layer.name}.weight"), self.weights.get(f"{layer.name}.bias")
            match layer:
                case Conv():
                    x = functions.conv2d(x, *weights)
                case Dense():
                    x = functions.linear(x.flatten(1), *weights)
                case Pool(side=side):
                    x = functions.max_pool2d(x, side, ceil_mode=True)
                case Dropout(percent=percent):
                    x = functions.dropout(x, percent / 100)
                case Relu():
                    x = x.relu()
                case _:
                    x = x.softmax(dim=1) if isinstance(layer, Softmax) else x.sigmoid()
            values[layer.name] = x
        return values
