"""One run: a fresh cluster, the controller, the workload, and at most one fault."""
