"""Runs each form in forms.toml on a device."""

import hashlib
import itertools
import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tuner.compile import Binary
from tuner.compile.cache import building, cached_path
from tuner.compile.nvrtc import Cubin
from tuner.tests.instructions.values import FLOATS, elements, operand, parts
from variants.header.tensor_map import TensorMap
from variants.source import Launch

FOLDER = Path(__file__).parent
ANSWERS = FOLDER / "hopper.txt"
FAMILIES = tomllib.loads((FOLDER / "forms.toml").read_text())
MACROS = FAMILIES.pop("macros")
MAPS = {
    name: TensorMap(**{key: tuple(value) if type(value) is list else value for key, value in fields.items()})
    for name, fields in FAMILIES.pop("maps").items()
}
EXACT = [family for family, table in FAMILIES.items() if "relative" not in table]
BLOCK = 128
CHOICE = re.compile(r"<(?:([A-Z]):)?([^<>|]*\|[^<>]*)>")
OPERAND = re.compile(r"([$~=])([a-z]\w+)(?:\*(\d+))?")
KERNEL = """
.visible .entry {name}(.param .u64 inputs, .param .u64 outputs, .param .u64 spare,
                       .param .align 64 .b8 given[128])
{{
  .shared .align 1024 .b8 tile[16384];
  .shared .align 8 .b64 barrier;
  .reg .pred p, first;
  .reg .b16 xb16;
  .reg .b32 xb32, thread, mine, r<8>;
  .reg .b64 xb64, in, out, own, scratch, map, descriptor, left, right;
  mov.u32 xb32, %tid.x; setp.eq.u32 first, xb32, 0; mov.u32 mine, tile;
  shr.u32 thread, mine, 4; cvt.u64.u32 descriptor, thread; mad.lo.u32 mine, xb32, 16, mine;
  mov.u32 thread, %ctaid.x; mad.lo.u32 thread, thread, 128, xb32;
  ld.param.u64 in, [inputs]; mad.wide.u32 in, thread, 8, in;
  ld.param.u64 out, [outputs]; mad.wide.u32 out, thread, 8, out;
  ld.param.u64 scratch, [spare]; mad.wide.u32 own, thread, 16, scratch;
  mov.u64 map, given; cvta.param.u64 map, map;
  {body};
  ret;
}}
"""


def width(name):
    _, bits, count = parts(name)
    return f"b{max(16, bits * count)}"


def forms(family):
    for pattern in FAMILIES[family]["forms"]:
        choices = CHOICE.findall(pattern)
        for chosen in itertools.product(*(options.split("|") for _, options in choices)):
            form = CHOICE.sub(lambda _, rest=iter(chosen): next(rest), pattern)  # noqa: B008
            for (name, _), option in zip(choices, chosen, strict=True):
                form = form.replace(f"<{name}>", option)
                form = form.replace("<B>", width(option)) if name == "T" else form
            yield " ".join(form.split())


class Probe:
    """A kernel in which every thread loads the operands of one form, runs it, and stores the results."""

    def __init__(self, form, threads):
        self.form, self.threads, self.operands, self.results = form, threads, [], []
        self._before, self._after = [], []
        self.map = MAPS[found[1] if (found := re.search(r"\[map_(\w+)", form)) else "plain"]
        text = re.sub(r"\[map_\w+", "[map", form)
        text = re.sub(r"([A-Z]{4,})\((\w*)\)", lambda call: MACROS[call[1]].replace("TYPE", call[2]), text)
        text = OPERAND.sub(self._registers, text)
        self.body = ";\n  ".join([*self._before, text, *self._after])

    def _registers(self, found):
        sign, name, count = found.groups()
        registers = [
            self._result(name) if sign == "=" else self._operand(name, sign) for _ in range(int(count or 1))
        ]
        return "{" + ", ".join(registers) + "}" if count else registers[0]

    def _operand(self, name, sign):
        register, offset = f"a{len(self.operands)}", 8 * self.threads * len(self.operands)
        self.operands.append(operand(name, len(self.operands), self.threads, sign == "~"))
        if name == "pred":
            load = (
                f".reg .pred {register}; ld.global.b16 xb16, [in+{offset}]; setp.ne.b16 {register}, xb16, 0"
            )
        else:
            load = f".reg .{width(name)} {register}; ld.global.{width(name)} {register}, [in+{offset}]"
        self._before.append(load)
        return register

    def _result(self, name):
        register, offset = f"d{len(self.results)}", 8 * self.threads * len(self.results)
        self.results.append(name)
        kind = "pred" if name == "pred" else width(name)
        self._before.append(f".reg .{kind} {register}; mov.{kind} {register}, 0")
        if name == "pred":
            self._after.append(f"@{register} st.global.b16 [out+{offset}], 1")
        else:
            self._after.append(f"st.global.{kind} [out+{offset}], {register}")
        return register


def probes(family):
    return [Probe(form, FAMILIES[family].get("threads", 3072)) for form in forms(family)]


def module_text(probes):
    kernels = (KERNEL.format(name=f"probe{index}", body=probe.body) for index, probe in enumerate(probes))
    return ".version 8.4\n.target sm_90a\n.address_size 64\n" + "".join(kernels)


def run(device, probes):
    """Yields each probe's results: a row of 64-bit words for each."""
    names = {f"probe{index}": f"probe{index}" for index in range(len(probes))}
    text = module_text(probes)
    with building(path := cached_path(".ptx", text)) as draft:
        draft.write_text(text + "\n")
    source = SimpleNamespace(locate=str, host=None, course=None, confined=False, is_function=False)
    cubin = Cubin(path, "", names, {}, False, "")
    module = device.load(Binary(source, cubin, None, dict.fromkeys(names, [None] * 4)))
    for name, probe in zip(names, probes, strict=True):
        buffers = {
            "inputs": device.upload(np.array(probe.operands or [0], np.uint64)),
            "outputs": device.upload(np.zeros((len(probe.results), probe.threads), np.uint64)),
            "scratch": device.upload(operand("f32x2", 0, 2 * 3072, False).view(np.float32)),
        }
        launch = Launch(name, (*buffers, probe.map), grid=(probe.threads // BLOCK, 1, 1), block=(BLOCK, 1, 1))
        module.launch(launch, buffers)
        yield buffers["outputs"].read().reshape(-1, probe.threads)


def comparable(probe, results):
    """With one NaN for all, since the ISA leaves its payload open."""
    rows = []
    for name, words in zip(probe.results, results, strict=True):
        if parts(name)[0] in FLOATS:
            floats = elements(words, name)
            with np.errstate(invalid="ignore"):
                rows += list(
                    np.where(np.isnan(floats), np.uint64(2**64 - 1), floats.view(f"u{floats.itemsize}"))
                )
        else:
            rows.append(words)
    return np.array(rows)


def digest(probe, results):
    return hashlib.sha256(probe.form.encode() + comparable(probe, results).tobytes()).hexdigest()[:8]
