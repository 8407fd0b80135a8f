"""The functions that Kubernetes adds to CEL. Each module has a table of them, by signature."""
