"""The parts of record.py: a module for each kind of measurement."""
