"""Predictions, made only from what was known before the step that they predict."""
