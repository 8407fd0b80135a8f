"""The patch formats, as plain functions from an object and a patch to a new object."""
