"""From a network to the schedule of one stage. Fusion happens here, by patterns of neighbouring layers."""

import math
from collections.abc import Sequence

from experiments.networks.catalogue import Network
from experiments.networks.layers import Conv, Dense, Dropout, Input, Layer, Pool, Relu, Softmax, Weighted
from experiments.networks.schedule import STREAMS, Schedule
from experiments.winners import applicable_variants
from variants import Problem, UserError
from variants.cards import HOPPER
from variants.model.precision import PRECISIONS

Placed = Sequence[tuple[Layer, Input]]


def stages_of(network: Network, training: bool) -> list[str]:
    """Returns the network's stages, from the slowest to the fastest."""
    if training:
        last = ["persistent"] if network.training_kernel else ["whole"] if _is_mlp(network) else []
        return ["cpu", "naive", "tuned", "graph", "fused", *last]
    last = ["whole"] if network.inference_kernel else []
    return ["cpu", "naive", "tuned", "fused", *last]


def inference_schedule(
    network: Network, stage: str, batch: int, precision: str, side: int | None = None
) -> Schedule:
    """Lowers one batch. The first call makes the input from pixels, which it resizes if `side` differs."""
    if PRECISIONS[precision].allows_tensor_cores and stage in ("naive", "whole"):
        raise UserError(f"The stage {stage} has no kernels in {precision}. Choose cpu, tuned or fused.")
    schedule, placed = Schedule(batch, precision), network.placed()
    _make_input(schedule, network, side)
    if stage == "whole" and (kernel := network.inference_kernel):
        schedule.add([layer.name for layer, _ in placed], kernel.op, {}, **kernel.buffers)
        return schedule
    while placed:
        fused = _fuse_forward(schedule, placed) if stage == "fused" else 0
        if not fused:
            placed[0][0].activate(schedule, placed[0][1])
        placed = placed[fused or 1 :]
    return schedule


def training_schedule(
    network: Network, stage: str, batch: int, precision: str, side: int | None = None
) -> Schedule:
    """Lowers one step. For a network's own training kernel, `batch` is how many one-image steps it takes."""
    schedule, is_fused = Schedule(batch, precision, trains=True), stage in ("fused", "persistent")
    if is_fused and (kernel := network.training_kernel):
        schedule.add(_parts_of_step(network), kernel.op, {}, **kernel.buffers)
        return schedule
    if stage == "whole":
        _add_mlp(schedule, network)
        return schedule
    placed = network.placed(training=True)
    head = _head_of(placed) if is_fused else []
    body = placed[: len(placed) - len(head)]
    _make_input(schedule, network, side)
    for layer, x in body:
        layer.activate(schedule, x)
    if head:
        _add_head(schedule, head)
    else:
        last, logits = placed[-1]
        at = logits.name if isinstance(last, Softmax) else last.name
        schedule.add(
            "loss", "output_error", logits.flat, dy=f"d.{at}", errors="errors", y=last.name, labels="labels"
        )
    # Every gradient is taken before any weight changes. The first layer's input needs none.
    for layer, x in reversed(body[1:]):
        if not isinstance(layer, Softmax):
            layer.pass_gradient(schedule, x)
    for layer, x in reversed(placed):
        if isinstance(layer, Weighted):
            _fix_weights(schedule, layer, x, network.recipe.momentum > 0, is_fused)
    return schedule


def _parts_of_step(network: Network) -> list[str]:
    return list(dict.fromkeys(call.part for call in training_schedule(network, "naive", 1, "fp32").calls))


def _is_mlp(network: Network) -> bool:
    """Returns whether the operation `mlp` is its step: two plain dense layers, and no momentum."""
    match network.layers:
        case [Dense() as first, Dropout(), Relu(), Dense() as last, Softmax()]:
            return not network.recipe.momentum and all(d.bias and d.input_scale == 1 for d in (first, last))
    return False


def _add_mlp(schedule: Schedule, network: Network) -> None:
    first, dropout, _, last, _ = network.layers
    assert isinstance(first, Dense) and isinstance(dropout, Dropout) and isinstance(last, Dense)
    sizes = {"K": math.prod(network.image), "HIDDEN": first.outputs, "N": last.outputs}
    buffers = {name: name for name in (*STREAMS, "affine")} | {"rates": f"{first.name}.rates"}
    for tensor, buffer in _numbered_weights(first, last).items():
        buffers[tensor] = buffers[f"new_{tensor}"] = buffer
    schedule.add(_parts_of_step(network), "mlp", sizes | {"PERCENT": dropout.percent}, **buffers)


