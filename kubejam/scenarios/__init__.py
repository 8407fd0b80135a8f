"""Incidents, each run beside its fixes: one process a variant, and a measured verdict."""
