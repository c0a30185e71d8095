"""What a command returns."""

from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from tuner import Standings

# The text below the table has what matters of these.
LONG_COLUMNS = [
    "message",
    "params",
    "details",
    "counts",
    "lines",
    "advice",
    "resources_us",
    "source",
    "accesses",
]
MOST_ROWS = 60


@dataclass(repr=False)
class Result:
    """It prints as the command does. In a notebook it shows as a table and, with times, a plot."""

    data: dict[str, Any]  # what --json prints
    rows: list[dict[str, Any]] = field(default_factory=list)
    ok: bool = True  # False where the command would exit with 1
    outcome: Any = None  # the same in the lab's own types, for the printers
    trial_rows: list[dict[str, Any]] = field(default_factory=list)
    text: str = ""
    standings: list["Standings"] = field(default_factory=list)  # of each layer that was swept or timed
    folder: str = ""  # where their results are

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each finding, variant, layer or stage."""
        import pandas as pd

        return pd.DataFrame(self.rows or [self.data])

    @property
    def trials(self) -> "pd.DataFrame":
        """A sweep has a row for each configuration tried, with a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(self.trial_rows)

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __repr__(self) -> str:
        return self.text.strip()

    def _repr_html_(self) -> str:
        if not self.rows or "source" in self.data:
            return f"<pre>{escape(self.text)}</pre>"
        from reports.figures.ladder import ladder
        from reports.figures.warps import compared, warp_accesses
        from reports.why import shaded_source

        table = self.table.drop(columns=LONG_COLUMNS, errors="ignore").dropna(axis=1, how="all")
        pictures = [b64encode(ladder(each)["png"]).decode() for each in self.standings if each.winner]
        if self.data.get("predicted"):
            table = table.rename(columns={"time_us": "predicted_us"})
        why = _before_and_after(self.data.get("predictions", self.rows))
        if accesses := compared(why):
            pictures.append(b64encode(warp_accesses(accesses)["png"]).decode())
        shaded = "".join(
            f'<div style="background: rgb(230 159 0 / {70 * heat:.0f}%)">{escape(line)}</div>'
            for listing in filter(None, map(shaded_source, why.values()))
            for line, heat in [*zip(listing.lines, listing.heat, strict=True), (" ", 0)]
        )
        text = f"<summary>What the command prints</summary><pre>{escape(self.text.strip())}</pre>"
        return (
            table.to_html(index=False, na_rep="", float_format="{:.4g}".format, max_rows=MOST_ROWS, border=0)
            + "".join(f'<img alt="Times" width="700" src="data:image/png;base64,{png}">' for png in pictures)
            + f"<pre>{shaded}</pre><details{'' if self.ok else ' open'}>{text}</details>"
        )


def _before_and_after(rows: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Returns the predictions of the two fastest kernels, or of one's slowest and fastest configurations."""
    from variants import Config

    rows = sorted((row for row in rows if row.get("source")), key=lambda row: -row["time_us"])
    best = {row["variant"]: row for row in rows}
    if len(best) == 1 and len(rows) > 1:
        return {str(Config(row["config"])): row for row in (rows[0], rows[-1])}
    return dict(sorted(best.items(), key=lambda item: -item[1]["time_us"])[-2:])
