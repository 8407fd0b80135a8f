"""HTTP/2 at both ends, the Kubernetes client, and the clock. Private to kubejam."""
