"""One warp's lanes over the banks of shared memory, or the sectors of global memory, that they touch."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from reports.figures import style
from reports.figures.style import GREY, INK, ORANGE, SKY, styled
from reports.wording import clipped, counted
from tuner.predict import NOTABLE
from tuner.predict.lines import WASTE

WORD_BYTES, BANKS, SECTOR_WORDS, SECTORS_ACROSS = 4, 32, 8, 4
MOST_HEIGHT = 8.5  # inches, which leaves room on a page for the caption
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


def compared(summaries: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, Access]]:
    """Chooses and titles the accesses to draw, given the predictions before and after a change, or just one.

    The earlier kernel's costliest access is set beside the same access of the later one. The later one's
    costliest follows if it has no such access, and otherwise its costliest that is wasteful or atomic.
    """
    if not (kernels := {name: each["accesses"] for name, each in summaries.items() if each.get("accesses")}):
        return []
    every = list(kernels.values())
    first, later = every[0][0], every[-1] if len(every) > 1 else []
    if any(_is_same(first, access) for access in later):
        later = [access for access in later if access["share"] >= NOTABLE and _is_dear(access)]
    panels = []
    for subject in [first, *(access for access in later[:1] if not _is_same(first, access))]:
        found = {
            name: one for name, accesses in kernels.items() for one in accesses if _is_same(subject, one)
        }
        what = f"{subject['verb']} {subject['array'] or 'an array'} in {subject['memory']} memory"
        if len(found) < len(kernels) and _has_no_counterpart(subject, every[0], every[-1]):
            what += ", with no counterpart in the other kernel"
        panels += [
            (f"{clipped(name)} {what}{_dearer_atomic(access, kernels[name])}", access)
            for name, access in found.items()
        ]
    return panels


@styled
def warp_accesses(accesses: Sequence[tuple[str, Access]]) -> Canvas:
    """Draws a panel for each access, under its title."""
    depths = [1 + max(row for row, _ in cells_of(access)) for _, access in accesses]
    height = min(sum(0.85 + min(0.19 * depth, 3.2) for depth in depths), MOST_HEIGHT)
    canvas = Canvas(figsize=(style.WIDTH, height), layout="constrained")
    panels = canvas.subplots(len(depths), squeeze=False, height_ratios=[min(depth, 17) for depth in depths])
    for axes, (title, access), depth in zip(panels.flat, accesses, depths, strict=True):
        _draw(axes, title, access, depth)
    return canvas


def _dearer_atomic(access: Access, accesses: Sequence[Access]) -> str:
    """A panel gives the share of its whole line, which may be due to an atomic beside this access."""
    first = next(each for each in accesses if each["place"] == access["place"])
    is_dearer = _is_atomic(first) and not _is_atomic(access)
    return "; the atomic on this line costs more" if is_dearer else ""


def _has_no_counterpart(subject: Access, before: Sequence[Access], after: Sequence[Access]) -> bool:
    """It is not certain if its name is unknown, or if the other kernel may have it under another name."""
    own, other = (before, after) if subject in before else (after, before)
    alike = (access for access in other if _kind(access) == _kind(subject))
    return subject["array"].isidentifier() and all(any(_is_same(a, b) for b in own) for a in alike)


def _kind(access: Access) -> tuple[str, str]:
    return access["memory"], access["verb"]


def _is_same(one: Access, other: Access) -> bool:
    """An array whose name is not known matches no other."""
    return one is other or (one["array"] == other["array"] != "" and _kind(one) == _kind(other))


def _cost(access: Access) -> tuple[int, int]:
    """Returns the passes or the sectors that it takes, and how many would do."""
    cells = cells_of(access)
    if access["memory"] == "shared":
        return len({row for row, _ in cells}), -(-len(cells) // BANKS)
    return len({(row, column // SECTOR_WORDS) for row, column in cells}), -(-len(cells) // SECTOR_WORDS)


def _is_atomic(access: Access) -> bool:
    return bool(access["verb"] == "updates")


def _is_dear(access: Access) -> bool:
    used, least = _cost(access)
    return used >= WASTE * least or _is_atomic(access)


def _turns(access: Access) -> int:
    """Returns the most atomics that meet at one address. Plain accesses do not wait for each other."""
    lanes = Counter(offset for offset in access["offsets"] if offset >= 0)
    return max(lanes.values()) if _is_atomic(access) else 1


def _draw(axes: Axes, title: str, access: Access, depth: int) -> None:
    cells, is_shared, (used, least) = cells_of(access), access["memory"] == "shared", _cost(access)
    sectors, turns = {(row, column // SECTOR_WORDS) for row, column in cells}, _turns(access)
    for row, sector in () if is_shared else sectors:
        axes.add_patch(Rectangle((sector * SECTOR_WORDS, row), SECTOR_WORDS, 1, fill=False, ec=INK, zorder=3))
    for (row, column), lanes in cells.items():
        colour = ORANGE if (is_shared and row >= least) or (turns > 1 and len(lanes) > 1) else SKY
        axes.add_patch(Rectangle((column, row), 1, 1, facecolor=colour, edgecolor="white"))
        label = f"{lanes[0]}+" if len(lanes) > 1 else str(lanes[0])
        axes.text(column + 0.5, row + 0.55, label, ha="center", va="center", fontsize=5.5)
    if is_shared:
        axes.set_xticks([bank + 0.5 for bank in range(0, BANKS, 4)], map(str, range(0, BANKS, 4)))
        cost = f"Each column is a bank, and each row a pass. This request takes {used}"
    else:
        axes.set_xticks([])
        cost = f"This request takes {counted(used, 'sector')} of 32 bytes"
    costs = [f"{cost}, where {least} would do."] if turns == 1 or used > least else []
    if turns > 1:
        costs.append(
            f"{turns} lanes' atomics share one address, so they take {turns} turns, where 1 would do."
        )
    axes.set_xlabel("\n".join(costs))
    axes.set(xlim=(-0.05, BANKS + 0.05), ylim=(depth + 0.05, -0.05), yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, colors=GREY)
    line = f"{access['place']}, a line with {access['share']:.0%} of the time: {access['text']}"
    axes.set_title(f"{clipped(title, longest=120)}\n{clipped(line, longest=100)}")
