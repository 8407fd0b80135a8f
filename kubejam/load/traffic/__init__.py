"""What one shard sends: requests, held watches and a fleet of kubelets."""
