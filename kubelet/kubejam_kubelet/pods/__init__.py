"""This package runs a node's pods and reports their status."""
