"""Faults on demand. A rule is a fault, a match, a point and a schedule."""
