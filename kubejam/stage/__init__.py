"""What scenarios and load runs share: a control plane with its fleet, a workload, and worker processes."""
