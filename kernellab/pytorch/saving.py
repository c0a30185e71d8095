"""A frozen model as one file, with its kernels, its weights and Inductor's code."""

import copyreg
import io
import json
import pickle
import zipfile
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from kernellab.pytorch.build import building
from kernellab.pytorch.frozen import Frozen, Ready
from kernellab.pytorch.replay import Replay
from kernellab.pytorch.settings import Options
from tuner.compile import cache
from tuner.compile.nvrtc import Cubin
from tuner.devices.cuda.card import obstacle, visible_cards
from tuner.judge import EMULATOR
from variants import UserError

ABOUT, MODEL = "about.json", "model.pickle"


def save(frozen: Frozen, path: Path) -> None:
    shapes = [
        (form, ready.replay.plan, ready.replay.input_types, ready.result)
        for form, ready in frozen.shapes.items()
    ]
    pickler = pickle.Pickler(model := io.BytesIO())
    pickler.dispatch_table = copyreg.dispatch_table | {Cubin: _with_its_files}
    pickler.dump((shapes, frozen.record))
    place = next(iter(frozen.shapes.values())).replay.place
    draft = path.with_name(f".{path.name}.part")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(ABOUT, json.dumps({"device": str(place), "needs": _installation(place)}))
            archive.writestr(MODEL, model.getvalue())
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> Frozen:
    try:
        with zipfile.ZipFile(path) as archive:  # which checks what it reads
            about, model = json.loads(archive.read(ABOUT)), archive.read(MODEL)
            place, needs = torch.device(about["device"]), dict(about["needs"])
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, RuntimeError, EOFError):
        raise UserError(f"{path} is damaged, or was not written by a frozen model's `save`.") from None
    if place.type == "cuda" and (reason := obstacle(place.index)):
        raise UserError(f"{path} was made for {place}. {reason}")
    for part, present in _installation(place).items():
        if present != needs.get(part):
            raise UserError(
                f"{path} was made for the {part} {needs.get(part)}, and this is {present}. "
                "Optimize the model here, and save it again."
            )
    frozen = Frozen(None, Options())
    with building(place):
        shapes, frozen.record = pickle.loads(model)
        for form, plan, input_types, result in shapes:
            inputs = [torch.zeros(shape, dtype=dtype, device=place) for shape, dtype in input_types]
            frozen.shapes[form] = Ready(Replay(plan, inputs), result)
    return frozen


def _installation(place: Any) -> dict[str, str]:
    """Returns what the saved code depends on. Kernels are compiled for a number of multiprocessors."""
    card = EMULATOR
    if place.type == "cuda":
        arch = visible_cards()[place.index].arch
        card = f"{arch} with {arch.multiprocessors} multiprocessors"
    ours = next((each.version for each in distributions(name="kernellab")), "of a checkout")
    return {"card": card, "PyTorch version": torch.__version__, "kernellab version": ours}


def _with_its_files(cubin: Cubin) -> tuple[Any, ...]:
    files = {suffix: cubin.path.with_suffix(suffix).read_bytes() for suffix in (".cubin", ".ptx")}
    return _in_the_cache, (vars(cubin), files)


def _in_the_cache(fields: dict[str, Any], files: dict[str, bytes]) -> Cubin:
    cubin = Cubin(**fields)
    cubin = replace(cubin, path=cache.cached_path(".cubin", cubin.digest))
    for suffix, content in files.items():
        with cache.building(cubin.path.with_suffix(suffix)) as draft:
            draft.write_bytes(content)
    return cubin
