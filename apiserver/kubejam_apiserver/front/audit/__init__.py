"""audit.k8s.io/v1: policies, events and their backends."""
