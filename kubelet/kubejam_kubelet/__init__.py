"""Emulated nodes. They know only the wire, so they can face any apiserver. Private to kubejam."""
