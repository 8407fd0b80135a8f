"""What is special about each kind: defaults, validation, selectable fields and deletion."""
