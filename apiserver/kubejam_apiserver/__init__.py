"""The Kubernetes API: filters, routes, registry, storage and controllers. Private to kubejam."""
