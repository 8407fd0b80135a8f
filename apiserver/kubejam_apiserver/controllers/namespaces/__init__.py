"""The controllers that furnish a new namespace, and empty one that is being deleted."""
