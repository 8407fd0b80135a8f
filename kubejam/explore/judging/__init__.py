"""Decides whether two runs ended in the same state. Nothing here does I/O."""
