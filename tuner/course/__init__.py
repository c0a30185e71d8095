"""A course file as a program: built with our harness, run in its own process, and judged from outside."""
