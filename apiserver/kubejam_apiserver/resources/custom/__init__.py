"""Custom resources: a definition's schema as shapes, validation and rows of the catalog."""
