"""kubernetes#74412: a watch per ConfigMap fills the connection that the heartbeat needs."""
