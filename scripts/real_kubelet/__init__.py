"""Counts the requests of the real kubelet and of kubejam's. docs/fidelity.md has the figures."""
