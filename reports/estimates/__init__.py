"""Predictions, made only from what was known before the step that they predict."""

from reports.estimates.questions import WhatIf, what_if

__all__ = ["WhatIf", "what_if"]
