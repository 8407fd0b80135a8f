"""Scenario files, format 1: what they declare, how they are read and checked, and their JSON Schema."""
