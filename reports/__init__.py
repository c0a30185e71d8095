"""Measurements in; tables, figures and documents out. Nothing here runs a kernel."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reports.report import write_report

__all__ = ["write_report"]


def __getattr__(name: str) -> Any:
    if name != "write_report":
        raise AttributeError(f"module 'reports' has no attribute {name!r}")
    from reports.report import write_report  # only now, since Matplotlib takes a second to import

    return write_report
