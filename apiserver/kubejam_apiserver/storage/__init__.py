"""Objects in etcd, and the watch cache in front of it."""
