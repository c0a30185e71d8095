"""The cards that a time can be predicted for: by their measured ceilings, or else by published figures."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.results.records import Record
from tuner.timing.ceilings import Ceilings
from variants import UserError
from variants.cards import Architecture
from variants.errors import option

FITTED = "NVIDIA H200"  # the card whose recorded times gave the model its constants
FILE = Path(__file__).with_name("constants.toml")
FIT = tomllib.loads(FILE.read_text(encoding="utf-8"))
REACHED = 0.89  # of the published bandwidth, by a copy on that card
# Architecture, multiprocessors, boost clock in MHz, GB/s, MiB of L2, and dense fp16 TFLOP/s with fp32 sums.
PUBLISHED = {
    "Tesla P100": (60, 56, 1303, 732, 4, 0),
    "Tesla V100": (70, 80, 1530, 900, 6, 125),
    "Tesla T4": (75, 40, 1590, 320, 4, 65),
    "NVIDIA GeForce RTX 2080": (75, 46, 1710, 448, 4, 40),
    "NVIDIA GeForce RTX 2080 Ti": (75, 68, 1545, 616, 5.5, 54),
    "NVIDIA A100": (80, 108, 1410, 1555, 40, 312),
    "NVIDIA A100 80GB": (80, 108, 1410, 2039, 40, 312),
    "NVIDIA A100 80GB PCIe": (80, 108, 1410, 1935, 40, 312),
    "NVIDIA A10": (86, 72, 1695, 600, 6, 125),
    "NVIDIA A40": (86, 84, 1740, 696, 6, 150),
    "NVIDIA GeForce RTX 3060": (86, 28, 1777, 360, 3, 25),
    "NVIDIA GeForce RTX 3080": (86, 68, 1710, 760, 5, 60),
    "NVIDIA GeForce RTX 3090": (86, 82, 1695, 936, 6, 71),
    "NVIDIA L4": (89, 58, 2040, 300, 48, 121),
    "NVIDIA L40S": (89, 142, 2520, 864, 96, 362),
    "NVIDIA GeForce RTX 4090": (89, 128, 2520, 1008, 72, 165),
    "NVIDIA H100": (90, 132, 1980, 3350, 50, 989),
    "NVIDIA H100 PCIe": (90, 114, 1755, 2000, 50, 756),
    "NVIDIA GeForce RTX 5090": (120, 170, 2407, 1792, 96, 210),
}

# What else a product's name may say. Any other word, such as Ti, Laptop or NVL, makes it another product.
ALSO_CALLED = {
    "Tesla P100": "PCIe 16GB",
    "Tesla V100": "SXM SXM2 16GB 32GB",
    "NVIDIA A100": "SXM SXM4 PCIe 40GB",
    "NVIDIA A100 80GB": "SXM SXM4",
    "NVIDIA GeForce RTX 3060": "12GB",
    "NVIDIA GeForce RTX 3080": "10GB",
    "NVIDIA H100": "SXM SXM5 80GB HBM3",
    "NVIDIA H100 PCIe": "80GB",
    "NVIDIA H200": "SXM SXM5 141GB",
}
PACKAGING = re.compile(r"sxm\d?|hbm\w+|\d+gb")  # may be left out of the name of a card that was measured


@dataclass(frozen=True)
class Card:
    name: str
    arch: Architecture
    clock_mhz: float
    memory_bytes: float  # in a microsecond
    l2_bytes: float
    tensor_flops: float  # in a microsecond, in fp16
    basis: str = "published figures"
    constants: Mapping[str, float] = field(default_factory=FIT["constants"].copy, hash=False)
    error_factor: float = FIT["error_factor"]  # four of five measured times lie within it

    @staticmethod
    def measured(record: Record) -> "Card":
        rates, arch = Ceilings(**record.details), record.architecture
        clock = rates.fp32_flops / (2 * float_lanes(arch) * arch.multiprocessors)
        tensor_flops = rates.fp16_flops or 8 * rates.fp32_flops  # the ceilings leave out Volta's and Turing's
        return Card(
            record.gpu, arch, clock, rates.memory_bytes, rates.l2_bytes, tensor_flops, "its measured ceilings"
        )

    @staticmethod
    def published(name: str) -> "Card":
        number, multiprocessors, clock, gigabytes, mebibytes, teraflops = PUBLISHED[name]
        arch = Architecture.named(number, multiprocessors)
        return Card(name, arch, clock, REACHED * 1e3 * gigabytes, mebibytes * 2**20, 1e6 * (teraflops or 1))

    def calibrated(self, records: Sequence[Record]) -> "Card":
        """By its last calibration, if that was made for this model's constants."""
        for fit in (r.details for r in records[::-1] if (r.kind, r.gpu) == ("calibration", self.name)):
            if fit["constants"].keys() == self.constants.keys():
                return replace(self, basis="", constants=fit["constants"], error_factor=fit["error_factor"])
        return self

    @property
    def caveat(self) -> str:
        """Empty for a card that predictions have been held to."""
        if self.name == FITTED or not self.basis:
            return ""
        scaled = f"they scale the {FITTED}'s model by {self.basis}"
        return f"Predictions are untested on the {self.name}: {scaled}. `calibrate` fits them to a card."


def float_lanes(arch: Architecture) -> int:
    """Multiply-adds in a cycle on a multiprocessor."""
    return 64 if arch.number in (60, 70, 72, 75, 80) else 128


def double_lanes(arch: Architecture) -> int:
    return float_lanes(arch) // 2 if arch.number in (60, 70, 80, 90, 100) else 2


def find_card(wanted: str, records: Sequence[Record]) -> Card:
    """By its whole name or its model, as in `4090` or `A100-SXM4`. Later ceilings replace earlier ones."""
    cards = {name: Card.published(name) for name in PUBLISHED}
    measured = {record.gpu: Card.measured(record) for record in records if record.kind == "ceilings"}
    words = _words(wanted)

    def is_meant(name: str) -> bool:
        needed = {word for word in _words(name) if name in cards or not PACKAGING.fullmatch(word)}
        return needed <= words <= _words(f"{name} {ALSO_CALLED.get(name, '')}")

    for known in (measured, cards):
        exact = [card for name, card in known.items() if _words(name) == words]
        if words and len(found := exact or [card for name, card in known.items() if is_meant(name)]) == 1:
            return found[0].calibrated(records)
    names = ", ".join(re.sub(r"NVIDIA |GeForce |Tesla ", "", name) for name in cards | measured)
    raise UserError(f"{option('gpu')} must name one card, and {wanted!r} does not. Choose from {names}.")


def _words(name: str) -> set[str]:
    plain = re.sub("nvidia|geforce|tesla|rtx", " ", name.lower()).replace(" gb", "gb")
    return set(re.findall(r"\d+gb|[a-z]*\d+(?:[a-z]\b)?|[a-z]+", plain))
