"""Spreading a run over this process, local processes or the pods of a Job."""
