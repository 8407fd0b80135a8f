"""Checks and changes that need more than the object itself."""
