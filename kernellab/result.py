"""What a command returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False)
class Result:
    """It prints as the command does. In a notebook it shows as a table and, with times, a plot."""

    data: dict[str, Any]  # what --json prints
    rows: list[dict[str, Any]] = field(default_factory=list)
    ok: bool = True  # False where the command would exit with 1
    trial_rows: list[dict[str, Any]] = field(default_factory=list)
    text: str = ""

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each finding, variant, layer or stage."""
        import pandas as pd

        return pd.DataFrame(self.rows or [self.data])

    @property
    def trials(self) -> "pd.DataFrame":
        """Of a sweep: a row for each configuration tried, with a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(self.trial_rows)

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __repr__(self) -> str:
        return self.text.strip()

    def _repr_html_(self) -> str:
        from kernellab.result_html import as_html

        return as_html(self)
