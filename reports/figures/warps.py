"""One warp's lanes over the banks of shared memory, or the sectors of global memory, that they touch."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from reports.figures import style
from reports.figures.style import GREY, INK, ORANGE, SKY, styled
from reports.wording import clipped, counted

WORD_BYTES, BANKS, SECTOR_WORDS, SECTORS_ACROSS = 4, 32, 8, 4
Access = Mapping[str, Any]  # as a prediction's record has it
Cells = dict[tuple[int, int], list[int]]  # the lanes at each row and column


def cells_of(access: Access) -> Cells:
    """In shared memory a row is one pass through the banks. In global memory it is four sectors."""
    lanes_at: dict[int, list[int]] = defaultdict(list)
    for lane, offset in enumerate(access["offsets"]):
        if offset >= 0:
            for word in range(offset // WORD_BYTES, -(-(offset + access["bytes"]) // WORD_BYTES)):
                lanes_at[word].append(lane)
    cells: Cells = {}
    sectors = sorted({word // SECTOR_WORDS for word in lanes_at})
    for word, lanes in sorted(lanes_at.items()):
        if access["memory"] == "shared":
            cells[sum(column == word % BANKS for _, column in cells), word % BANKS] = lanes
        else:
            row, sector = divmod(sectors.index(word // SECTOR_WORDS), SECTORS_ACROSS)
            cells[row, sector * SECTOR_WORDS + word % SECTOR_WORDS] = lanes
    return cells


@styled
def warp_accesses(accesses: Mapping[str, Access]) -> Canvas:
    """Draws a panel for each access, under its name."""
    depths = [1 + max(row for row, _ in cells_of(access)) for access in accesses.values()]
    height = sum(0.75 + min(0.19 * depth, 3.2) for depth in depths)
    canvas = Canvas(figsize=(style.WIDTH, height), layout="constrained")
    panels = canvas.subplots(len(depths), squeeze=False, height_ratios=[min(depth, 17) for depth in depths])
    for axes, (name, access), depth in zip(panels.flat, accesses.items(), depths, strict=True):
        _draw(axes, name, access, depth)
    return canvas


def _draw(axes: Axes, name: str, access: Access, depth: int) -> None:
    cells, is_shared = cells_of(access), access["memory"] == "shared"
    least_passes = -(-len(cells) // BANKS)
    sectors = {(row, column // SECTOR_WORDS) for row, column in cells}
    for row, sector in () if is_shared else sectors:
        axes.add_patch(Rectangle((sector * SECTOR_WORDS, row), SECTOR_WORDS, 1, fill=False, ec=INK, zorder=3))
    for (row, column), lanes in cells.items():
        colour = ORANGE if is_shared and row >= least_passes else SKY
        axes.add_patch(Rectangle((column, row), 1, 1, facecolor=colour, edgecolor="white"))
        label = f"{lanes[0]}+" if len(lanes) > 1 else str(lanes[0])
        axes.text(column + 0.5, row + 0.55, label, ha="center", va="center", fontsize=5.5)
    if is_shared:
        cost = f"{depth} through the banks, where {least_passes} would do"
        axes.set_xticks([bank + 0.5 for bank in range(0, BANKS, 4)], map(str, range(0, BANKS, 4)))
        axes.set_xlabel(f"Banks across, passes down: {cost}")
    else:
        least = -(-len(cells) // SECTOR_WORDS)
        axes.set_xticks([])
        axes.set_xlabel(f"{counted(len(sectors), 'sector')} of 32 bytes, where {least} would do")
    axes.set(xlim=(-0.05, BANKS + 0.05), ylim=(depth + 0.05, -0.05), yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, colors=GREY)
    axes.set_title(clipped(f"{name}, {access['place']}: {access['text']}", longest=100))
