"""Presets make a cluster look like one that another tool creates."""
