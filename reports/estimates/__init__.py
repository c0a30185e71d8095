"""Predictions, made only from what was known before the step that they predict."""

from reports.estimates.questions import WhatIf, show_what_if, what_if

__all__ = ["WhatIf", "show_what_if", "what_if"]
