"""The audit log of audit.k8s.io/v1: its policies, its events and their backends."""