def _make_input(schedule: Schedule, network: Network, side: int | None) -> None:
    if side is None or side == network.image[-1]:
        schedule.add(
            "normalize", "normalize", {"N": math.prod(network.image)}, y="input", x="pixels", affine="affine"
        )
    else:
        assert network.affine == (1, 0), "a resized image is not scaled as well"
        shape = {"B": schedule.batch * network.image[0], "N": side, "SIDE": network.image[-1]}
        schedule.add("resize", "resize", shape, y="input", x="pixels")


def _fuse_forward(schedule: Schedule, placed: Placed) -> int:
    """Fuses the first few layers if they fit a pattern, and returns how many."""
    layers, x = [layer for layer, _ in placed], placed[0][1]
    if _fuse_classifier(schedule, layers, x):
        return len(layers)
    match layers:
        case [Conv() as first, Relu(), Pool(side=side), *_] if (
            schedule.precision_of("conv_pool") == schedule.precision
        ):
            count, op, more = 3, "conv_pool", {"POOL": side}
        case [Weighted() as first, Relu(), *_]:
            count, op, more = 2, first.op, {}
        case _:
            return 0
    names = [layer.name for layer in layers[:count]]
    shape = {**first.shape(x), "BIAS": int(first.bias), "RELU": 1, **more}
    schedule.add(names, op, shape, y=names[-1], x=x.name, **first.weights)
    return count


def _fuse_classifier(schedule: Schedule, layers: Sequence[Layer], x: Input) -> bool:
    """Adds the last two dense layers as one call, if a kernel takes their sizes."""
    match layers:
        case [Dense(bias=True) as first, Relu(), Dense(bias=True) as last, Softmax() as end]:
            shape = {"K": first.shape(x)["K"], "HIDDEN": first.outputs, "N": last.outputs}
            problem = Problem.of(
                "classify", {"B": schedule.batch, **shape}, schedule.precision_of("classify")
            )
            if problem.precision.name == schedule.precision and applicable_variants(problem, HOPPER):
                names = [layer.name for layer in layers]
                schedule.add(names, "classify", shape, y=end.name, x=x.name, **_numbered_weights(first, last))
                return True
    return False


def _numbered_weights(*layers: Dense) -> dict[str, str]:
    return {f"{t}{n}": buffer for n, layer in enumerate(layers, 1) for t, buffer in layer.weights.items()}


def _head_of(placed: Placed) -> Placed:
    match [layer for layer, _ in placed]:
        case [_, *_, Dropout(), Relu(), Dense(), Softmax()]:
            return placed[-4:]
        case [_, *_, Relu(), Dense(), Softmax()]:
            return placed[-3:]
    return []


def _add_head(schedule: Schedule, head: Placed) -> None:
    (first, x), (dense, hidden) = head[0], head[-2]
    assert isinstance(dense, Dense)
    parts = [f"{layer.name}.activate" for layer, _ in head] + ["loss"]
    parts += [f"{layer.name}.calc_grads" for layer, _ in reversed(head[:-1])]
    shape = {**dense.shape(hidden), "PERCENT": first.percent if isinstance(first, Dropout) else 0}
    outputs = {"dx": f"d.{x.name}", "hidden": hidden.name, "dy": f"d.{dense.name}", "errors": "errors"}
    schedule.add(parts, "head", shape, **outputs, x=x.name, labels="labels", key="key", **dense.weights)


def _fix_weights(schedule: Schedule, layer: Weighted, x: Input, has_momentum: bool, is_fused: bool) -> None:
    dy = f"d.{layer.name}"
    if isinstance(layer, Dense) and layer.momentum_by_output:
        dy, has_momentum = layer.with_momentum(schedule, dy, {"N": layer.outputs}), False
    if is_fused and isinstance(layer, Dense) and layer.bias and not has_momentum:
        outputs = {f"new_{tensor}": buffer for tensor, buffer in layer.weights.items()}
        given = {"dy": dy, "x": x.name, **layer.weights, "rates": f"{layer.name}.rates"}
        parts = f"{layer.name}.weight_grads", f"{layer.name}.fix_weights"
        schedule.add(parts, "gemm_descend", layer.shape(x), **outputs, **given)
    else:
        layer.weight_gradient(schedule, x, dy)
        layer.descend(schedule, x, has_momentum)
