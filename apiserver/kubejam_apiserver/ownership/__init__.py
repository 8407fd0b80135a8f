"""Tracks which manager owns which field, for managedFields and server-side apply."""
