"""Checks what users write: profiles, settings, fault rules, policies and the arguments of `Cluster`.

A format is declared as a msgspec Struct or a dataclass. `sections.read` checks a value against the
declaration, and `files.read_file` does the same for a file and names the line of a mistake.
"""
