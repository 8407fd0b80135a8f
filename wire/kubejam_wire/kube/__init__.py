"""The Kubernetes side of the wire: kubeconfigs, the API client and the reflector."""
