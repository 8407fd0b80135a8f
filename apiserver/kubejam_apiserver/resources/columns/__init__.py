"""The columns of `kubectl get`, by resource."""
