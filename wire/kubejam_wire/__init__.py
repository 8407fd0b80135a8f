"""HTTP/2 at both ends, and the Kubernetes client."""
