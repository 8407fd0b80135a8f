"""`Cluster`: a control plane and its nodes on a thread of the caller's process."""
