"""The limits of each GPU generation, from the CUDA programming guide's table of compute capabilities."""

import re
from dataclasses import dataclass, replace

from variants.errors import UserError

KIB = 1024
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_CLUSTER = 8  # blocks, for a launch that asks for no more
MAX_GRID = (2**31 - 1, 65535, 65535)
MULTIPROCESSORS = 132  # an H100's, for where no card is at hand
REGISTERS = 65536  # in a multiprocessor, shared out in four quarters


@dataclass(frozen=True)
class Architecture:
    """What one multiprocessor holds."""

    number: int  # 90 for sm_90
    threads: int
    blocks: int
    shared: int
    multiprocessors: int = MULTIPROCESSORS  # on the card

    @staticmethod
    def named(name: str | int, multiprocessors: int = MULTIPROCESSORS) -> "Architecture":
        """Reads `sm_86`, `8.6` or 86. One that is not listed gets the limits of the one before it."""
        found = re.fullmatch(r"(?:sm|compute)?_?(\d{1,2})\.?(\d)[af]?", str(name).strip().lower())
        number = int(found[1] + found[2]) if found else 0
        if not (earlier := [arch for arch in ARCHITECTURES if arch.number <= number]):
            raise UserError(f"The architecture {name} is not supported. Use sm_60 or newer, such as sm_86.")
        return replace(earlier[-1], number=number, multiprocessors=multiprocessors)

    def __str__(self) -> str:
        return f"sm_{self.number}"

    @property
    def reserved_shared(self) -> int:
        """The bytes of shared memory that the system takes from each block."""
        return KIB if self.number >= 80 else 0

    @property
    def shared_per_block(self) -> int:
        return self.shared - self.reserved_shared if self.number >= 70 else 48 * KIB

    def resident_blocks(self, threads: int, registers: int, shared: int) -> int:
        """Returns how many such blocks run at once on a multiprocessor, or 0 if even one does not fit."""
        warps = -(-threads // 32)
        registers_of_warp = 32 * 8 * -(-max(registers, 1) // 8)
        warps_by_registers = 4 * (REGISTERS // 4 // registers_of_warp)
        granule = 128 if self.number >= 80 else 256
        shared_of_block = granule * -(-max(shared + self.reserved_shared, 1) // granule)
        by_warps = min(self.threads // 32, warps_by_registers) // warps
        return min(self.blocks, by_warps, self.shared // shared_of_block)

    def occupancy(self, threads: int, registers: int, shared: int) -> float:
        """Returns the share of a multiprocessor's warp slots that such blocks can fill."""
        return self.resident_blocks(threads, registers, shared) * -(-threads // 32) * 32 / self.threads


HOPPER = Architecture(90, 2048, 32, 228 * KIB)
ARCHITECTURES = (
    Architecture(60, 2048, 32, 64 * KIB),
    Architecture(61, 2048, 32, 96 * KIB),
    Architecture(62, 2048, 32, 64 * KIB),
    Architecture(70, 2048, 32, 96 * KIB),
    Architecture(75, 1024, 16, 64 * KIB),
    Architecture(80, 2048, 32, 164 * KIB),
    Architecture(86, 1536, 16, 100 * KIB),
    Architecture(87, 1536, 16, 164 * KIB),
    Architecture(88, 1536, 16, 100 * KIB),
    Architecture(89, 1536, 24, 100 * KIB),
    HOPPER,
    Architecture(110, 1536, 24, 228 * KIB),
    Architecture(120, 1536, 24, 100 * KIB),
)
