"""kubernetes#48638: a kubelet sends every heartbeat into a connection that has died in silence."""
