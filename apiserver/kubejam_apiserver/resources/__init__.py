"""Describes each resource: the generated tables, the shape of its objects, and its kind's rules."""
