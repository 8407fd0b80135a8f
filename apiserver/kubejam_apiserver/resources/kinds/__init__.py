"""The rules of each built-in kind: its validation, selectable fields, and what the server sets in it."""
