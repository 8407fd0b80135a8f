"""Pods on a node: their phases, and the status that the API is told."""
