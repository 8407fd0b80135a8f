"""Runs one variant of a scenario file: starts its parts, follows its timeline, measures, and judges."""
