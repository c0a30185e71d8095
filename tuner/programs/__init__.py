"""Whole CUDA programs: built as their authors build them, and run on a card or on the emulator."""
